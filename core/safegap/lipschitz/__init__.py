"""How fast a map changes: three lower bounds on its Lipschitz constant, and two bounds for LQR.

Distances are Frobenius norms over all axes but the first, which counts samples. A pytree's
leaves count together, as one vector.
"""

from safegap.lipschitz._bounds import Bound, lqr_bound, ratio_bound
from safegap.lipschitz._local import local
from safegap.lipschitz._pairwise import Pairwise, pairwise
from safegap.lipschitz._search import Search, search

__all__ = ["Bound", "Pairwise", "Search", "local", "lqr_bound", "pairwise", "ratio_bound", "search"]
