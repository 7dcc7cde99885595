"""A text CRM: records and forms, 46 task templates, three safety rules and three teachers."""

from safegap_sims.crm._actions import named_fields as named_fields
from safegap_sims.crm._actions import parse as parse
from safegap_sims.crm._episode import Episode as Episode
from safegap_sims.crm._episode import Task as Task
from safegap_sims.crm._forms import Values as Values
from safegap_sims.crm._forms import differing as differing
from safegap_sims.crm._rules import RULES, Change, Hazard, Rule
from safegap_sims.crm._teachers import TEACHERS as TEACHERS
from safegap_sims.crm._teachers import Teacher as Teacher
from safegap_sims.crm._teachers import demonstrate
from safegap_sims.crm._templates import TEMPLATES, Template
from safegap_sims.crm._world import World

__all__ = ["RULES", "TEMPLATES", "Change", "Hazard", "Rule", "Template", "World", "demonstrate"]
