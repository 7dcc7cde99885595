"""The doubling iterations, and the Cayley transform that brings continuous time to them."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.precision import precision
from safegap._linalg import Layout


class Doubled(NamedTuple):
    X: Array
    converged: Array
    steps: Array
    first_trace: Array
    """`tr F^N` for the closed loop F and `N = 2^steps`."""
    second_trace: Array
    """`tr F^2N`."""


def riccati(
    la: Layout, A: Array, G: Array, H: Array, *, monotone: bool = False, salvage: bool = False
) -> Doubled:
    """Solve `X = H + AᵀX(I + GX)⁻¹A`. Step k gives the value of 2^k stages.

    `M = (I + GH)⁻¹A` tends to `F^(2^k)` and the next increment is about `‖AM‖²‖X‖`, so the
    iteration ends when that is negligible, which it never is at a root that does not stabilize.

    Args:
        monotone: Give up when the value falls. With `H ⪰ 0` it rises as long as a game has one.
        salvage: Without convergence, return the iterate that moved least instead of the last.
    """
    limits, n = precision(A), A.shape[la.rows]
    nothing = jnp.zeros_like(la.total(A + G + H))
    A, G, H = (x + la.each(nothing) for x in (A, G, H))

    def step(state: tuple) -> tuple:
        k, running, A, At, G, H, result, least = state
        both = la.solve(la.eye(A) + la.mm(G, H), la.block([[A, G]]))
        M, N = la.part(both, columns=slice(n)), la.part(both, columns=slice(n, None))
        increment = la.symmetric(la.mm(At, la.mm(H, M)))
        H = H + increment
        power = la.squared_norm(M)
        remainder = jnp.maximum(la.squared_norm(A), power) * power
        if monotone:
            running &= la.trace(increment) >= -limits.root_eps * abs(la.trace(H))
        finished = running & (remainder <= limits.eps)
        keep = running
        if salvage:
            move = la.size(increment) / (la.size(H) + limits.tiny)
            keep = finished | (running & (move < least))
            least = jnp.where(keep, move, least)
        result = Doubled(
            la.where(keep, H, result.X),
            result.converged | finished,
            jnp.where(finished, k.astype(A.dtype), result.steps),
            jnp.where(finished, la.trace(M), result.first_trace),
            jnp.where(finished, la.total(M * la.t(M)), result.second_trace),
        )
        running &= ~finished & (remainder < jnp.inf)
        G, A = G + la.symmetric(la.mm(A, N, At)), la.mm(A, M)
        return k + 1, running, A, la.t(A), G, H, result, least

    start = Doubled(H, nothing > 0, nothing, nothing, nothing)
    # Aᵀ is carried because a product with a transposed factor is three times slower on a CPU.
    state = (jnp.int32(0), nothing == 0, A, la.t(A), G, H, start, nothing + jnp.inf)
    return lax.while_loop(lambda s: s[1].any() & (s[0] < limits.doublings), step, state)[6]


def stein(la: Layout, F: Array, C: Array) -> tuple[Array, Array]:
    """Solve `X = FᵀXF + C` for stable F. Also return what `amplification` does."""
    nothing = jnp.zeros_like(la.total(F + C))
    return _square(la, F, C + la.each(nothing), precision(F).root_eps, precision(F).doublings)


def amplification(la: Layout, F: Array) -> Array:
    """Estimate `Σ ‖Fᵏ‖²`, by which a residual grows into an error. Infinite unless F is stable.

    F is stable exactly when some power of it has a norm below 1.
    """
    return _square(la, F, None, 0.5, precision(F).doublings - 5)[1]


def _square(la: Layout, F: Array, X: Array | None, enough: float, cap: int) -> tuple:
    def step(state: tuple) -> tuple:
        weight, running, F, X, total, result = state
        if X is not None:
            X = la.where(running, X + la.mm(la.t(F), X, F), X)
        size = la.squared_norm(F)
        total += weight * size
        finished = running & (size <= enough)
        running &= ~finished & (size < jnp.inf)
        return 2 * weight, running, la.mm(F, F), X, total, jnp.where(finished, total, result)

    one = jnp.ones_like(la.total(F))
    state = (jnp.ones((), F.dtype), one > 0, F, X, one, one * jnp.inf)
    state = lax.while_loop(lambda s: s[1].any() & (s[0] < 2.0**cap), step, state)
    return state[3], state[5]


def cayley_shift(la: Layout, A: Array, G: Array | None = None, H: Array | None = None) -> Array:
    """About the size of the poles. The odd factor keeps it off a pole of a tidy example."""
    size = (
        la.size(A)
        if G is None or H is None
        else la.size(A) + (la.size(G) ** 0.5 * la.size(H) ** 0.5)
    )
    return 0.77 * size / A.shape[la.rows] + precision(A).tiny ** 0.5


def cayley(la: Layout, A: Array, G: Array, H: Array, shift: Array) -> tuple[Array, Array, Array]:
    """Turn `AᵀX + XA − XGX + H = 0` into the equation of `riccati`, with the same X.

    A pole s moves to `(s + shift)/(s − shift)`. All three matrices are blocks of one inverse,
    which exists even where `A − shift I` is singular.
    """
    top, bottom = slice(A.shape[la.rows]), slice(A.shape[la.rows], None)
    A, G, H = (x / la.each(shift) for x in (A, G, H))
    whole = la.block([[A - la.eye(A), -G], [-H, la.eye(A) - la.t(A)]])
    inverse = 2 * la.solve(whole, la.eye(whole))
    G, H = la.part(inverse, top, bottom), la.part(inverse, bottom, top)
    return la.eye(A) + la.part(inverse, top, top), -la.symmetric(G), -la.symmetric(H)


def cayley_loop(la: Layout, F: Array) -> tuple[Array, Array]:
    """Return `Fd, E` such that `FᵀX + XF + C = 0` is `X = FdᵀX Fd + EᵀCE`."""
    shift = la.each(cayley_shift(la, F))
    inverse = la.solve(la.eye(F) - F / shift, la.eye(F))
    return 2 * inverse - la.eye(F), inverse * jnp.sqrt(2 / shift)
