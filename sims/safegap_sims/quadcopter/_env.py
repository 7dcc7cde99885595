"""The environment: Brax's `reset` and `step` for one flight, and `fly` for many whole ones."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from safegap_sims.quadcopter import _brax, _mjcf, _system
from safegap_sims.quadcopter._airspace import Airspace
from safegap_sims.quadcopter._body import STATES, Airframe, Body
from safegap_sims.quadcopter._vehicle import (
    Vehicle,
    airframe,
    checked_state,
    common_batch,
    inward,
    outward,
    with_last_axes,
)

START_RANGE = (0.2, 0.3, 0.3)
TARGET_RANGE, TARGET_HEIGHT = 4.0, 4.0
STEPS = 100
_MOTION_WEIGHT = 0.04

Policy = Callable[[Array], Array]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Flights:
    """The result of `Quadcopter.fly`."""

    observations: Float[Array, "... instants 15"]
    """Position, attitude, velocity, spin and target, at the start and after each step."""
    path: Float[Array, "... instants 3"]
    actions: Float[Array, "... steps 4"]
    """What the policy chose, before any offset or clipping."""
    miss: Float[Array, "..."]
    """The distance from the target at the end."""
    cost: Float[Array, "..."]
    """The mean over steps of the squared distance from the target plus 0.04 times the other states'
    squares. It is relative to the target's squared distance from the origin, or to 1 m² if more."""


class Quadcopter(_brax.PipelineEnv):
    """A quadcopter with four rotor commands in [−1, 1], of which zero hovers the default vehicle.

    Zones do not stop it: they are measured, and cost reward. Brax's `envs.create` and
    `envs.get_environment` know it as `safegap_quadcopter`.

    Args:
        airspace: The zones. The default is the published layout.
        vehicle: By default a Crazyflie 2. `fly` takes a batch of them, and `step` takes one.
        backend: `spring` is fast and differentiable. `mjx` is accurate, and refuses derivatives.
        dt: The seconds for which an action holds.
        substeps: Steps of the physics in that time.
        penalty: The weight of `airspace.penalty` in the reward of `step`.
    """

    dt: float = 0.02  # pyright: ignore[reportIncompatibleMethodOverride]

    def __init__(
        self,
        airspace: Airspace | None = None,
        *,
        vehicle: Vehicle | None = None,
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
        if not isinstance(vehicle, Vehicle | None):
            raise ValueError(f"vehicle must be a Vehicle, not {type(vehicle).__name__}")
        _require_count("substeps", substeps)
        self.airspace = Airspace() if airspace is None else airspace
        self.dt = float(dt)  # pyright: ignore[reportIncompatibleMethodOverride]
        self.substeps, self.penalty = substeps, float(penalty)
        self._backend, self._step = backend, steps[backend](self.dt / substeps)
        self._vehicle, self._given_sys = Vehicle() if vehicle is None else vehicle, None

    @property
    def vehicle(self) -> Vehicle:
        """The vehicle that flies: the one that was given, or that of a `sys` assigned since."""
        if self._given_sys is None:
            return self._vehicle
        return _system.vehicle_of(self._given_sys, self._own_sys, self._backend)

    @property
    def sys(self) -> Any:
        """Brax's `System`. Assign one with other masses, inertias, gravity, sites or gears."""
        return self._own_sys if self._given_sys is None else self._given_sys

    @sys.setter
    def sys(self, sys: Any) -> None:  # pyright: ignore[reportIncompatibleVariableOverride]
        self._given_sys = sys if _system.changed_fields(sys, self._own_sys) else None

    @functools.cached_property
    def _own_sys(self) -> Any:
        with jax.ensure_compile_time_eval():
            sys = _brax.visible_system(self.dt / self.substeps, self.airspace)
            return _system.with_vehicle(sys, _one(self._vehicle, sys.gravity))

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
        """Start level and at rest at a `position` of three entries, or in a state of twelve."""
        here, there = _ends("position", position, target)
        if here.ndim > 1 or there.ndim > 1:
            shapes = f"position has shape {here.shape} and target {there.shape}"
            raise ValueError(f"{shapes}; use vmap for a batch")
        body, zero = Body.at(here), jnp.zeros((), here.dtype)
        metrics: dict[str, Array] = dict.fromkeys(("hit", "grounded", "penalty"), zero)
        metrics["distance"] = _length(here[:3] - there)
        return _brax.State(_brax.pipeline_state(body), _observe(body, there), zero, zero, metrics)

    def step(self, state: _brax.State, action: ArrayLike | Sequence) -> _brax.State:
        """Hold an action for `dt`. The metrics describe this step's segment; `done` stays zero.

        It takes one flight, so batch it with `vmap` or Brax's wrappers. The reward is minus the
        step's cost, as in `Flights.cost`, less `penalty` times the segment's penalty. The metrics
        are `hit`, `grounded`, `penalty` and `distance`.
        """
        before: Any = state.pipeline_state
        target = jnp.asarray(state.obs)[12:]
        body = self._after(before, action)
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

    def pipeline_init(self, q: Array, qd: Array, act: Any = None, ctrl: Any = None) -> Any:
        """Return Brax's state for q, the position and a quaternion, and qd, velocity and spin."""
        return _brax.pipeline_state(Body.of(with_last_axes("q", q, 7), with_last_axes("qd", qd, 6)))

    def pipeline_step(self, pipeline_state: Any, action: Array) -> Any:
        """The physics of `step` alone."""
        return _brax.pipeline_state(self._after(pipeline_state, action))

    def fly(
        self,
        policy: Policy | None,
        start: ArrayLike | Sequence,
        target: ArrayLike | Sequence,
        *,
        steps: int | None = None,
        offsets: ArrayLike | None = None,
        gusts: ArrayLike | None = None,
    ) -> Flights:
        """Fly in parallel over the leading axes of the arrays and the vehicle, which broadcast.

        Args:
            policy: Maps one observation to one action. None always chooses zero.
            start: `[..., 3]` to start level and at rest, or `[..., 12]`, the first entries of an
                observation. With `target`, it sets the precision.
            steps: By default as many as `offsets` or `gusts` has, or else 100.
            offsets: `[..., steps, 4]`, added to the actions: noise, or a whole open-loop plan.
            gusts: `[..., steps, 3]`, forces in newtons that are added to the vehicle's wind.

        Returns:
            The `Flights`, with those leading axes.
        """
        starts, targets = _ends("start", start, target)
        given = {"offsets": offsets, "gusts": gusts}
        plan = {name: jnp.asarray(x, starts.dtype) for name, x in given.items() if x is not None}
        if steps is None:
            steps = next((x.shape[-2] for x in plan.values() if x.ndim > 1), STEPS)
        _require_count("steps", steps)
        for name, x in plan.items():
            with_last_axes(name, x, steps, 4 if name == "offsets" else 3)
        vehicle, leading = self.vehicle, {name: x.shape[:-2] for name, x in plan.items()}
        batch = common_batch(
            start=starts.shape[:-1], target=targets.shape[:-1], vehicle=vehicle.shape, **leading
        )
        flights = self._fly(
            policy,
            airframe(vehicle, starts.dtype, batch),
            *(inward(x, batch, 1) for x in (starts, targets)),
            plan={name: inward(x, batch, 2) for name, x in plan.items()},
            steps=steps,
        )
        return jax.tree.map(lambda x: outward(x, batch), flights)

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
        scene = _mjcf.scene(self.dt, self.airspace, seen[0, :, 12:])
        return _brax.viewer(scene, seen[..., :3].round(4), np.concatenate([w, half], -1).round(4))

    def _fly(
        self,
        policy: Policy | None,
        frame: Airframe,
        start: Array,
        target: Array,
        *,
        plan: dict[str, Array],
        steps: int,
    ) -> Any:
        """Each array has the flights on its last axis."""

        def choose(observation: Array) -> Array:
            chosen = np.zeros(4) if policy is None else policy(observation)
            return _action("the policy's action", chosen, target)

        def step(body: Body, now: dict[str, Array]) -> tuple[Body, tuple[Array, ...]]:
            observation = _observe(body, target)
            action = jax.vmap(choose, 1, 1)(observation)
            applied = action + now["offsets"] if "offsets" in now else action
            blown = frame.in_gust(now.get("gusts"))
            after = jax.vmap(self._advance, (0, 1, 0))(body, applied, blown)
            return after, (observation, jnp.stack(body.position), action)

        last, (seen, path, actions) = lax.scan(step, Body.at(start), plan, length=steps)
        end = _observe(last, target)
        seen, path = jnp.concatenate([seen, end[None]]), jnp.concatenate([path, end[None, :3]])
        miss = _length(jnp.stack(last.position) - target)
        return Flights(seen, path, actions, miss, jax.vmap(_cost)(seen[1:]).mean(0))

    def _after(self, before: Any, action: ArrayLike | Sequence) -> Body:
        body, frame = Body.of(before.q, before.qd), _one(self.vehicle, before.q)
        return self._advance(body, _action("action", action, before.q), frame)

    def _advance(self, body: Body, action: Array, frame: Airframe) -> Body:
        forces = frame.forces(action)
        if self.substeps == 1:
            return self._step(body, forces, frame)
        return lax.fori_loop(0, self.substeps, lambda _, now: self._step(now, forces, frame), body)


_brax.register_environment("safegap_quadcopter", Quadcopter)


def _one(vehicle: Vehicle, like: Array) -> Airframe:
    if vehicle.shape:
        raise ValueError(
            f"the vehicle has the leading axes {vehicle.shape}, which only `fly` takes; make the "
            "environment inside vmap, or give Brax's wrappers a randomization_fn"
        )
    return airframe(vehicle, like.dtype)


def _observe(body: Body, target: Array) -> Array:
    return jnp.stack([*body.state(), *target])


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


def _ends(name: str, start: ArrayLike | Sequence, target: ArrayLike | Sequence) -> list[Array]:
    """Return starts and targets in one floating type."""
    ends = checked_state(name, start, 3, STATES), with_last_axes("target", target, 3)
    return [x.astype(jnp.result_type(*ends, 1.0)) for x in ends]


def _require_count(name: str, value: int) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number from 1, not {value!r}")
