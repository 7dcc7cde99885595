"""One design, on a plant that may be changed a little, and certified on the user's own."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from safegap._control.precision import precision
from safegap._control.status import Status
from safegap._control.synthesis import batch, h2
from safegap._control.synthesis.feedback import (
    certificate,
    controller,
    ends,
    h2_start,
    plant,
    search,
)
from safegap._control.synthesis.feedback.doubling import LOOSEST
from safegap._control.synthesis.feedback.game import Side
from safegap._control.synthesis.feedback.plant import Shape
from safegap._control.synthesis.feedback.probe import Games, probe
from safegap._linalg import DENSE as la
from safegap._linalg import positive, precise

# The central controller's norm is all but its own level, so it is designed this much below γ.
_ROOM = {"float64": 4e-6, "float32": 2.5e-4}
_WIDE_ROOM = 1e-2
_LEAST_SLACK = 1e-3  # with wide room. Otherwise it is four times the room
_NOISE_MARGIN = 100  # a fall counts only if it is this many times the noise in the H₂ solution
_ROUNDINGS = 1e3  # a squared quantity within this many of zero counts as zero


@dataclasses.dataclass(frozen=True)
class Goal:
    shape: Shape
    stored: str
    norm: str
    """"h2", or for the H∞ norm "given" or "least": the level is then γ, or the slack."""

    def levels(self, least: Array, level: Array, tight: Array) -> tuple[Array, Array]:
        """γ, and the t to design at."""
        room = _ROOM[self.stored]
        slack = jnp.maximum(level, jnp.where(tight, 4 * room, _LEAST_SLACK).astype(level.dtype))
        gamma = level if self.norm == "given" else (1 + slack) * least
        room = jnp.where(tight, room, _WIDE_ROOM).astype(level.dtype)
        return gamma, jnp.minimum(((1 + room) / gamma) ** 2, 1 / (gamma * least))


class Change(NamedTuple):
    weight: Array
    """On u and, as noise, on y, relative to their gains."""
    inwards: Array
    """How far the mapped plant's poles move in. That asks less, and gives a bound but no design."""
    haste: Array
    """How far the plant's poles move out. That asks more."""
    tight: Array
    """The design's level is next to γ."""


class Design(NamedTuple):
    K: Array
    """NaN unless it is certified."""
    value: Array
    """γ, or the H₂ norm."""
    change: Change
    limit: Array
    """The largest feasible t of the changed plant."""
    bounded: Array
    """That is a limit of the problem, and not of the arithmetic."""

    @property
    def found(self) -> Array:
        return ~jnp.isnan(self.K[:, 0, 0])


class Outcome(NamedTuple):
    design: Design
    lower: Array
    begun: Array
    """Each side has an H₂ solution."""
    designed: Array
    """There was a controller to certify."""
    feedthrough: Array


def attempt(
    goal: Goal, P: Array, eps: Array, level: Array, change: Change, active: Array
) -> Outcome:
    shape, zero = goal.shape, jnp.zeros_like(level)
    changed, guesses = prepared(shape, P, eps, change)
    weighted, relaxed = change.weight > 0, change.inwards > 0
    active &= weighted | relaxed | _regular(shape, P)
    games, (x, y) = started(shape.backend, guesses, active, weighted)
    designed, X, Y = x & y & ~relaxed, games.control.X, games.filter.X
    gamma, t, limit, lower, bounded = zero, zero, zero, zero, designed
    if goal.norm != "h2":
        found, lower = _limit(shape, guesses[0], games, designed | relaxed & (x | y))
        limit, bounded, lower = found.low, found.high < jnp.inf, jnp.where(weighted, 0, lower)
        at_ends = lax.cond(relaxed.any(), lambda: ends.bound(shape, P), lambda: zero)
        lower = jnp.where(relaxed, jnp.fmax(lower, at_ends), lower)
        gamma, t = goal.levels(lax.rsqrt(limit), level, change.tight)
        asked = jnp.where(designed & (gamma > 0) & (t < limit), t, jnp.nan)
        there = probe(shape.backend, games, asked)
        designed, X, Y = there.feasible, there.X, there.Y

    K = controller_of(
        shape, changed, (guesses[0]._replace(X=X), guesses[1]._replace(X=Y)), change, t
    )
    stored = np.finfo(goal.stored)
    K = batch.kept(designed, lax.reduce_precision(K, stored.nexp, stored.nmant))
    if goal.norm == "h2":
        value, (status, _) = h2.norm(shape.discrete, *closed_loop(goal, P, K))
        ok, feedthrough = status == Status.OK, status == Status.FEEDTHROUGH
    else:
        ok = certificate.achieves(shape, closed_loop(goal, P, K), gamma, eps)
        value, feedthrough = gamma, jnp.zeros_like(ok)
    design = Design(batch.kept(ok, K), value, change, limit, bounded)
    return Outcome(design, lower, x & y, designed, feedthrough)


def prepared(shape: Shape, P: Array, eps: Array, change: Change) -> tuple[Array, list[Side]]:
    """The changed plant, and the sides of its map, each with a guess at its H₂ solution."""
    changed, n, sides = plant.hastened(shape.n, shape.discrete, P, change.haste), shape.n, []
    mapped = plant.hastened(n, True, plant.mapped(shape, changed, eps), -change.inwards)
    for system, inputs in zip(shape.sides(mapped), (shape.ncon, shape.nmeas), strict=True):
        A, B, C, D = shape.blocks(lax.stop_gradient(system))
        B, D, size = B[..., -inputs:], D[..., -inputs:], la.each(la.squared_norm(C))
        # Each input's squared gain over three steps, and a little for one that takes longer.
        steps = la.block([[D], [la.mm(C, B)], [la.mm(C, la.mm(A, B))]])
        gains = la.column_sums(steps * steps) + precision(P).root_eps * size * la.column_sums(B * B)
        ridge = la.each(change.weight) ** 2 * precise.power_of_two(jnp.where(gains > 0, gains, 1))
        sides.append(Side(jnp.where(size > 0, size / n, 1) * la.eye(A), system, ridge))
    return changed, sides


def started(
    backend: str, guesses: Sequence[Side], active: Array, weighted: Array
) -> tuple[Games, list[Array]]:
    """Both games at their H₂ solutions, and where each has one.

    A side with none gets a game that costs nothing, as if the controller knew everything or could
    move everything. That can only lower a bound.
    """
    games, solved, tolerance = [], [], precision(guesses[0].X).root_eps
    for guess in guesses:
        game, weight, noise = h2_start.solve(backend, guess, active)
        n, m = guess.X.shape[-1], guess.ridge.shape[-1]
        B, D = abs(guess.system[:, :n, -m:]), guess.system[:, n:, -m:]
        terms = la.column_sums(B * la.mm(abs(game.X), B)) + la.column_sums(D * D)
        ok = (_NOISE_MARGIN * noise < LOOSEST) & (weighted | _independent(weight, terms))
        games.append(batch.kept(ok, game, 0)._replace(scale=la.where(ok, game.scale, 1)))
        solved.append(ok)
        tolerance = jnp.maximum(tolerance, jnp.where(ok, _NOISE_MARGIN * noise, 0))
    return Games(games[0], games[1], jnp.asarray(tolerance)), solved


def controller_of(
    shape: Shape, changed: Array, sides: tuple[Side, ...], change: Change, t: Array
) -> Array:
    K = controller.central(shape, changed, sides, la.each(t))
    return plant.hastened(shape.n, shape.discrete, K, -change.haste)


def closed_loop(goal: Goal, P: Array, K: Array) -> tuple[Array, ...]:
    """A continuous H₂ design cancels D₁₁ if it can. What rounding leaves of it counts as zero."""
    (A, B, C, D), (*_, n, r, m) = plant.closed(goal.shape, P, K), goal.shape
    if goal.norm == "h2" and not goal.shape.discrete:
        noise = _ROUNDINGS * float(np.finfo(goal.stored).eps) * la.size(P[:, n:-r, n:-m])
        D = la.where(la.size(D) <= noise, 0, D)
    return A, B, C, D


def _limit(shape: Shape, side: Side, games: Games, active: Array) -> tuple[search.Bracket, Array]:
    """The search, and the γ that it refutes."""
    _, B, C, D = shape.blocks(side.system[..., : -shape.ncon])
    limits, open_loop = precision(B), la.squared_norm(B) * la.squared_norm(C) + la.squared_norm(D)
    floor = _ROUNDINGS * limits.eps * open_loop + limits.tiny**0.125
    found = search.bracket(shape.backend, games, 1 / floor, active)
    refuted = jnp.sqrt(jnp.maximum(1 / found.refuted - floor, 0))
    return found, jnp.where(found.low > 0, refuted * (1 - limits.level - games.tolerance), 0)


def _independent(gram: Array, terms: Array) -> Array:
    return positive(gram - _ROUNDINGS * precision(gram).eps * terms * la.eye(gram))


def _regular(shape: Shape, P: Array) -> Array:
    """In continuous time the controller inverts `D₁₂ᵀD₁₂` and `D₂₁D₂₁ᵀ`."""
    *_, n, r, m = shape
    direct = P[:, n:-r, -m:], P[:, -r:, n:-m].mT
    control, filter_ = (_independent(la.mm(D.mT, D), la.column_sums(D * D)) for D in direct)
    return shape.discrete | control & filter_
