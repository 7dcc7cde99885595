"""A side's H₂ solution, and its game for the difference from that solution.

Doubling from a guess needs no inverse of `D₂ᵀD₂`, and finds the stabilizing root even where an
unstable mode has no cost. native/feedback/h2_start.h does the same on the CPU.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.synthesis.batch import Formula
from safegap._control.synthesis.feedback import doubling
from safegap._control.synthesis.feedback.game import Side
from safegap._control.transforms.primitive import Output
from safegap._linalg import DENSE, Layout

_PASSES = 3  # the second corrects the first, and the third measures the rounding that is left
_QUIET = 1e-11  # a smaller relative change needs no further pass
_FLOOR_SHARE = 1e-6  # of the cost's size: what a diagonal entry of X near zero is measured against


class Reduced(NamedTuple):
    """With u's best reply at X in place, `x⁺ = F x + B w` costs `[x; w]ᵀ[H pull; pullᵀ N][x; w]`.

    Any further input that moves the state by v costs `vᵀG⁻¹v`.
    """

    X: Array
    loop: Array
    """`[F; G; H]`."""
    B: Array
    pull: Array
    N: Array
    scale: Array
    """A row: the size against which each diagonal entry of X is measured."""

    def thirds(self, la: Layout) -> list[Array]:
        return jnp.split(self.loop, 3, la.rows)


class Start(NamedTuple):
    game: Reduced
    weight: Array
    """Of u, at X."""
    noise: Array
    """The last relative change of X. It is not finite if no stabilizing solution was found."""


def solve(backend: str, guess: Side, active: Array) -> Start:
    """The guess must be positive definite."""
    *game, weight, noise = _Start(backend=backend)(
        *guess[:2], DENSE.where(active, guess.ridge, jnp.nan)
    )
    return Start(Reduced(*game), weight, noise[:, 0, 0])


@dataclasses.dataclass(frozen=True)
class _Start(Formula):
    kernel = "h2_start"

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        n, m = shapes[0][0], shapes[2][1]
        p = shapes[1][1] - n - m
        return [
            (s, None) for s in [(n, n), (3 * n, n), (n, p), (n, p), (p, p), (1, n), (m, m), (1, 1)]
        ]

    def tile(self, la: Layout, *matrices: Array) -> Sequence[Array]:
        side = Side(*matrices)

        def correct(_: Array, last: Start) -> Start:
            active, (F, G, H) = last.noise > _QUIET, last.game.thirds(la)
            found = doubling.ascend(la, F, G, H, active)
            game, weight = _reduced(la, side._replace(X=last.game.X + la.where(active, found.H, 0)))
            root = jnp.sqrt(game.scale)
            change = (abs(found.H) / root / la.t(root)).max((la.rows, la.columns))
            noise = jnp.where(active, jnp.where(found.converged, change, jnp.inf), last.noise)
            return Start(game, weight, noise)

        first = Start(*_reduced(la, side), la.total(side.ridge) + jnp.inf)
        game, weight, noise = lax.fori_loop(0, _PASSES, correct, first)
        return *game, weight, la.each(jnp.where(la.positive(weight), noise, jnp.inf))


def _reduced(la: Layout, side: Side) -> tuple[Reduced, Array]:
    (X, S, ridge), n, m = side, la.shape(side.X)[0], la.shape(side.ridge)[1]
    states, rest, others, u = slice(n), slice(n, None), slice(-m), slice(-m, None)

    def weighed(x: Array) -> Array:
        return la.block([[la.mm(X, la.part(x, states))], [la.part(x, rest)]])

    moves, B = la.part(S, columns=u), la.part(S, states, u)
    W = la.mm(la.t(weighed(moves)), S)
    weight = la.part(W, columns=u) + ridge * la.eye(ridge)
    solved = la.solve(weight, la.block([[la.t(B), la.part(W, columns=others)]]))
    G, reply = (
        la.symmetric(la.mm(B, la.part(solved, columns=states))),
        la.part(solved, columns=rest),
    )
    loop = la.part(S, columns=others) - la.mm(moves, reply)
    cost = la.symmetric(la.mm(la.t(loop), weighed(loop)) + la.mm(la.t(reply) * ridge, reply))
    diagonal = abs(la.diagonal(X))
    size = la.total(diagonal) + la.squared_norm(la.part(S, rest, states))
    game = Reduced(
        X=X,
        loop=la.block([[la.part(loop, states, states)], [G], [la.part(cost, states, states) - X]]),
        B=la.part(loop, states, rest),
        pull=la.part(cost, states, rest),
        N=la.part(cost, rest, rest),
        scale=diagonal + la.each(_FLOOR_SHARE * size + jnp.finfo(X.dtype).tiny ** 0.5),
    )
    return game, weight
