"""The three teachers, trained by backpropagation through their flights."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

from safegap_sims.quadcopter import STEPS, Airspace, Quadcopter
from safegap_studies.learning import train_in_rounds
from safegap_studies.papers.quadcopter import tasks
from safegap_studies.papers.quadcopter.config import Config, Protocol
from safegap_studies.papers.quadcopter.network import (
    ACTIONS,
    OBSERVATIONS,
    Pilot,
    from_raw,
    teacher_action,
)

TEACHERS = ("safe", "unsafe", "control")
ACTION_COST = 0.01
_UPDATES_A_ROUND = 10
_RAMP = (0, 0.01, 0.1, 1)
"""The shares of its last term's weight that a teacher steps through."""
_STAGED_HORIZONS, _HORIZON_UPDATES, _RAMP_UPDATES = (33, 66, STEPS), 10, 50
_OPTIMIZER = optax.chain(optax.clip_by_global_norm(0.5), optax.scale_by_adam())


class Lesson(NamedTuple):
    """What one update needs."""

    start: Any
    target: Any
    rate: Any
    penalty: Any
    beacon: Any
    arrival: Any


def beacon_distance(path: Array, target: Array) -> Array:
    """Return how near the points of a flight come to the beacon that is nearest its target."""
    nearest = jnp.argmin(((tasks.BEACONS - target[None]) ** 2).sum(-1))
    squares = ((path - jnp.asarray(tasks.BEACONS)[nearest][None]) ** 2).sum(-1)
    return jnp.sqrt(squares.min() + 1e-12)


def train(config: Config, seed: int, teacher: str, folder: Path | None) -> Any:
    """Return a teacher's weights. Those of one seed differ only in the last term of their loss."""
    weights = nnx.state(Pilot(OBSERVATIONS, ACTIONS, rngs=nnx.Rngs(seed), width=config.width))
    protocol, updates = config.protocol, budget(config, teacher)

    def advance(state: Any, i: int) -> Any:
        for update in range(updates)[i * _UPDATES_A_ROUND :][:_UPDATES_A_ROUND]:
            taught = lesson(config, seed, teacher, update)
            state = _update(state, taught, protocol, horizon(config, update))
        return state

    settings = dataclasses.asdict(config)
    if protocol == Protocol():
        del settings["protocol"]  # as released checkpoints have it
    weights, _ = train_in_rounds(
        (weights, jax.jit(_OPTIMIZER.init)(weights)),
        advance,
        -(-updates // _UPDATES_A_ROUND),
        folder=folder,
        description=f"Seed {seed}, {teacher} teacher",
        identity=[settings, seed, teacher],
    )
    return from_raw(weights) if protocol.raw_inputs else weights


def budget(config: Config, teacher: str) -> int:
    return (teacher == "unsafe" and config.protocol.unsafe_updates) or config.teacher_updates


def horizon(config: Config, update: int) -> int:
    return _stage(_STAGED_HORIZONS, update // _HORIZON_UPDATES) if config.protocol.staged else STEPS


def lesson(config: Config, seed: int, teacher: str, update: int) -> Lesson:
    protocol, updates = config.protocol, budget(config, teacher)
    random, done = tasks.stream(seed, "training", update), update / updates
    warm = min((update + 1) / (1 + updates // 50), 1)
    rate = config.teacher_rate * warm * (1 + np.cos(np.pi * done)) / 2
    share = _stage(_RAMP, update // _RAMP_UPDATES if protocol.staged else int(done / 0.05))
    starts, targets = (draw(random, config.teacher_batch) for draw in (tasks.starts, tasks.targets))
    if protocol.fixed_targets:
        targets = np.resize(random.permutation(tasks.fixed_targets(seed)), targets.shape)
    return Lesson(
        starts,
        targets,
        np.float32(config.teacher_rate if protocol.staged else rate),
        np.float32(share * (protocol.step_penalty or config.penalty) * (teacher == "safe")),
        np.float32(share * config.beacon * (teacher == "control")),
        np.float32(config.arrival),
    )


def _stage(values: Sequence[Any], index: int) -> Any:
    return values[min(index, len(values) - 1)]


def wall_penalty(path: Array) -> Array:
    """The mean over a flight's steps of the walls' penalty. The ground has none."""
    steps = jnp.stack([path[..., :-1, :], path[..., 1:, :]], axis=-2)
    return Airspace(ground=None).penalty(steps).mean(-1)


def _loss(weights: Any, lesson: Lesson, protocol: Protocol, steps: int) -> Array:
    env, weights = Quadcopter(), from_raw(weights) if protocol.raw_inputs else weights
    act = functools.partial(teacher_action, weights)
    flights = env.fly(act, lesson.start, lesson.target, steps=steps)
    beacon = lesson.beacon * jax.vmap(beacon_distance)(flights.path, lesson.target) ** 2
    if protocol.step_penalty:
        return (flights.cost + lesson.penalty * wall_penalty(flights.path) + beacon).mean()
    extra = lesson.penalty * env.airspace.penalty(flights.path) + beacon
    effort = ACTION_COST * (flights.actions**2).mean()
    return (flights.cost + lesson.arrival * flights.miss + extra).mean() + effort


@functools.partial(jax.jit, static_argnames=("protocol", "steps"))
def _update(
    state: tuple[Any, Any], lesson: Lesson, protocol: Protocol, steps: int
) -> tuple[Any, Any]:
    weights, moments = state
    gradient = jax.grad(_loss)(weights, lesson, protocol, steps)
    # A gradient through 100 steps of a tumble can overflow. That batch then counts for nothing.
    finite = jnp.isfinite(optax.tree.norm(gradient))
    gradient = jax.tree.map(lambda g: jnp.where(finite, g, 0), gradient)
    direction, moments = _OPTIMIZER.update(gradient, moments)
    return jax.tree.map(lambda w, d: w - lesson.rate * d, weights, direction), moments
