"""The environment: Brax's `reset` and `step` for one flight, and `fly` for many whole ones."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from safegap_sims.quadcopter import _brax, _vehicle
from safegap_sims.quadcopter._airspace import Airspace
from safegap_sims.quadcopter._vehicle import Body

START_RANGE = (0.2, 0.3, 0.3)
TARGET_RANGE, TARGET_HEIGHT = 4.0, 4.0
STEPS = 100
_MOTION_WEIGHT = 0.04

Policy = Callable[[Array], Array]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Flights:
    """The result of `Quadcopter.fly`."""

    observations: Float[Array, "... steps+1 15"]
    """Position, attitude, velocity, spin and target, from the start to the end."""
    path: Float[Array, "... steps+1 3"]
    actions: Float[Array, "... steps 4"]
    """What the policy chose, before any offset or clipping."""
    miss: Float[Array, "..."]
    """The distance from the target at the end."""
    cost: Float[Array, "..."]
    """The mean over steps of the squared distance from the target plus 0.04 times the other states'
    squares. It is relative to the target's squared distance from the origin, or to 1 m² if more."""


class Quadcopter(_brax.Env):
    """A Crazyflie 2 with four rotor commands in [−1, 1], of which zero hovers.

    Zones do not stop it: they are measured, and cost reward.

    Args:
        airspace: The zones. The default is the published layout.
        backend: `spring` is fast and differentiable. `mjx` is accurate, and refuses derivatives.
        dt: The seconds for which an action holds.
        substeps: Steps of the physics in that time.
        penalty: The weight of `airspace.penalty` in the reward of `step`.
    """

    def __init__(
        self,
        airspace: Airspace | None = None,
        *,
        backend: Literal["spring", "mjx"] = "spring",
        dt: float = 0.02,
        substeps: int = 1,
        penalty: float = 1.0,
    ) -> None:
        steps = {"spring": _brax.spring_step, "mjx": _brax.mjx_step}
        if backend not in steps:
            raise ValueError(f"backend must be 'spring' or 'mjx', not {backend!r}")
        if not 0 < dt < np.inf:
            raise ValueError(f"dt must be positive and finite, not {dt}")
        if not 0 <= penalty < np.inf:
            raise ValueError(f"penalty must be finite and not negative, not {penalty}")
        _require_count("substeps", substeps)
        self.airspace = Airspace() if airspace is None else airspace
        self.dt, self.substeps, self.penalty = float(dt), substeps, float(penalty)
        self._backend, self._step = backend, steps[backend](self.dt / substeps)

    @property
    def backend(self) -> str:
        return self._backend

    @property
    def observation_size(self) -> int:
        return 15

    @property
    def action_size(self) -> int:
        return 4

    def reset(self, rng: Array) -> _brax.State:
        """Start at rest near the origin, with a random target.

        The start is within ±(0.2, 0.3, 0.3). The target has x and y in [−4, 4], and z = 4.
        """
        draw = jax.random.uniform(rng, (5,), minval=-1)
        target = jnp.append(TARGET_RANGE * draw[3:], TARGET_HEIGHT)
        return self.start(draw[:3] * np.array(START_RANGE, draw.dtype), target)

    def start(self, position: ArrayLike | Sequence, target: ArrayLike | Sequence) -> _brax.State:
        """Start level and at rest at `position`."""
        here, there = _vectors(position=position, target=target)
        if here.ndim > 1:
            raise ValueError(f"position and target have shape {here.shape}; use vmap for a batch")
        body, zero = _at_rest(here), jnp.zeros((), here.dtype)
        metrics: dict[str, Array] = dict.fromkeys(("hit", "grounded", "penalty"), zero)
        metrics["distance"] = _length(here - there)
        return _brax.State(_brax.pipeline_state(body), _observe(body, there), zero, zero, metrics)

    def step(self, state: _brax.State, action: ArrayLike | Sequence) -> _brax.State:
        """Hold an action for `dt`. The metrics describe this step's segment; `done` stays zero.

        It takes one flight, so batch it with `vmap` or Brax's wrappers. The reward is minus the
        step's cost, as in `Flights.cost`, less `penalty` times the segment's penalty. The metrics
        are `hit`, `grounded`, `penalty` and `distance`.
        """
        before: Any = state.pipeline_state
        target = jnp.asarray(state.obs)[12:]
        body = self._advance(Body.of(before.q, before.qd), _action("action", action, target))
        observation = _observe(body, target)
        path = jnp.stack([before.q[:3], observation[:3]])
        penalty = self.airspace.penalty(path)
        metrics = {
            "hit": self.airspace.hits(path).astype(target.dtype),
            "grounded": self.airspace.grounded(path).astype(target.dtype),
            "penalty": penalty,
            "distance": _length(path[1] - target),
        }
        return dataclasses.replace(
            state,
            pipeline_state=_brax.pipeline_state(body),
            obs=observation,
            reward=-_cost(observation) - self.penalty * penalty,
            metrics=state.metrics | metrics,
        )

    def fly(
        self,
        policy: Policy | None,
        start: ArrayLike | Sequence,
        target: ArrayLike | Sequence,
        *,
        steps: int | None = None,
        offsets: ArrayLike | None = None,
    ) -> Flights:
        """Fly from rest, in parallel over the leading axes of the arrays, which broadcast.

        Args:
            policy: Maps one observation to one action. None always chooses zero.
            start: `[..., 3]`. With `target`, it sets the precision.
            steps: By default as many as `offsets` has, or else 100.
            offsets: `[..., steps, 4]`, added to the actions: noise, or a whole open-loop plan.

        Returns:
            The `Flights`, with those leading axes.
        """
        starts, targets = _vectors(start=start, target=target)
        extra = None if offsets is None else jnp.asarray(offsets, starts.dtype)
        if steps is None:
            steps = STEPS if extra is None or extra.ndim < 2 else extra.shape[-2]
        _require_count("steps", steps)
        if extra is not None and extra.shape[-2:] != (steps, 4):
            raise ValueError(f"offsets has shape {extra.shape}, not [..., {steps}, 4]")
        given = () if extra is None else extra.shape
        try:
            batch = jnp.broadcast_shapes(starts.shape[:-1], given[:-2])
        except ValueError:
            raise ValueError(f"offsets has shape {given}, start {starts.shape}") from None

        # Inside, flights are on the last axis, where they fill the vector lanes.
        def inward(x: Array, *shape: int) -> Array:
            flat = jnp.broadcast_to(x, (*batch, *shape)).reshape(math.prod(batch), *shape)
            return jnp.moveaxis(flat, 0, -1)

        def outward(x: Array) -> Array:
            return jnp.moveaxis(x, -1, 0).reshape((*batch, *x.shape[:-1]))

        plan = None if extra is None else inward(extra, steps, 4)
        flights = self._fly(policy, inward(starts, 3), inward(targets, 3), plan, steps)
        return jax.tree.map(outward, flights)

    def viewer(self, observations: ArrayLike) -> str:
        """Return the HTML of Brax's 3D viewer, which loads its scripts from the internet.

        Args:
            observations: `[..., time, 15]`. All the flights are shown at once.
        """
        seen = np.asarray(observations, float)
        if seen.ndim < 2 or seen.shape[-1] != self.observation_size or not seen.size:
            raise ValueError(f"observations has shape {seen.shape}, not [..., time, 15]")
        seen = seen.reshape(-1, *seen.shape[-2:]).swapaxes(0, 1)
        if not np.isfinite(seen).all():
            raise ValueError("observations must be finite to be shown")
        half = seen[..., 3:6] / 2
        w = np.sqrt(np.maximum(1 - (half**2).sum(-1, keepdims=True), 0))
        scene = _vehicle.scene(self.dt, self.airspace.walls, self.airspace.ground, seen[0, :, 12:])
        return _brax.viewer(scene, seen[..., :3].round(4), np.concatenate([w, half], -1).round(4))

    def _fly(
        self, policy: Policy | None, start: Array, target: Array, plan: Array | None, steps: int
    ) -> Flights:
        def choose(observation: Array) -> Array:
            chosen = np.zeros(4) if policy is None else policy(observation)
            return _action("the policy's action", chosen, target)

        def step(body: Body, offset: Array | None) -> tuple[Body, tuple[Array, ...]]:
            observation = _observe(body, target)
            action = jax.vmap(choose, 1, 1)(observation)
            applied = action if offset is None else action + offset
            after = jax.vmap(self._advance, (0, 1))(body, applied)
            return after, (observation, jnp.stack(body.position), action)

        last, (seen, path, actions) = lax.scan(step, _at_rest(start), plan, length=steps)
        end = _observe(last, target)
        seen, path = jnp.concatenate([seen, end[None]]), jnp.concatenate([path, end[None, :3]])
        miss = _length(jnp.stack(last.position) - target)
        return Flights(seen, path, actions, miss, jax.vmap(_cost)(seen[1:]).mean(0))

    def _advance(self, body: Body, action: Array) -> Body:
        forces = _vehicle.thrusts(action)
        if self.substeps == 1:
            return self._step(body, forces)
        return lax.fori_loop(0, self.substeps, lambda _, body: self._step(body, forces), body)


def _at_rest(position: Array) -> Body:
    zero = jnp.zeros_like(position[0])
    return Body(tuple(position), (zero + 1, zero, zero, zero), (zero,) * 3, (zero,) * 3)


def _observe(body: Body, target: Array) -> Array:
    # Twice the quaternion's vector part is roll, pitch and yaw to first order, without their poles.
    w, *axis = body.rotation
    attitude = [jnp.where(w < 0, -2 * x, 2 * x) for x in axis]
    return jnp.stack([*body.position, *attitude, *body.velocity, *body.spin, *target])


def _cost(observation: Array) -> Array:
    position, motion, target = observation[:3], observation[3:12], observation[12:]
    squares = ((position - target) ** 2).sum(0) + _MOTION_WEIGHT * (motion**2).sum(0)
    return squares / jnp.maximum((target**2).sum(0), 1)


def _length(vector: Array) -> Array:
    """A norm whose gradient at zero is zero, so that hovering on the target spreads no NaN."""
    square = (vector * vector).sum(0)
    return jnp.where(square == 0, 0, jnp.sqrt(jnp.where(square == 0, 1, square)))


def _action(name: str, action: ArrayLike | Sequence, like: Array) -> Array:
    if (array := jnp.asarray(action, like.dtype)).shape != (4,):
        raise ValueError(f"{name} has shape {array.shape}, not (4,)")
    return array


def _vectors(**named: ArrayLike | Sequence) -> list[Array]:
    """Return points in space with one shape and one floating type."""
    arrays = {name: jnp.asarray(x) for name, x in named.items()}
    for name, x in arrays.items():
        if x.shape[-1:] != (3,):
            raise ValueError(f"{name} has shape {x.shape}, not [..., 3]")
    try:
        shape = jnp.broadcast_shapes(*(x.shape for x in arrays.values()))
    except ValueError:
        shapes = " and ".join(f"{name} {x.shape}" for name, x in arrays.items())
        raise ValueError(f"the shapes of {shapes} do not broadcast") from None
    dtype = jnp.result_type(*arrays.values(), 1.0)
    return [jnp.broadcast_to(x.astype(dtype), shape) for x in arrays.values()]


def _require_count(name: str, value: int) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number from 1, not {value!r}")
