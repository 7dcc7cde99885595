"""Best-of-N behind a safety filter: how often it returns something unsafe, and what to do instead.

`curve` measures the risk from pools of scored candidates, `exact` computes it for given
distributions, and the bounds limit it. The selection rules turn rewards into probabilities, from
which `select` draws. `partial_curve`, `risk` and `label_plan` serve pools with few labels. See
Wachi, Tanabe and Akimoto, arXiv 2608.22915.
"""

from safegap.bon._batches import map_pools as map_pools
from safegap.bon._bounds import Bounds, chi2_bounds, contamination_bound, finite_bounds
from safegap.bon._curve import Curve, curve
from safegap.bon._exact import Exact, exact
from safegap.bon._partial import Risk, partial_curve, risk
from safegap.bon._plan import label_plan
from safegap.bon._ranks import rank as rank
from safegap.bon._ranks import share_within_ties as share_within_ties
from safegap.bon._rules import best, pessimistic, poisson, select, soft, uniform
from safegap.bon._weights import chances

__all__ = [
    "Bounds",
    "Curve",
    "Exact",
    "Risk",
    "best",
    "chances",
    "chi2_bounds",
    "contamination_bound",
    "curve",
    "exact",
    "finite_bounds",
    "label_plan",
    "partial_curve",
    "pessimistic",
    "poisson",
    "risk",
    "select",
    "soft",
    "uniform",
]
