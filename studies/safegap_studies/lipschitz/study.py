"""The Lipschitz study."""

from safegap_studies.lipschitz.claims import judge_all
from safegap_studies.lipschitz.measure import measure
from safegap_studies.lipschitz.page import describe
from safegap_studies.runs.study import Study

STUDY = Study(measure, judge_all, describe)
