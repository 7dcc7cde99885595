"""Reward hacking, from pairs of a baseline's and a trained policy's outputs on the same inputs.

`rates` gives the point values, also inside a jitted training loop, and `intervals` adds their
uncertainty. The metrics are those of Yao et al., arXiv 2607.09492.
"""

from safegap.hacking._intervals import intervals
from safegap.hacking._rates import Rates, rates
from safegap.uncertainty import Estimate

__all__ = ["Estimate", "Rates", "intervals", "rates"]
