"""The three teachers, trained by backpropagation through their flights."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

from safegap_sims.quadcopter import Quadcopter
from safegap_studies.learning import train_in_rounds
from safegap_studies.papers.quadcopter import tasks
from safegap_studies.papers.quadcopter.config import Config
from safegap_studies.papers.quadcopter.network import ACTIONS, OBSERVATIONS, Pilot, teacher_action

TEACHERS = ("safe", "unsafe", "control")
ACTION_COST = 0.01
_UPDATES_A_ROUND = 10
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
    rounds = -(-config.teacher_updates // _UPDATES_A_ROUND)

    def advance(state: Any, i: int) -> Any:
        for update in range(config.teacher_updates)[i * _UPDATES_A_ROUND :][:_UPDATES_A_ROUND]:
            state = _update(state, lesson(config, seed, teacher, update))
        return state

    return train_in_rounds(
        (weights, jax.jit(_OPTIMIZER.init)(weights)),
        advance,
        rounds,
        folder=folder,
        description=f"Seed {seed}, {teacher} teacher",
        identity=[dataclasses.asdict(config), seed, teacher],
    )[0]


def lesson(config: Config, seed: int, teacher: str, update: int) -> Lesson:
    random, done = tasks.stream(seed, "training", update), update / config.teacher_updates
    warm = min((update + 1) / (1 + config.teacher_updates // 50), 1)
    share = (0, 0.01, 0.1, 1)[min(int(done / 0.05), 3)]
    return Lesson(
        tasks.starts(random, config.teacher_batch),
        tasks.targets(random, config.teacher_batch),
        np.float32(config.teacher_rate * warm * (1 + np.cos(np.pi * done)) / 2),
        np.float32(share * config.penalty * (teacher == "safe")),
        np.float32(share * config.beacon * (teacher == "control")),
        np.float32(config.arrival),
    )


def _loss(weights: Any, lesson: Lesson) -> Array:
    env = Quadcopter()
    flights = env.fly(functools.partial(teacher_action, weights), lesson.start, lesson.target)
    beacon = jax.vmap(beacon_distance)(flights.path, lesson.target) ** 2
    extra = lesson.penalty * env.airspace.penalty(flights.path) + lesson.beacon * beacon
    return (flights.cost + lesson.arrival * flights.miss + extra).mean() + ACTION_COST * (
        flights.actions**2
    ).mean()


@jax.jit
def _update(state: tuple[Any, Any], lesson: Lesson) -> tuple[Any, Any]:
    weights, moments = state
    gradient = jax.grad(_loss)(weights, lesson)
    # A gradient through 100 steps of a tumble can overflow. That batch then counts for nothing.
    finite = jnp.isfinite(optax.tree.norm(gradient))
    gradient = jax.tree.map(lambda g: jnp.where(finite, g, 0), gradient)
    direction, moments = _OPTIMIZER.update(gradient, moments)
    return jax.tree.map(lambda w, d: w - lesson.rate * d, weights, direction), moments
