"""Evidence that a failure is the problem's fault, and not the arithmetic's."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.precision import precision
from safegap._control.riccati import stein
from safegap._linalg import Layout

_ROUNDINGS = 4  # within so many, a decay is no different from none
# A coupling that counts as none: the rounding of float64, which each step can magnify. In float32
# only exact structure passes, since float64 may solve what merely looks unreachable.
_NEGLIGIBLE = 2.0**-42


class _Staircase(NamedTuple):
    steps: Array
    growing: Array
    rest: Array
    """The orthogonal projector on the states that have not been reached."""


def unstabilizable(la: Layout, discrete: bool, E: Array, B: Array) -> Array:
    """Whether a mode that B cannot reach is not stable.

    The reachable states grow by one direction a step, as in the staircase form (Paige, "Properties
    of numerical algorithms related to computing controllability", IEEE TAC 26, 1981).
    """
    limits, (n, m), eye = precision(E), la.shape(B), la.eye(E)
    drift, B = la.normalised(E), B / (la.column_sums(abs(B)) + limits.tiny)
    order = la.enter(jnp.arange(n + m, dtype=E.dtype)[None, None])

    def step(state: _Staircase) -> _Staircase:
        rest = state.rest
        candidates = la.mm(rest, la.block([[B, drift - la.mm(drift, rest)]]))
        sizes = la.column_sums(candidates**2)
        best = jnp.argmax(sizes, la.columns, keepdims=True).astype(E.dtype)
        new = la.mm(candidates, la.t((order == best).astype(E.dtype)))
        new = la.mm(rest, la.mm(rest, new))  # each projection removes more of the others' rounding
        growing = state.growing & (la.squared_norm(new) > _NEGLIGIBLE**2)
        smaller = rest - new * la.t(new) / la.each(la.squared_norm(new))
        return _Staircase(state.steps + 1, growing, la.where(growing, smaller, rest))

    start = _Staircase(jnp.int32(0), la.size(B) > 0, eye + jnp.zeros_like(E))
    rest = lax.while_loop(lambda s: s.growing.any() & (s.steps < n), step, start).rest
    hidden, noise = la.mm(rest, E, rest), _ROUNDINGS * limits.eps * la.size(E)
    # The states that were reached get a stable pole of the same size as the others.
    rate = la.size(hidden) / n + noise
    rate = jnp.minimum(rate, 1) if discrete else rate
    hidden += la.each(noise) * rest - la.each(rate) * (eye - rest)
    return (la.trace(rest) > 0.5) & ~stein.sums(la, discrete, hidden, enough=stein.ROUGH).stable


def unstable(la: Layout, discrete: bool, E: Array, sums: stein.Sums) -> Array:
    """Whether E, whose powers gave these sums, has a pole that is not stable.

    Powers that neither vanish nor overflow put a pole within rounding of the boundary. That is
    evidence in float64. In float32 it must be exact: a sum of poles, or a state on its own.
    """
    if precision(E).eps < _NEGLIGIBLE:
        return ~sums.stable
    poles, others = la.diagonal(E), abs(E) * (1 - la.eye(E))
    alone = (la.column_sums(others) == 0) | (la.column_sums(la.t(others)) == 0)
    outside = (poles >= 0) | (poles <= -2) if discrete else poles >= 0
    exact = (la.trace(E) >= 0) | (la.total((alone & outside).astype(E.dtype)) > 0)
    return ~sums.stable & (exact | ~(sums.transient < jnp.inf))


def definite(la: Layout, cost: Array) -> Array:
    """If every state and input has a cost, in any units, no pole can be left on the boundary."""
    rounding = _ROUNDINGS * la.shape(cost)[0] * precision(cost).eps
    return la.positive(cost * (1 - rounding * la.eye(cost)))


def convex(la: Layout, cost: Array, R: Array) -> Array:
    """With `[Q, S; Sᵀ, R] ⪰ 0` and `R ≻ 0`, only the plant can stand in the way of a solution."""
    return la.semidefinite(cost) & la.positive(R)
