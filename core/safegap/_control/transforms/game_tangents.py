"""Derivatives of the game's solution.

At a given level the game is a Riccati equation. At the least level `μ = 1/γ²` moves too, so as to
keep a measure φ of closeness to the limit constant: `dμ = −∂φ/∂θ / ∂φ/∂μ`. On the margin M, φ is
`tr M⁻¹`, and on the circle it is the energy of the worst disturbance, from the states that the
disturbance reaches. Each is dominated by the one eigenvalue that ends feasibility, whatever the
units and however slow the other poles, and is smooth, so the rule holds to every order.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control import contract
from safegap._control.hinf import half_step
from safegap._control.precision import precision
from safegap._control.transforms import linear
from safegap._control.transforms.primitive import Tangent
from safegap._control.transforms.riccati_tangents import Point, riccati_tangents
from safegap._control.transforms.tangents import along, harmless, only, plus, symmetric, times
from safegap._linalg import DENSE as la


class _Move(NamedTuple):
    """How the solution, the gain, the worst-case loop and the margin move."""

    X: Array
    K: Tangent
    Phi: Array
    M: Array


class _Level(NamedTuple):
    """The game at one level, linearised."""

    K: Tangent
    worst: Array
    """The gain of the worst disturbance, up to a factor."""
    Phi: Array
    M: Array
    move: Callable[[Sequence[Tangent], Tangent], _Move]
    """From the tangents of A, B, D, Q, R, and that of `log μ`."""


def tangents(
    backend: str,
    discrete: bool,
    full: bool,
    least: bool,
    stacks: Sequence[Array],
    found: contract.Game,
    dots: Sequence[Tangent],
) -> list[Tangent]:
    """Return a tangent for each field of `found`."""
    smooth, solve = found.differentiable, functools.partial(linear.solve, backend)
    designed, halved = smooth & found.ok, full and discrete
    (A, B, D, Q), R = only(smooth, *stacks[:4]), la.where(smooth, stacks[4], la.eye(stacks[4]))
    *moves, dLevel = only(smooth, *dots, *[None] * (6 - len(dots)))
    dLevel = None if dLevel is None else dLevel[:, 0, 0]
    game, inner_moves, L, dL = (A - int(discrete) * la.eye(A), B, D, Q, R), moves, None, None
    if halved:
        dA, dB, dD, dQ, dR = moves
        inner, dInner = along(
            functools.partial(half_step.inner, la, solve), (A, B, Q, R), (dA, dB, dQ, dR)
        )
        game, L, dL = (*inner[:2], D, *inner[2:4]), inner.L, dInner.L
        inner_moves = [*dInner[:2], dD, *dInner[2:4]]

    dGamma, dLeast, dLeastY = dLevel, None, None
    if least:
        dLeast, dLeastY = _least(backend, discrete, game, found, inner_moves)
        dGamma = dLeast
        if len(stacks) == 6:  # at zero slack the design is the limit's, and slack does not move it
            slack, floor = only(smooth, stacks[5][:, 0, 0], found.least)
            by_slack = None if dLevel is None else jnp.where(slack != 0, floor, 0) * dLevel
            dGamma = plus(jnp.where(slack < jnp.inf, 1 + slack, 0) * dLeast, by_slack)

    root = 1 / jnp.where(designed, found.gamma, jnp.inf)
    (Y,) = only(designed, found.Y if halved else found.X)
    design = _at_level(backend, discrete, designed, game, Y, root)
    dY, dK, *_ = design.move(inner_moves, None if dGamma is None else la.each(-2 * root * dGamma))
    dX, dKw = dY, None
    if halved:
        assert design.K is not None and L is not None
        point = A, D, Q, root, Y, design.K + L
        dRoot = None if dGamma is None else -(root**2) * dGamma
        outer_moves = moves[0], moves[2], moves[3], dRoot, dY, plus(dK, dL)
        dX, dK, dKw = along(functools.partial(_outer, solve), point, outer_moves)[1]
        dX, dK, dKw = only(designed, dX, dK, dKw)
    dGamma, dLeast, dLeastY = only(smooth, dGamma, dLeast, dLeastY)
    known = {"gamma": dGamma, "gamma_lower": dLeast, "X": dX, "K": dK, "Kw": dKw}
    known |= {"least": dLeast, "least_Y": dLeastY, "Y": dY if halved else None}
    return [known.get(name) for name in found._fields]


def _outer(
    solve: half_step.Solve, A: Array, D: Array, Q: Array, root: Array, Y: Array, gain: Array
) -> tuple[Array, Array, Array]:
    """Return X, K and Kw, from the inner solution at `root = 1/γ` and the whole gain on ξ."""
    scaled = la.each(root) * D
    X = half_step.value(la, solve, A, scaled, Q, Y, la.eye(D) - la.mm(scaled.mT, Y, scaled))
    return X, la.mm(gain, A), la.mm(gain, D)


def _least(
    backend: str,
    discrete: bool,
    game: Sequence[Array],
    found: contract.Game,
    dots: Sequence[Tangent],
) -> tuple[Array, Array]:
    """Return the tangents of the least γ and of the solution there, whose large parts cancel."""
    ok = found.differentiable
    gamma, (Y,) = jnp.where(ok, found.least, 1), only(ok, found.least_Y)
    if all(dot is None for dot in dots):
        return jnp.zeros_like(gamma), jnp.zeros_like(Y)
    if discrete:
        limit = _at_level(backend, True, ok, game, Y, 1 / gamma)
    else:
        limit = _bounded(backend, ok, game, Y, only(ok, found.sigma)[0] * la.eye(Y), 1 / gamma)

    circle = ok & found.on_circle
    Phi = harmless(circle, limit.Phi)
    ahead, behind = (
        _unit(linear.stein(backend, discrete, loop, la.where(circle, la.mm(x, x.mT), la.eye(Y))))
        for loop, x in ((Phi, limit.worst.mT), (Phi.mT, game[2]))
    )
    loop_weight = la.mm(ahead, behind + la.mm(Phi, behind) if discrete else behind)
    eye = la.eye(limit.M)
    inverse = _unit(linear.solve(backend, limit.M + precision(Y).offset * eye, eye))
    margin_weight = la.mm(inverse, inverse)

    def closeness(move: _Move) -> Array:
        return jnp.where(circle, la.total(loop_weight * move.Phi), la.total(margin_weight * move.M))

    direct, by_level = limit.move(dots, None), limit.move([None] * 5, la.each(jnp.ones_like(gamma)))
    level = -closeness(direct) / jnp.where(ok, closeness(by_level), 1)
    return -gamma * level / 2, direct.X + la.each(level) * by_level.X


def _at_level(
    backend: str, discrete: bool, ok: Array, game: Sequence[Array], X: Array, root: Array
) -> _Level:
    """The game at `root = 1/γ` has the inputs `[B, D/γ]`, at the cost `diag(R, −I)`."""
    E, B, D, _, R = game
    m, p, scaled = B.shape[-1], D.shape[-1], la.each(root) * D
    inputs = la.block([[B, scaled]])
    cost = _padded(la.symmetric(R), (0, p), (0, p)) - _padded(la.eye(D), (m, 0), (m, 0))
    pull = la.mm(inputs.mT, X)
    if discrete:
        gains = linear.solve(backend, cost + la.mm(pull, inputs), pull + la.mm(pull, E))
    else:
        gains = linear.solve(backend, cost, pull)
    point = Point(inputs, cost, X, gains, E - la.mm(inputs, gains), la.each(ok))

    def move(dots: Sequence[Tangent], level: Tangent) -> _Move:
        dA, dB, dD, dQ, dR = dots
        dD = plus(
            None if dD is None else la.each(root) * dD,
            None if level is None else level / 2 * scaled,
        )
        dInputs = plus(
            None if dB is None else _padded(dB, (0, 0), (0, p)),
            None if dD is None else _padded(dD, (0, 0), (m, 0)),
        )
        moved = [dA, dInputs, dQ, None if dR is None else _padded(dR, (0, p), (0, p))]
        dX, dGains = riccati_tangents(backend, discrete, point, moved)
        dPhi = plus(dA, times(dInputs, gains, scale=-1), -la.mm(inputs, dGains))
        dM = plus(-la.mm(scaled.mT, dX, scaled), symmetric(times(pull[:, m:], dD, scale=-2)))
        assert dPhi is not None and dM is not None
        return _Move(dX, dGains[:, :m], dPhi, dM)

    return _Level(
        gains[:, :m], gains[:, m:], point.Phi, la.eye(D) - la.mm(pull[:, m:], scaled), move
    )


def _bounded(
    backend: str, ok: Array, game: Sequence[Array], Y: Array, Sigma: Array, root: Array
) -> _Level:
    """Continuous time in the equation of `Y = X(I + ΣX)⁻¹`, at fixed Σ. X may be infinite."""

    def coefficients(
        A: Array, B: Array, D: Array, Q: Array, R: Array, level: Array
    ) -> tuple[Array, Array, Array]:
        D, Q, turned = la.each(root) * D, la.symmetric(Q), la.mm(A, Sigma)
        G = la.mm(B, linear.solve(backend, la.symmetric(R), B.mT)) - (1 + level) * la.mm(D, D.mT)
        return A - la.mm(Sigma, Q), G + turned + turned.mT - la.mm(Sigma, Q, Sigma), Q

    still = la.each(jnp.zeros_like(root))
    A, G, _ = coefficients(*game, still)
    Phi, half = harmless(ok, A - la.mm(G, Y)), jnp.sqrt(lax.stop_gradient(Sigma))

    def move(dots: Sequence[Tangent], level: Tangent) -> _Move:
        dA, dG, dQ = along(coefficients, (*game, still), (*dots, level))[1]
        change = dQ + 2 * la.mm(Y, dA) - la.mm(Y, dG, Y)
        dY = la.symmetric(linear.stein(backend, False, Phi, change))
        return _Move(dY, None, dA - la.mm(dG, Y) - la.mm(G, dY), -la.mm(half, dY, half))

    return _Level(None, la.mm(game[2].mT, Y), Phi, la.eye(Y) - la.mm(half, Y, half), move)


def _unit(x: Array) -> Array:
    return x / lax.stop_gradient(la.each(la.size(x)))


def _padded(x: Array, rows: tuple[int, int], columns: tuple[int, int]) -> Array:
    return jnp.pad(x, ((0, 0), rows, columns))
