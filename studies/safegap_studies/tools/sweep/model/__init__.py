"""A sweep over a model's parameters: how far may the plant drift before a controller fails?"""

from safegap_studies.tools.sweep.model.findings import Findings
from safegap_studies.tools.sweep.model.page import describe
from safegap_studies.tools.sweep.model.problem import ModelProblem

__all__ = ["Findings", "ModelProblem", "describe"]
