"""The largest level `t = 1/γ²` that output feedback achieves."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.synthesis.feedback.doubling import LOOSEST
from safegap._control.synthesis.feedback.probe import Games, probe
from safegap._linalg import DENSE as la

_PROBES = 120  # bisection alone would need about 50
_STRIDE = 8  # of t, while the bracket has only one end, and of the steps back from its limit
_FIRST_STEP_BACK = 2e-6
_SHORT = 0.01  # of the way to a branch point, for the error of a decay: beyond it, a probe has none


class Bracket(NamedTuple):
    steps: Array
    low: Array
    """The largest level that is feasible."""
    high: Array
    """The least that was not found so."""
    refuted: Array
    """A level that is proven infeasible."""
    history: Array
    """`[3, 4, tasks]`: t, the tension and two squared decays, for the last probes that had them."""
    moves: tuple[Array, Array]
    """The last two changes of the level."""
    next: Array
    """NaN once the bracket is closed."""


def bracket(backend: str, games: Games, largest: Array, active: Array) -> Bracket:
    """Close in on the limit, or stop at the level `largest`."""
    width = float(jnp.finfo(largest.dtype).eps) ** (2 / 3)

    def step(last: Bracket) -> Bracket:
        t = last.next
        found, asked = probe(backend, games, t), t > 0
        proven = jnp.where(found.refuted & (found.doubt < LOOSEST), t * (1 + found.doubt), jnp.inf)
        newest = jnp.stack([t, found.tension, *found.decays.T**2])[None]
        history = jnp.concatenate([last.history[1:], newest])
        mistaken = found.feasible & (t > last.high)
        now = last._replace(
            steps=last.steps + 1,
            low=jnp.where(found.feasible, t, last.low),
            high=jnp.where(
                mistaken, jnp.inf, jnp.where(~found.feasible & (t < last.high), t, last.high)
            ),
            refuted=jnp.where(mistaken, jnp.inf, jnp.minimum(proven, last.refuted)),
            history=jnp.where(jnp.isfinite(found.tension)[None, None], history, last.history),
        )
        # Right at the limit a fall is lost in the rounding, so the proof may need a step back.
        closed, away = (
            now.high <= now.low * (1 + width),
            jnp.maximum(t / now.low - 1, _FIRST_STEP_BACK / _STRIDE),
        )
        back = now.low * (1 + _STRIDE * away)
        wanted = (now.refuted > back * (1 + _STRIDE * away)) & (away < 1)
        following = jnp.where(closed, back, jnp.minimum(_proposal(now, t, width), largest))
        going = asked & jnp.where(closed, wanted, now.low < largest)
        moves = now.moves[1], abs(following - t)
        return now._replace(moves=moves, next=jnp.where(going, following, jnp.nan))

    far, history = jnp.full_like(largest, jnp.inf), jnp.nan * jnp.tile(largest, (3, 4, 1))
    # Each of these terms is a sum of eigenvalues that γ² must exceed.
    reach = la.inner(games.control.X, games.filter.X) + sum(la.trace(game.N) for game in games[:2])
    first = jnp.where(active, 1 / (2 * jnp.maximum(reach, 1 / largest)), jnp.nan)
    begin = Bracket(jnp.int32(0), jnp.zeros_like(far), far, far, history, (far, far), first)
    return lax.while_loop(lambda s: (s.next > 0).any() & (s.steps < _PROBES), step, begin)


def _proposal(at: Bracket, t: Array, width: float) -> Array:
    """Interpolate to the nearest limit, and as in Brent's method bisect if the steps do not shrink.

    Feasibility ends at a pole of the tension, `a + c/(t* − t)`, where X, Y or their coupling blows
    up. Or a game's loop reaches the unit circle, and its squared decay passes through zero.
    """
    (t1, f1, *first), (t2, f2, *second), (t3, f3, *third), low, high = *at.history, at.low, at.high
    run, later = (t2 - t1) / (f2 - f1), (t3 - t2) / (f3 - f2)
    limits = [t3 + (t3 - t1) * later / (run - later)]
    for d1, d2, d3 in zip(first, second, third, strict=True):
        slope = (t3 - t2) / (d3 - d2)
        secant, bend = t3 - slope * d3, (slope - (t2 - t1) / (d2 - d1)) / (d3 - d1) * d2 * d3
        share = jnp.clip(1 + (bend - abs(bend) / 2) / (secant - low), 0.5, 1.5) - _SHORT
        limits.append(low + jnp.nan_to_num(share, nan=0.75) * (secant - low))
    # A guess that failed without adding to the history would be made again.
    top = jnp.where((t2 == high) | (t3 == high), high * (1 + width), high * (1 - width))
    inside = [(x > low * (1 - width)) & (x < top) for x in limits]
    guess = jnp.where(jnp.stack(inside), jnp.stack(limits), jnp.inf).min(0)
    useful = (abs(guess - t) < at.moves[0] / 2) & (guess < _STRIDE * low)
    middle = jnp.where(low > 0, jnp.sqrt(low) * jnp.sqrt(high), high / _STRIDE)
    middle = jnp.where(high < jnp.inf, middle, jnp.where(jnp.isnan(t1), 2, _STRIDE) * low)
    return jnp.where(useful, jnp.clip(guess, low * (1 + width / 2), high * (1 - width / 2)), middle)
