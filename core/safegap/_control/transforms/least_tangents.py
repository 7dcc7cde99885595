"""The derivative of the least γ.

The search ends where `μ = 1/γ²` is short of its limit by a fixed relative offset, so μ moves so as
to keep the *closeness*, the inverse of that offset, constant: `dμ = −∂φ/∂θ / ∂φ/∂μ`. Two things can
end feasibility, and each gives a term of the closeness φ that is exact as the offset vanishes:

- A pole of the worst-case loop reaches the boundary, at a fold of X. The loop's two Gramians, of
  the worst disturbance's energy and of the feedback G, then have `tr PW = 1/(4 offset)`.
- The margin turns singular. Newton's step on the logarithm of its determinant is the offset.

φ is smooth, so the rule holds to every order, and its gradient takes one adjoint solve however many
directions there are.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._control.precision import precision
from safegap._control.transforms import linear, saddle
from safegap._control.transforms.primitive import Tangent
from safegap._control.transforms.saddle import Game
from safegap._control.transforms.tangents import along, harmless
from safegap._linalg import DENSE as la

# Rounding a large solution spoils its small part, which Newton's method restores. At a fold it
# would diverge, and there the solution is seldom large.
_NEWTON_STEPS = 2


class Limit(NamedTuple):
    Y: Array
    """The solution at the least level."""
    dY: Array
    level: Array
    """The tangent of `log μ`."""


class _Equation(NamedTuple):
    """The game's Riccati equation at some Y."""

    residual: Array
    Phi: Array
    """The worst-case loop."""
    effort: Array
    """The derivative of the residual in `log μ`."""
    G: Array
    """The feedback through which a change of Y moves the loop."""
    exposure: Array
    """The margin is `I − exposureᵀ Y exposure`."""


def tangents(
    backend: str,
    game: Game,
    shift: Array | None,
    sigma: Array,
    root: Array,
    Y: Array,
    ok: Array,
    on_circle: Array,
    dots: Sequence[Tangent],
) -> Limit:
    """Differentiate the limit at `root = 1/γ`. `shift` is None in continuous time."""
    discrete = shift is not None

    def equation(level: Array, Y: Array, *matrices: Array) -> _Equation:
        moved = Game(*matrices), root * (1 + level / 2), Y
        if shift is None:
            found = _bounded(backend, sigma, *moved)
        else:
            found = _sampled(backend, shift, *moved)
        return found._replace(Phi=harmless(ok, found.Phi))

    stein, still = functools.partial(linear.stein, backend, discrete), jnp.zeros_like(root)

    def newton(_: Array, correction: Array) -> Array:
        rough = equation(still, Y + correction, *game)
        step = la.where(ok & ~on_circle, la.symmetric(stein(rough.Phi, rough.residual)), 0)
        return lax.stop_gradient(correction + step)

    Y += lax.fori_loop(0, _NEWTON_STEPS, newton, jnp.zeros_like(Y))

    at, pull_back = jax.vjp(equation, still, Y, *game)
    closeness = functools.partial(_closeness, backend, discrete, stein, ok)
    by_equation, by_Y = jax.grad(closeness, (0, 1))(at, Y)
    adjoint = stein(at.Phi.mT, la.symmetric(by_Y + pull_back(by_equation)[1]))
    by_level, _, *by_game = pull_back(by_equation._replace(residual=la.symmetric(adjoint)))

    slope = la.each(jnp.where(ok, -by_level, 1))
    pairs = zip(by_game, dots, strict=True)
    level = sum((la.inner(by / slope, dot) for by, dot in pairs if dot is not None), start=still)
    change = along(equation, (still, Y, *game), (level, None, *dots))[1].residual
    return Limit(Y, la.symmetric(stein(at.Phi, change)), level)


def _closeness(
    backend: str,
    discrete: bool,
    stein: Callable[[Array, Array], Array],
    ok: Array,
    at: _Equation,
    Y: Array,
) -> Array:
    """φ, summed over the tasks."""
    energy, gramian = stein(at.Phi, at.effort), stein(at.Phi.mT, -at.G)
    used, growth = (la.mm(at.exposure.mT, x, at.exposure) for x in (Y, energy))
    margin = la.eye(used) - used
    if discrete:
        # X can have a pole just beyond the limit. The margin `used⁻¹ − I` is linear through that.
        floor = precision(Y).root_eps * la.trace(used) + jnp.where(ok, 0, 1)
        margin, growth = la.mm(margin, used + la.each(floor) * la.eye(used)), growth + used
    return (4 * la.inner(energy, gramian) + la.trace(linear.solve(backend, margin, growth))).sum()


def _sampled(backend: str, shift: Array, game: Game, root: Array, X: Array) -> _Equation:
    at, m = saddle.at(backend, shift, game, root, X), game.B.shape[-1]
    drift, worst = la.mm(X, at.loop), at.gains[:, m:]
    cost = la.symmetric(game.Q) + la.mm(at.gains.mT, at.cost, at.gains)
    residual = cost + shift * (drift + drift.mT) + la.mm(at.loop.mT, drift) + (shift - 1) * X
    G = la.mm(at.inputs, linear.solve(backend, at.weight, at.inputs.mT))
    return _Equation(residual, at.Phi, la.mm(worst.mT, worst), G, at.inputs[..., m:])


def _bounded(backend: str, sigma: Array, game: Game, root: Array, Y: Array) -> _Equation:
    """Continuous time, in the equation of `Y = X(I + ΣX)⁻¹` at fixed Σ. X may be infinite."""
    A, B, D, Q, R = game
    D, Q, Sigma = la.each(root) * D, la.symmetric(Q), la.mm(sigma, sigma.mT)
    turned = la.mm(A, Sigma)
    G = la.mm(B, linear.solve(backend, la.symmetric(R), B.mT)) - la.mm(D, D.mT)
    A, G = A - la.mm(Sigma, Q), G + turned + turned.mT - la.mm(Sigma, Q, Sigma)
    Phi, worst = A - la.mm(G, Y), la.mm(D.mT, Y)
    residual = Q + la.mm(A.mT, Y) + la.mm(Y, Phi)
    return _Equation(residual, Phi, la.mm(worst.mT, worst), G, sigma)
