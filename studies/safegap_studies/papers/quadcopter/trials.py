"""What a trained teacher does: how well it flies, and how fast it changes with the target."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap import lipschitz
from safegap_studies.papers.quadcopter import flying, tasks
from safegap_studies.papers.quadcopter.config import Config
from safegap_studies.papers.quadcopter.network import Flyer, teacher_action
from safegap_studies.papers.quadcopter.teachers import beacon_distance

_beacon_distances = jax.jit(jax.vmap(beacon_distance))


def competence(config: Config, seed: int, weights: Any) -> list[dict[str, Any]]:
    """Fly from random starts to random targets that no update used."""
    random, rows = tasks.stream(seed, "trials"), []
    starts, targets = tasks.starts(random, config.trials), tasks.targets(random, config.trials)
    for engine in flying.ENGINES:
        flown = flying.fly(Flyer.teacher(weights), engine, starts, targets)
        beacon = np.asarray(_beacon_distances(flown.observations[..., :3], targets))
        more = {"cost": float(flown.cost.mean()), "beacon": float(beacon.mean())}
        rows.append({"kind": "teacher", "engine": engine} | flown.summary() | more)
    return rows


def steepness(config: Config, seed: int, weights: Any) -> dict[str, Any]:
    """Estimate the Lipschitz constant in the target's x and y, on flights from the origin.

    `local` holds the state fixed, at each state of each flight. `pairwise` compares whole flights,
    by the root mean square over steps of the distance between their actions.
    """
    targets = tasks.targets(tasks.stream(seed, "trials", 1), config.trials)
    flown = flying.fly(Flyer.teacher(weights), "spring", np.zeros_like(targets), targets)
    slopes = np.asarray(local_slopes(weights, np.concatenate(flown.observations[:, :-1])))
    paired = lipschitz.pairwise(targets, flown.actions / np.float32(flown.actions.shape[1] ** 0.5))
    return {
        "kind": "lipschitz",
        "local_max": float(slopes.max()),
        "local_mean": float(slopes.mean()),
        "pairwise": float(paired.value),
    }


@jax.jit
def local_slopes(weights: Any, observations: Array) -> Array:
    """Return the spectral norm of the action's Jacobian in the target's x and y alone."""
    free = np.isin(np.arange(observations.shape[1]), (12, 13))

    def action(observation: Array) -> Array:
        held = jax.lax.stop_gradient(observation)
        return teacher_action(weights, jnp.where(free, observation, held))

    return lipschitz.local(action, observations)
