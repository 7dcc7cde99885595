"""Derivatives of the game's solution.

At a given level the game is a Riccati equation. At the least level, and with slack, the level moves
too, as `least_tangents.py` derives.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control import contract
from safegap._control.hinf import half_step
from safegap._control.precision import precision
from safegap._control.transforms import least_tangents, linear, saddle
from safegap._control.transforms.primitive import Tangent
from safegap._control.transforms.riccati_tangents import Point, riccati_tangents
from safegap._control.transforms.saddle import Game, padded
from safegap._control.transforms.tangents import along, only, plus, times
from safegap._linalg import DENSE as la
from safegap._linalg import lapack


class _Basis(NamedTuple):
    """The coordinates x̃ of `x = T x̃`, held still. With None they are the user's own."""

    T: Array | None = None
    inverse: Array | None = None

    def game(self, matrices: Sequence[Tangent]) -> list:
        """A game on x̃, or its tangents."""
        if self.T is None:
            return list(matrices)
        (A, B, D, Q, R), (T, inverse) = matrices, self
        dQ = None if Q is None else self.form(Q)
        return [times(inverse, A, T), times(inverse, B), times(inverse, D), dQ, R]

    def form(self, X: Array) -> Array:
        return X if self.T is None else la.symmetric(la.mm(self.T.mT, X, self.T))

    def gain(self, K: Array) -> Array:
        return K if self.T is None else la.mm(K, self.T)

    def state(self, x: Array) -> Array:
        return x if self.inverse is None else la.mm(self.inverse, x)

    @property
    def back(self) -> "_Basis":
        return _Basis(self.inverse, self.T)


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
    smooth, solve = found.smooth_level, functools.partial(linear.solve, backend)
    designed, halved = found.differentiable & found.ok, full and discrete
    (A, B, D, Q), R = only(smooth, *stacks[:4]), la.where(smooth, stacks[4], la.eye(stacks[4]))
    *moves, dLevel = only(smooth, *dots, *[None] * (6 - len(dots)))
    dLevel = None if dLevel is None else dLevel[:, 0, 0]
    game, inner_moves, shift, L, dL = (A, B, D, Q, R), moves, None, None, None
    if halved:
        dA, dB, dD, dQ, dR = moves
        inner, dInner = along(
            functools.partial(half_step.inner, la, solve), (A, B, Q, R), (dA, dB, dQ, dR)
        )
        game, L, dL = (*inner[:2], D, *inner[2:4]), inner.L, dInner.L
        inner_moves, shift = [*dInner[:2], dD, *dInner[2:4]], jnp.ones((1, 1, 1), A.dtype)
    elif discrete:
        shift = la.each(la.size(A - la.eye(A)) < la.size(A)).astype(A.dtype)
        game = (A - shift * la.eye(A), *game[1:])

    (Y,), (least_Y,) = only(designed, found.Y if halved else found.X), only(smooth, found.least_Y)
    basis, based, dGamma, dLeast, dLeastY = _Basis(), Y, dLevel, None, None
    at_limit = None
    if least:
        basis = edge = _whitening(least_Y)
        edge_game, edge_moves = Game(*edge.game(game)), edge.game(inner_moves)
        gamma, sigma = jnp.where(smooth, found.least, 1), la.where(smooth, found.sigma, 1)
        sigma = edge.state(jnp.sqrt(sigma) * la.eye(A))
        where = sigma, 1 / gamma, edge.form(least_Y), smooth, found.on_circle
        limit = least_tangents.tangents(backend, edge_game, shift, *where, edge_moves)
        dGamma = dLeast = -gamma * limit.level / 2
        dLeastY, slack = edge.back.form(limit.dY), jnp.zeros_like(gamma)
        if len(stacks) == 6:  # at zero slack the design is the limit's, and slack does not move it
            (slack,) = only(smooth, stacks[5][:, 0, 0])
            by_slack = None if dLevel is None else jnp.where(slack != 0, gamma, 0) * dLevel
            dGamma = plus(jnp.where(slack < jnp.inf, 1 + slack, 0) * dLeast, by_slack)
            # The limit's solution can be far larger than the design's, whose basis is its own.
            basis = _whitening(la.where(slack == 0, least_Y, Y))
        based = la.where(slack == 0, limit.Y, basis.form(Y)) if discrete else basis.form(Y)
        if not discrete:  # two large terms cancel, and do so exactly only in the limit's own loop
            exact = designed & (slack == 0)
            point = *edge_game[1::3], la.mm(sigma, sigma.mT), *only(exact, limit.Y)
            moved = *edge_moves[1::3], None, limit.dY
            dXs, dKs = along(functools.partial(_unbounded, solve), point, moved)[1]
            at_limit = exact, edge.back.form(dXs), edge.back.gain(dKs)

    game, inner_moves = Game(*basis.game(game)), basis.game(inner_moves)
    root = 1 / jnp.where(designed, found.gamma, jnp.inf)
    dRoot = None if dGamma is None else -root * (root * dGamma)
    K, dY, dK = _design(backend, shift, game, root, based, designed, inner_moves, dRoot)
    K, dK, dY = basis.back.gain(K), basis.back.gain(dK), basis.back.form(dY)
    dX, dKw = dY, None
    if at_limit is not None:
        exact, dXs, dKs = at_limit
        dX, dK = la.where(exact, dXs, dX), la.where(exact, dKs, dK)
    if halved:
        point = A, D, Q, root, Y, K if L is None else K + L
        outer_moves = moves[0], moves[2], moves[3], dRoot, dY, plus(dK, dL)
        dX, dK, dKw = along(functools.partial(_outer, solve), point, outer_moves)[1]
        dX, dK, dKw = only(designed, dX, dK, dKw)
    dGamma, dLeast, dLeastY = only(smooth, dGamma, dLeast, dLeastY)
    known = {"gamma": dGamma, "gamma_lower": dLeast, "X": dX, "K": dK, "Kw": dKw}
    known |= {"least": dLeast, "least_Y": dLeastY, "Y": dY if halved else None}
    return [known.get(name) for name in found._fields]


def _whitening(X: Array) -> _Basis:
    """Where X is about the identity. `riccati/basis.py` says why fast sampling needs that."""
    X, eye = lax.stop_gradient(X), la.eye(X)
    floor = jnp.where(X > 0, precision(X).eps ** 0.75 * X, 1)
    factor = lapack.cholesky(X + floor * eye)
    factor = la.where(jnp.isfinite(la.total(factor)), factor, eye)
    return _Basis(lapack.solve_lower(factor, eye + jnp.zeros_like(X)).mT, factor.mT)


def _design(
    backend: str,
    shift: Array | None,
    game: Game,
    root: Array,
    X: Array,
    ok: Array,
    dots: Sequence[Tangent],
    dRoot: Tangent,
) -> tuple[Array, Array, Array]:
    """Return K, dX and dK at `root = 1/γ`."""
    (dA, dB, dD, dQ, dR), m, p = dots, game.B.shape[-1], game.D.shape[-1]
    dD = plus(
        None if dD is None else la.each(root) * dD,
        None if dRoot is None else la.each(dRoot) * game.D,
    )
    dInputs = plus(
        None if dB is None else padded(dB, (0, 0), (0, p)),
        None if dD is None else padded(dD, (0, 0), (m, 0)),
    )
    at = saddle.at(backend, shift, game, root, X)
    A = game.drift if shift is None else game.drift + shift * la.eye(X)
    point = Point(at.inputs, at.cost, X, at.gains, at.Phi, la.each(ok), A)
    moved = [dA, dInputs, dQ, None if dR is None else padded(dR, (0, p), (0, p))]
    dX, dGains = riccati_tangents(backend, shift is not None, point, moved)
    return at.gains[:, :m], dX, dGains[:, :m]


def _unbounded(
    solve: half_step.Solve, B: Array, R: Array, Sigma: Array, Y: Array
) -> tuple[Array, Array]:
    """Return X and K in continuous time, from `Y = X(I + ΣX)⁻¹`."""
    X = solve(la.eye(Y) - la.mm(Y, Sigma), Y)
    return X, solve(la.symmetric(R), la.mm(B.mT, X))


def _outer(
    solve: half_step.Solve, A: Array, D: Array, Q: Array, root: Array, Y: Array, gain: Array
) -> tuple[Array, Array, Array]:
    """Return X, K and Kw, from the inner solution at `root = 1/γ` and the whole gain on ξ."""
    scaled = la.each(root) * D
    X = half_step.value(la, solve, A, scaled, Q, Y, la.eye(D) - la.mm(scaled.mT, Y, scaled))
    return X, la.mm(gain, A), la.mm(gain, D)
