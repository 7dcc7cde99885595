"""The structure-preserving doubling algorithm.

Chu, Fan, Lin and Wang, "Structure-preserving algorithms for periodic discrete-time algebraic
Riccati equations", International Journal of Control 77 (2004).
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.precision import precision
from safegap._control.riccati import mobius
from safegap._linalg import Layout


class _State(NamedTuple):
    steps: Array
    running: Array
    A: Array
    At: Array
    """Carried because a product with a transposed factor is three times slower on a CPU."""
    G: Array
    H: Array
    result: Array
    least_move: Array


def solve(
    la: Layout,
    discrete: bool,
    E: Array,
    G: Array,
    H: Array,
    active: Array | bool = True,
    *,
    fall: Array | None = None,
    salvage: bool = False,
) -> Array:
    """Solve the Riccati equation of `E = A − hI`, G and H. Nothing here certifies the result.

    Step k gives the value of 2^k stages. `M = (I + GH)⁻¹A` tends to that power of the closed loop
    and the next increment is about `‖AM‖²‖X‖`, so the iteration ends when that is negligible,
    which it never is at a root that does not stabilize.

    Args:
        fall: Give up, with NaN, when the value's trace falls by more than this. With `H ⪰ 0` it
            rises for as long as a game has a value.
        salvage: Without convergence, return the iterate that moved least instead of the last.
    """
    A, G, H = mobius.riccati(la, discrete, E, G, H)
    limits, n = precision(A), la.shape(A)[0]

    def step(state: _State) -> _State:
        steps, running, A, At, G, H, result, least_move = state
        both = la.solve(la.eye(A) + la.mm(G, H), la.block([[A, G]]))
        M, N = la.part(both, columns=slice(n)), la.part(both, columns=slice(n, None))
        increment = la.symmetric(la.mm(At, la.mm(H, M)))
        H, power = H + increment, la.squared_norm(M)
        remainder = jnp.maximum(la.squared_norm(A), power) * power
        finished, keep = remainder <= limits.eps, running
        if fall is not None:
            fell = la.trace(increment) < -fall - limits.root_eps * abs(la.trace(H))
            H, finished = la.where(fell, jnp.nan, H), finished | fell
        if salvage:
            move = la.size(increment) / (la.size(H) + limits.tiny)
            keep = running & (finished | (move < least_move))
            least_move = jnp.where(keep, move, least_move)
        running &= ~finished & (remainder < jnp.inf)
        G, A = G + la.symmetric(la.mm(A, N, At)), la.mm(A, M)
        return _State(steps + 1, running, A, la.t(A), G, H, la.where(keep, H, result), least_move)

    never = jnp.full_like(la.total(A), jnp.inf)
    start = _State(jnp.int32(0), (never > 0) & active, A, la.t(A), G, H, H, never)
    return lax.while_loop(
        lambda s: s.running.any() & (s.steps < limits.doublings), step, start
    ).result
