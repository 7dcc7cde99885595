"""One attempt at a controller after another, until one is certified and its level has settled.

Every attempt is the same computation on a changed plant, so it is compiled once, and tasks at
different rungs share a tile.
"""

import enum
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from safegap._control.status import Status
from safegap._control.synthesis import batch
from safegap._control.synthesis.feedback import diagnosis
from safegap._control.synthesis.feedback.attempt import Change, Design, Goal, Outcome, attempt
from safegap._linalg import DENSE as la
from safegap._linalg import tiles


class Rung(enum.IntEnum):
    EXACT = 0
    ROOMY = 1
    """The same plant, with more room between the design's level and the one to certify."""
    RELAXED = 2
    """Poles move inwards, less at each rung. That takes zeros off the circle: a lower bound."""
    WEIGHTED = 5
    """u gets a weight and y some noise, a tenth as much at each rung."""
    HASTY = 19
    """The same weights again, with the poles moved outwards. No weight helps a pole on the boundary
    that has no cost or no noise, as the integrator of a mixed-sensitivity problem."""
    DONE = 33


_WEIGHT = np.array([0, 0, 0, 0, 0, *np.tile(10.0 ** -np.arange(1, 15), 2), 0])
_INWARDS = np.array([0, 0, 1e-2, 1e-3, 1e-4, *[0] * 29])
# The poles move out by this share of the plant's rate, and less if a weight's crosses the boundary.
_HASTE, _RETREAT = 2.0**-6, 2.0**-3
_SETTLED = 1e-3  # a smaller weight must gain this share, or half the slack, to be worth its gains
_TILE_ENTRIES = 2**14  # of one plant over a CPU's tile


class Progress(NamedTuple):
    rung: Array
    best: Design
    lower: Array
    haste: Array
    status: Array
    """What to report if no controller is found."""


def climb(goal: Goal, P: Array, eps: Array, level: Array, sound: Array) -> Progress:
    """P is balanced, and eps is its `plant.centre`."""
    tasks, on_cpu = len(P), jax.default_backend() == "cpu"
    size = max(1, _TILE_ENTRIES // (P.shape[1] * P.shape[2])) if on_cpu else tasks

    def tile(P: Array, eps: Array, level: Array, index: Array, *leaves: Array) -> Progress:
        last = jax.tree.unflatten(jax.tree.structure(start), leaves)
        spare = index == jnp.pad(index[:-1], (1, 0), constant_values=-1)  # repeats fill a last tile
        last = last._replace(rung=jnp.where(spare, np.int32(Rung.DONE), last.rung))
        change, active = _change(last, eps), last.rung < Rung.DONE
        return _next(goal, level, last, attempt(goal, P, eps, level, change, active))

    def each_rung(last: Progress) -> Progress:
        stacks = [P, eps, level, jnp.arange(tasks, dtype=jnp.int32), *jax.tree.leaves(last)]
        return tiles.over_chosen(tile, stacks, size, last.rung < Rung.DONE, last)

    rung, no = jnp.where(sound, Rung.EXACT, Rung.DONE).astype(jnp.int32), jnp.zeros_like(sound)
    zero, (*_, n, r, m) = jnp.zeros_like(level), goal.shape
    K, unchanged = la.zeros(P, n + m, n + r) + jnp.nan, Change(zero, zero, zero, no)
    nothing, status = Design(K, zero, unchanged, zero, no), jnp.full_like(rung, Status.INACCURATE)
    start = Progress(rung, nothing, zero, zero + _HASTE, status)
    end = lax.while_loop(lambda progress: (progress.rung < Rung.DONE).any(), each_rung, start)
    unexplained, cause = (
        sound & ~end.best.found & (end.status == Status.INACCURATE),
        functools.partial(diagnosis.cause, goal.shape),
    )
    return end._replace(status=tiles.over_chosen(cause, [P, eps], size, unexplained, end.status))


def _change(last: Progress, eps: Array) -> Change:
    weight, inwards = (jnp.asarray(table, eps.dtype)[last.rung] for table in (_WEIGHT, _INWARDS))
    haste = jnp.where(last.rung >= Rung.HASTY, last.haste * eps[:, 0, 0], 0)
    return Change(weight, inwards, haste, last.rung == Rung.EXACT)


def _next(goal: Goal, level: Array, last: Progress, now: Outcome) -> Progress:
    rung, design, begun = last.rung, now.design, now.begun
    weighted, lower = design.change.weight > 0, jnp.fmax(last.lower, now.lower)
    gain = 1 + (jnp.maximum(_SETTLED, level / 2) if goal.norm == "least" else _SETTLED)
    better = design.found & (~last.best.found | (design.value * gain < last.best.value))
    infeasible = (goal.norm == "given") & (level <= lower)
    status = batch.first_cause(
        (infeasible, Status.INFEASIBLE),
        (now.feedthrough, Status.FEEDTHROUGH),
        otherwise=last.status,
    )

    close = (goal.norm == "least") & (design.limit * (gain * lower) ** 2 > 1)
    finished = better & (~weighted | close | (goal.norm == "given"))
    finished |= infeasible & (begun | (rung > Rung.EXACT)) | now.feedthrough & ~weighted
    following = jnp.where((rung == Rung.EXACT) & ~begun, Rung.RELAXED, rung + 1)
    # H₂ has no level to give room to, or to bound. A plant that needs no change has its bound.
    skips = (goal.norm == "h2") | (rung == Rung.ROOMY) & (lower > 0)
    following = jnp.where(skips, jnp.maximum(following, Rung.WEIGHTED), following)
    following = jnp.where(weighted & ~begun, jnp.maximum(following, Rung.HASTY), following)
    following = jnp.where(finished, Rung.DONE, jnp.minimum(following, Rung.DONE)).astype(jnp.int32)
    haste = jnp.where((rung >= Rung.HASTY) & ~begun, _RETREAT * last.haste, last.haste)
    return Progress(following, batch.chosen(better, design, last.best), lower, haste, status)
