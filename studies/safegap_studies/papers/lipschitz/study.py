"""The Lipschitz study."""

import functools

from safegap_studies.papers.lipschitz.claims import judge_all
from safegap_studies.papers.lipschitz.config import MOST_STATES
from safegap_studies.papers.lipschitz.measure import measure
from safegap_studies.papers.lipschitz.page import describe
from safegap_studies.plants import sized_to_plant
from safegap_studies.runs import Study

STUDY = Study(
    measure, judge_all, describe, functools.partial(sized_to_plant, most_states=MOST_STATES)
)
