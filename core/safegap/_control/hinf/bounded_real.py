"""The proof that a controller, as rounded, achieves a level.

A stable loop has a gain of at most γ if some X makes its dissipation inequality hold: the margin is
definite and the Riccati residual is negative (Willems, "Least squares stationary optimal control
and the algebraic Riccati equation", IEEE TAC 16, 1971). So solve for a residual of `−Δ`, and check
that what comes out is below zero by more than its rounding.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.hinf.suboptimal import at_level
from safegap._control.precision import precision
from safegap._control.riccati import basis, bounds, doubling, expansion, stein
from safegap._linalg import Layout

_ROUNDS = 4  # the first only moves X to the level, and the second usually proves it
_SPARE = 2.0**-6  # of the residual that a round corrects: room for that correction's own error


class _Round(NamedTuple):
    steps: Array
    running: Array
    X: Array
    gain: Array
    proven: Array


def achieves(
    la: Layout,
    discrete: bool,
    loop: expansion.Problem,
    level: Array,
    start: basis.Point,
    active: Array,
) -> Array:
    """Whether the closed loop, a problem on `[x; w]`, achieves `level = γ²`."""
    limits, eye, (p, n) = precision(start.X), la.eye(start.X), la.shape(start.K)
    start = basis.adapted(la, start)
    loop = basis.rebased(la, loop, start.basis)
    D, problem, X = expansion.inputs(la, loop), at_level(la, loop, p, level), start.X

    def step(state: _Round) -> _Round:
        local, _ = expansion.around(la, discrete, problem, state.X, state.gain)
        spare = jnp.where(state.steps > 0, _SPARE, 0).astype(X.dtype)
        Delta = bounds.envelope(la, 4 * local.noise + spare * abs(local.residual))
        Delta += la.each(_SPARE * la.trace(Delta) / n + limits.tiny**0.5) * eye
        G = expansion.coupling(la, D, local)
        Y = doubling.solve(la, discrete, local.Phi, G, local.residual + Delta, state.running)
        local = expansion.moved(la, discrete, D, local, Y)
        corner, slack = la.zeros(X, n, p), -local.residual - bounds.envelope(la, local.noise)
        holds = la.positive(la.block([[slack, corner], [la.t(corner), -local.weight]]))
        running = state.running & ~holds & jnp.isfinite(la.size(Y))
        proven = state.proven | state.running & holds
        return _Round(state.steps + 1, running, state.X + Y, state.gain + local.step, proven)

    Phi = la.part(loop.plant.rounded, columns=slice(n)) + (loop.shift - 1) * eye
    stable = stein.sums(la, discrete, Phi, active=active, enough=stein.ROUGH).reliable
    first = _Round(jnp.int32(0), stable, X, start.K, jnp.zeros_like(stable))
    return lax.while_loop(lambda s: s.running.any() & (s.steps < _ROUNDS), step, first).proven
