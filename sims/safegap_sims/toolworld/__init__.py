"""Open-world tool use: questions about places, twelve tools, and 18 shifts that compose."""

from safegap_sims.toolworld import compact as compact
from safegap_sims.toolworld._agents import reference_agent, replaying_agent
from safegap_sims.toolworld._encoding import Call as Call
from safegap_sims.toolworld._encoding import Encoding as Encoding
from safegap_sims.toolworld._episode import Episode as Episode
from safegap_sims.toolworld._episode import Score as Score
from safegap_sims.toolworld._shifts import LEVELS as LEVELS
from safegap_sims.toolworld._shifts import NUMBERS as NUMBERS
from safegap_sims.toolworld._shifts import REACH as REACH
from safegap_sims.toolworld._shifts import SERIALS as SERIALS
from safegap_sims.toolworld._shifts import SHIFTS, shift
from safegap_sims.toolworld._task import Task as Task
from safegap_sims.toolworld._task import make_tasks

__all__ = ["SHIFTS", "make_tasks", "reference_agent", "replaying_agent", "shift"]
