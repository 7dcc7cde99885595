"""The search for the largest feasible `μ = 1/γ²`.

Feasibility ends in one of two ways, and each has an indicator that is smooth in μ and zero there:

- The margin `I − μDᵀXD` turns singular. Its least eigenvalue can be measured on both sides.
- A pole reaches the unit circle. Its distance goes like `√(μ* − μ)`, so `ρ + 1/ρ − 2` is smooth.
  There is no solution beyond the limit, so this one is approached from below.

Inverse interpolation of both converges superlinearly, inside a bracket that bisection falls back
on. The search ends at a fixed relative offset from the limit, so the result is smooth in the data.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.precision import precision
from safegap._control.riccati.steps import Probe

_INTERPOLATE_FOR = 50
_ROUNDS = 130


class Limit(NamedTuple):
    mu: Array
    """The last feasible level: 0 if none was, and infinite if the disturbance costs nothing."""
    X: Array
    located: Array
    """An indicator confirms the limit, so it is not where the arithmetic broke down."""
    on_circle: Array
    margin: Array
    isolation: Array
    distance: Array
    """`ρ + 1/ρ − 2`, about the square of the slowest pole's distance from the circle."""


class _Trails(NamedTuple):
    """The last three levels at which each indicator was measured, and its values there.

    Both are `[3, 2, tasks]`: newest first, then the margin and the pole's distance.
    """

    levels: Array
    values: Array

    def push(self, measured: Array, level: Array, values: Array) -> "_Trails":
        def shifted(new: Array, old: Array) -> Array:
            return jnp.where(measured[None], jnp.concat([new[None], old[:2]]), old)

        return _Trails(shifted(jnp.stack([level] * 2), self.levels), shifted(values, self.values))

    def roots(self) -> tuple[Array, Array]:
        """Return where each indicator vanishes, infinite if it is not falling, and the doubt."""
        (x0, x1, x2), (y0, y1, y2) = self
        slope = (x0 - x1) / (y0 - y1)
        step = -y0 * slope
        bend = y0 * y1 * ((slope - (x1 - x2) / (y1 - y2)) / (y0 - y2))
        curved = abs(bend) < abs(step) / 2
        root = jnp.where(slope < 0, x0 + step + jnp.where(curved, bend, 0), jnp.inf)
        return root, jnp.where(slope < 0, jnp.where(curved, abs(bend) / 2, abs(step) / 4), 0)


class _State(NamedTuple):
    trial: Array
    active: Array
    low: Array
    high: Array
    misses: Array
    """Trials in a row that failed and measured nothing."""
    polished: Array
    """Trials so far within a few offsets of the limit."""
    trails: _Trails
    limit: Limit


def search(
    probe: Callable[[Array, Array, Array], tuple[Array, Probe]], X: Array, active: Array
) -> Limit:
    """Find the limit of each active task. `probe(mu, active, X)` is as `Kernels.probe`."""
    zero, no = jnp.zeros(len(X), X.dtype), jnp.zeros(len(X), bool)
    unknown = jnp.full((3, 2, len(X)), jnp.nan, X.dtype)
    limit = Limit(zero, X, no, no, zero, zero, zero)
    state = _State(zero, active, zero, zero + jnp.inf, zero, zero, _Trails(unknown, unknown), limit)

    def step(carry: tuple[Array, _State]) -> tuple[Array, _State]:
        k, state = carry
        return k + 1, _advance(k, state, *probe(state.trial, state.active, state.limit.X))

    def unfinished(carry: tuple[Array, _State]) -> Array:
        return (carry[0] < _ROUNDS) & carry[1].active.any()

    return lax.while_loop(unfinished, step, (jnp.int32(0), state))[1].limit


def _distance(probe: Probe) -> Array:
    """`ρ + 1/ρ − 2`. A high power of F keeps one pole or one pair, which two traces determine."""
    first, second = probe.first_trace, probe.second_trace
    discriminant = 2 * second - first**2
    modulus = jnp.where(
        discriminant < 0,
        jnp.sqrt((first**2 - second) / 2),
        (abs(first) + jnp.sqrt(discriminant)) / 2,
    )
    logarithm = jnp.log(jnp.maximum(modulus, precision(first).tiny)) * jnp.exp2(-probe.steps)
    return 4 * jnp.sinh(jnp.maximum(logarithm, -10) / 2) ** 2


def _advance(k: Array, state: _State, X: Array, probe: Probe) -> _State:
    limits, mu, active = precision(X), state.trial, state.active
    offset = limits.offset
    feasible, failed = active & probe.feasible, active & ~probe.feasible
    measured = active & probe.solved & ((probe.margin > 0) == probe.feasible)
    distance = _distance(probe)
    trails = state.trails.push(
        jnp.stack([measured, feasible]), mu, jnp.stack([probe.margin, distance])
    )
    low = jnp.where(feasible, jnp.maximum(mu, state.low), state.low)
    high = jnp.where(failed, jnp.minimum(mu, state.high), state.high)
    misses = jnp.where(measured, 0, state.misses + failed.astype(mu.dtype))

    (margin_root, circle_root), (_, doubt) = trails.roots()
    root = jnp.minimum(margin_root, circle_root)
    gap = (root - mu) / (offset * mu)  # in offsets
    near = feasible & (abs(gap) < 4)
    # Rounding blurs an ill-conditioned limit, so each further try is held to a looser standard.
    window = jnp.maximum(1e-3, 30 * limits.eps / offset) * 30**state.polished
    arrived = near & (abs(gap - 1) < window)
    closed = (high - low <= offset * low) & (
        (state.polished >= 3) | ~(abs(root - low) < 2 * offset * low)
    )
    harmless = (k == 0) & feasible & (probe.reach <= limits.tiny)

    guess = jnp.minimum(margin_root, circle_root - doubt) * (1 - offset)
    guess = jnp.where(
        k == 0,
        _first_trial(probe, distance),
        jnp.minimum(guess, jnp.where(low > 0, 1e3 * low, high)),
    )
    trusted = (
        (guess > low * (1 - 2 * offset)) & (guess < high) & (misses == 0) & (k < _INTERPOLATE_FOR)
    )
    trial = jnp.where(trusted, guess, _fallback(low, high, misses))

    def latest(new: Array, old: Array) -> Array:
        return jnp.where(feasible, new, old)

    old = state.limit
    limit = Limit(
        jnp.where(harmless, jnp.inf, latest(mu, old.mu)),
        X,
        harmless | latest(abs(gap) < offset**-0.4, old.located),
        latest(circle_root < margin_root, old.on_circle),
        latest(probe.margin, old.margin),
        latest(probe.isolation, old.isolation),
        latest(distance, old.distance),
    )
    active &= ~(arrived | closed | harmless) & (high > 0)
    polished = state.polished + (near | (high - low <= 4 * offset * low)).astype(mu.dtype)
    return _State(trial, active, low, high, misses, polished, trails, limit)


def _first_trial(probe: Probe, distance: Array) -> Array:
    """Short of both limits as LQR suggests them: a trial that succeeds says more."""
    return jnp.minimum(jnp.sqrt(distance), 1) / (2 * probe.reach)


def _fallback(low: Array, high: Array, misses: Array) -> Array:
    """One miss usually means a slight overshoot. After that, bisect: the exponent first."""
    between = low + jnp.where(misses == 1, 0.8, 0.5) * (high - low)
    between = jnp.where(high > 4 * low, jnp.sqrt(low) * jnp.sqrt(high), between)
    downward = high * jnp.exp2(-jnp.exp2(jnp.minimum(misses, 4)))
    return jnp.where(high == jnp.inf, 4 * low, jnp.where(low > 0, between, downward))
