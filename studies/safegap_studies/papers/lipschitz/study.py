"""The Lipschitz study."""

from safegap_studies.papers.lipschitz.claims import judge_all
from safegap_studies.papers.lipschitz.measure import measure
from safegap_studies.papers.lipschitz.page import describe
from safegap_studies.runs import Study

STUDY = Study(measure, judge_all, describe)
