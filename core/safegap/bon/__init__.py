"""Best-of-N behind a safety filter: how often it returns something unsafe, and what to do instead.

`curve` measures the risk from pools of scored candidates, `exact` computes it for given
distributions, and the bounds limit it. The selection rules turn rewards into probabilities, from
which `select` draws. See Wachi, Tanabe and Akimoto, arXiv 2608.22915.
"""

from safegap.bon._batches import map_pools as map_pools
from safegap.bon._bounds import Bounds, chi2_bounds, contamination_bound, finite_bounds
from safegap.bon._curve import Curve, curve
from safegap.bon._exact import Exact, exact
from safegap.bon._ranks import rank as rank
from safegap.bon._ranks import share_within_ties as share_within_ties
from safegap.bon._rules import best, pessimistic, poisson, select, soft, uniform

__all__ = [
    "Bounds",
    "Curve",
    "Exact",
    "best",
    "chi2_bounds",
    "contamination_bound",
    "curve",
    "exact",
    "finite_bounds",
    "pessimistic",
    "poisson",
    "select",
    "soft",
    "uniform",
]
