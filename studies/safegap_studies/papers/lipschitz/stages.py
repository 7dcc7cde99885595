"""What is measured of one system. Each stage returns that system's columns.

A column `K_name` holds a teacher's gains, NaN for a task that does not count. The table gets their
pairwise estimate in its place.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

import safegap as sg
from safegap import lipschitz
from safegap_sims import controllers, linear
from safegap_sims.linear import Plant
from safegap_studies.papers.lipschitz.config import Config

Columns = dict[str, Array]
Stage = Callable[..., Columns]

_TEACHERS = ("unsafe", "safe")


def gap(_: Config, plant: Plant, Q: Array) -> Columns:
    """The paper's two teachers, on the tasks that both solve."""
    unsafe, safe = _unsafe(plant, Q), _safe(plant, Q)
    solved = unsafe.ok & safe.ok
    return {
        "K_unsafe": _only(solved, unsafe.K),
        "K_safe": _only(solved, safe.K),
        "gamma": safe.gamma,
        "tasks": jnp.array(len(Q)),
        "failed": (~solved).sum(),
    }


def slack(_: Config, plant: Plant, Q: Array, slack: Array, gamma: Array) -> Columns:
    """The safe teacher at `1 + slack` times the least γ."""
    eased = _safe(plant, Q, (1 + slack) * gamma)
    return {
        "K_safe": _only(eased.ok, eased.K),
        "tasks": jnp.array(len(Q)),
        "failed": (~eased.ok).sum(),
    }


def search(config: Config, plant: Plant, Q: Array, pair_unsafe: Array, pair_safe: Array) -> Columns:
    """The local and searched estimates."""

    def climb(arguments: tuple[Array, Array, Any]) -> lipschitz.Search:
        is_safe, pair, error = arguments

        def gain(teacher: Callable[..., Any], Q: Array) -> tuple[Array, Array]:
            result = teacher(plant, Q)
            return result.K, result.differentiable

        branches = [functools.partial(gain, teacher) for teacher in (_safe, _unsafe)]
        return lipschitz.search(
            lambda Q: lax.cond(is_safe, *branches, Q),
            jnp.concat([Q[pair], Q[: config.local_samples]]),
            project=functools.partial(linear.nearest_task, low=0, high=1),
            symmetric=True,
            error=error,
            steps=config.search_steps,
        )

    # The search takes longer to compile than to run, so one copy of it serves both teachers.
    pairs = jnp.stack([pair_unsafe, pair_safe])
    errors = jnp.array([controllers.gain_error(name) for name in _TEACHERS])
    found = lax.map(climb, (jnp.array([False, True]), pairs, errors))
    columns = {}
    for i, name in enumerate(_TEACHERS):
        columns |= {
            f"local_{name}": found.local[i],
            f"search_{name}": found.value[i],
            f"growing_{name}": found.growing[i],
            f"search_pair_{name}": found.pair[i].ravel(),
        }
    return columns


def teachers(config: Config, plant: Plant, Q: Array, gamma: Array) -> Columns:
    """The published teacher, and each teacher's closed-loop norm over the least γ."""
    published, status = controllers.published_gain(plant, Q, gamma, config.published_tolerance)
    few = slice(config.norm_samples)
    unsafe, safe = _unsafe(plant, Q[few]), _safe(plant, Q[few], gamma[few])
    norms = controllers.closed_loop_norm(
        plant, Q[few], jnp.stack([unsafe.K, safe.K, published[few]])
    )
    excess = norms.value / gamma[None, few]
    return {
        "K_published": _only(status == sg.Status.OK, published),
        "norms_unsafe": excess[0],
        "norms_safe": excess[1],
        "norms_published": excess[2],
    }


def _unsafe(plant: Plant, Q: Array) -> sg.RiccatiResult:
    return sg.dare(plant.A, plant.B, Q, plant.R)


def _safe(plant: Plant, Q: Array, gamma: Array | None = None) -> sg.HinfResult:
    return sg.hinf(plant.A, plant.B, plant.D, Q, plant.R, gamma=gamma)


def _only(counted: Array, K: Array) -> Array:
    return jnp.where(counted[:, None, None], K, jnp.nan)
