"""The search for the least level `t = γ²`, or for a given one.

Each feasible trial estimates its own distance from the limit. The secant method takes that distance
down to a fixed relative offset, so that the result is smooth in the data, and each trial starts
from the last feasible one. A trial that fails proves nothing: it only makes the next one timid.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._control.hinf import suboptimal
from safegap._control.hinf.suboptimal import Game, Solution
from safegap._control.precision import precision
from safegap._control.riccati.basis import Point
from safegap._linalg import Layout

_ROUNDS = 80  # the usual search takes about ten
_REPEATS = 2  # further corrections at one level, if X is too rough to judge
_POLISHES = 4  # trials near the end, after which rounding is taken to hide the exact offset
_MISSES = 6  # in a row: the arithmetic can go no further
_TIMID = 0.3  # the part of the way that a trial stays back while the estimate is in doubt
_SLOPES = 0.2, 8.0  # of the estimated distance in the true one: 1, but 1/4 before a pole of X


class Found(NamedTuple):
    best: Solution
    """The solution at the last feasible level. Its level is infinite if there was none."""
    lower: Array
    """No controller achieves this level."""


class _State(NamedTuple):
    steps: Array
    active: Array
    trial: Array
    start: Point
    found: Found
    root: Array
    """The limit, as last estimated."""
    slope: Array
    failed: Array
    """The highest level that failed."""
    misses: Array
    """Failures in a row."""
    repeats: Array
    polishes: Array


def search(
    la: Layout,
    discrete: bool,
    game: Game,
    start: Point,
    goal: Array,
    guess: Array,
    active: Array,
) -> Found:
    """Go down to the level `goal`, or until that is proven infeasible, or to the limit.

    Args:
        start: X and the gains with no disturbance.
        goal: Zero for the least level.
        guess: A level that is probably feasible.
    """

    @jax.jit
    def solve(level: Array, start: Point, active: Array, rising: Array) -> Solution:
        return suboptimal.solve(la, discrete, game, level, start, active, rising)

    def step(state: _State) -> _State:
        rising = state.trial < state.found.best.level * (1 - precision(goal).root_eps)
        new = solve(state.trial, state.start, state.active, rising & (state.repeats == 0))
        return _advance(la, state, new, goal, guess)

    zero = jnp.zeros_like(goal)
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(solve, goal, start, active, active))
    found = Found(blank._replace(level=zero + jnp.inf, point=start), zero)
    trial = jnp.where(goal > 0, goal, guess)
    state = _State(jnp.int32(0), active, trial, start, found, zero, zero + 1, *[zero] * 4)
    return lax.while_loop(lambda s: s.active.any() & (s.steps < _ROUNDS), step, state).found


def _to_circle(solution: Solution) -> Array:
    """The circle's bound, corrected as is exact for a single broad peak."""
    return solution.to_circle / (4 - 3 * solution.to_circle / solution.level)


def _advance(la: Layout, state: _State, new: Solution, goal: Array, guess: Array) -> _State:
    limits, old, active = precision(goal), state.found.best, state.active
    feasible = active & new.feasible
    repeat = active & new.solved & ~new.feasible & (state.repeats < _REPEATS)
    missed = active & ~feasible & ~repeat
    best, lower = la.choose(feasible, new, old), jnp.maximum(state.found.lower, new.lower)
    t, circle = best.level, _to_circle(best)
    distance = jnp.minimum(circle, best.to_singular)
    offset, known = limits.offset * t, t < jnp.inf

    stride = old.level - t
    secant = feasible & (stride > offset) & (old.level < 4 * t)
    slope = jnp.where(secant, jnp.clip((_to_circle(old) - circle) / stride, *_SLOPES), state.slope)
    gap = jnp.minimum(
        jnp.minimum((circle - offset) / slope, best.to_singular - offset), best.to_circle
    )
    root = jnp.where(feasible, t - jnp.where(gap < t / 2, gap, distance), state.root)
    # The estimate's last change overstates its error, by more the nearer the limit has come.
    doubt = abs(root - state.root) * jnp.sqrt(abs(gap) / (abs(gap) + abs(stride)))
    doubt = jnp.where(old.level < jnp.inf, jnp.maximum(doubt - offset / 2, 0), jnp.inf)
    aim = root + jnp.minimum(jnp.fmin(doubt, _TIMID * abs(t - root)), root)

    # A failure well above the estimated limit was the arithmetic's, and a near start may mend it.
    failed = jnp.where(missed, jnp.maximum(state.failed, state.trial), state.failed)
    failed = jnp.where(feasible & (8 * (t - failed) < t - root), 0, failed)
    misses = jnp.where(missed, state.misses + 1, jnp.where(feasible, 0, state.misses))
    floor = jnp.maximum(failed, lower)
    between = floor + jnp.where(misses > 1, 0.5, _TIMID) * (t - floor)
    between = jnp.where(t > 8 * floor, jnp.sqrt(t) * jnp.sqrt(floor), between)
    retreat = jnp.maximum(failed * 4 ** jnp.minimum(misses, 8), guess)
    trial = jnp.where(feasible & (aim > floor), aim, jnp.where(known, between, retreat))
    trial = jnp.where(repeat, state.trial, jnp.maximum(trial, goal))

    at_goal, near = t <= goal, abs(distance - offset) < 3 * offset
    # Near the circle K moves like the distance's square root, so the offset must be met closely.
    window = max(1e-3, 30 * limits.eps / limits.offset)
    polishes = state.polishes + (active & (at_goal | near | (t - failed < offset))).astype(t.dtype)
    tight = t - lower <= limits.level * t
    arrived = jnp.where(at_goal, best.accurate, tight & (abs(distance - offset) < window * offset))
    done = known & (arrived | (polishes >= _POLISHES) | (misses >= _MISSES)) | (goal > 0) & (
        lower >= goal
    )
    return _State(
        steps=state.steps + 1,
        active=active & ~done & (failed < guess / limits.eps**2),
        trial=jnp.where(at_goal, goal, trial),
        start=la.choose(repeat, new.point, best.point),
        found=Found(best, lower),
        root=root,
        slope=slope,
        failed=failed,
        misses=misses,
        repeats=jnp.where(repeat, state.repeats + 1, 0),
        polishes=polishes,
    )
