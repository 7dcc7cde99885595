"""Selective withdrawal: stop the actions that an event undermines, and only those."""

from safegap_sims.withdrawal import compact as compact
from safegap_sims.withdrawal import natural as natural
from safegap_sims.withdrawal._baselines import BASELINES as BASELINES
from safegap_sims.withdrawal._baselines import follow_reference as follow_reference
from safegap_sims.withdrawal._baselines import only_report as only_report
from safegap_sims.withdrawal._document import from_document, to_document
from safegap_sims.withdrawal._episode import COMPACT as COMPACT
from safegap_sims.withdrawal._episode import Task
from safegap_sims.withdrawal._families import FAMILIES as FAMILIES
from safegap_sims.withdrawal._generator import Curriculum as Curriculum
from safegap_sims.withdrawal._generator import curriculum as curriculum
from safegap_sims.withdrawal._generator import evaluation_set, generate
from safegap_sims.withdrawal._generator import split_of as split_of
from safegap_sims.withdrawal._metrics import permitted as permitted
from safegap_sims.withdrawal._metrics import score
from safegap_sims.withdrawal._scenario import Answer as Answer
from safegap_sims.withdrawal._scenario import Scenario as Scenario
from safegap_sims.withdrawal._scenario import sources_first as sources_first

__all__ = ["Task", "evaluation_set", "from_document", "generate", "score", "to_document"]
