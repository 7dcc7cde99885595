"""The derivative of a design: that of the equations, with the plant's change held as it was found.

A step of Newton's method from a solution leaves it where it is, and has its derivative. Two steps
have its first three.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from safegap._control.synthesis import h2
from safegap._control.synthesis.feedback import attempt, game
from safegap._control.synthesis.feedback.attempt import Design, Goal
from safegap._control.synthesis.feedback.game import Side
from safegap._control.synthesis.feedback.probe import Games, probe, tension
from safegap._control.transforms import linear
from safegap._linalg import DENSE as la

# The tension is singular at the limit t*, so a curve of equal tension next to it moves as t* does.
# At a relative distance δ the error is a series in √δ. These weights cancel its first two terms.
_MULTIPLES, _WEIGHTS = np.array([1, 4, 16]), np.array([8, -6, 1]) / 3
_NEAR, _FAR = 1e-8, 1e-5  # δ: the second is for where X or Y itself blows up, and loses its digits
_BLOWN_UP = 1e5  # times the H₂ solution


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def attached(goal: Goal, P: Array, level: Array, eps: Array, design: Design) -> tuple[Array, ...]:
    """A design's K, its value and the least γ of its plant, as functions of P and the level."""
    return design.K, design.value, lax.rsqrt(design.limit)


@attached.defjvp
def _(goal: Goal, point: Sequence[Any], dots: Sequence[Any]) -> Any:
    P, level, eps, design = point
    moved = (P, level) if goal.norm == "h2" else _only_once(P, level)
    again = functools.partial(_again, goal, *lax.stop_gradient((eps, design)))
    return attached(goal, *point), jax.jvp(again, moved, tuple(dots[:2]))[1]


@jax.custom_jvp
def _only_once(*values: Array) -> tuple[Array, ...]:
    return values


@_only_once.defjvp
def _(*_: Any) -> Any:
    raise NotImplementedError("hinfsyn has first derivatives only")


def _again(goal: Goal, eps: Array, design: Design, P: Array, level: Array) -> tuple[Array, ...]:
    shape = goal.shape
    changed, moving = attempt.prepared(shape, P, eps, design.change)
    guesses, weighted = lax.stop_gradient(moving), design.change.weight > 0
    games, _ = attempt.started(shape.backend, guesses, design.found, weighted)
    least = value = t = jnp.zeros_like(level)
    solutions = games.control.X, games.filter.X
    if goal.norm != "h2":
        least = lax.rsqrt(_limit(goal, games, moving, design))
        value, t = goal.levels(least, level, design.change.tight)
        found = probe(shape.backend, games, lax.stop_gradient(t))
        solutions = found.X, found.Y
    sides = tuple(side._replace(X=X) for side, X in zip(moving, solutions, strict=True))
    for _ in range(2 if goal.norm == "h2" else 1):
        sides = tuple(_stepped(goal, side, t) for side in sides)
    K = attempt.controller_of(shape, changed, sides, design.change, t)
    if goal.norm == "h2":
        value, _ = h2.norm(shape.discrete, *attempt.closed_loop(goal, P, K))
    return K, value, least


def _stepped(goal: Goal, side: Side, t: Array) -> Side:
    at = game.saddle(goal.shape._replace(discrete=True), side, la.each(t))
    F, residual = game.residual(side, la.each(t), at)
    if goal.norm != "h2":  # the loop's own change enters only the second derivative
        F, residual = lax.stop_gradient(F), residual - lax.stop_gradient(residual)
    step = linear.stein(goal.shape.backend, True, F - la.eye(F), residual)
    return side._replace(X=side.X + la.symmetric(step))


def _limit(goal: Goal, games: Games, moving: Sequence[Side], design: Design) -> Array:
    """t*, with the derivative that keeps the tension constant."""
    shape, dtype = goal.shape._replace(discrete=True), design.limit.dtype
    near = probe(shape.backend, games, design.limit * (1 - _NEAR))
    tame = near.feasible & (near.doubt < _NEAR / 10)
    for start, X in zip(games[:2], (near.X, near.Y), strict=True):
        tame &= la.trace(X) < _BLOWN_UP * la.total(start.scale)
    offset = jnp.where(tame, _NEAR, _FAR).astype(dtype)

    def shift(multiple: Array) -> Array:
        t = design.limit * (1 - multiple * offset)
        found = probe(shape.backend, games, t)

        def strain(t: Array, systems: list[Array]) -> Array:
            sides = []
            for k, X in enumerate((found.X, found.Y)):
                side = _stepped(goal, Side(X, systems[k], moving[k].ridge), t)
                sides.append((games[k], side.X, game.saddle(shape, side, la.each(t)).V))
            YX = la.each(t) * la.mm(sides[1][1], sides[0][1])
            return tension(la, shape.solve(la.eye(YX) - YX, la.eye(YX)), *sides)

        # The moves are zero, but carry the plant's tangents.
        _, change = jax.linearize(strain, t, [lax.stop_gradient(side.system) for side in moving])
        moves = [side.system - lax.stop_gradient(side.system) for side in moving]
        slope = change(jnp.ones_like(t), lax.stop_gradient(moves))
        return -change(jnp.zeros_like(t), moves) / slope

    shifts = jax.vmap(shift)(jnp.asarray(_MULTIPLES, dtype))
    total = (jnp.asarray(_WEIGHTS, dtype)[:, None] * shifts).sum(0)
    return design.limit + jnp.where(design.bounded, total, 0)
