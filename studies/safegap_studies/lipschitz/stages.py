"""What is measured of one system. Each stage returns that system's columns."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

import safegap as sg
from safegap import lipschitz
from safegap_sims import _controllers as controllers
from safegap_sims import linear
from safegap_sims.linear import Plant
from safegap_studies.lipschitz.config import Config

Columns = dict[str, Array]
Stage = Callable[..., Columns]

# The relative error of each gain. At the least γ, 1e-10 in γ is up to 1e-5 in K.
_GAIN_ERROR = {"unsafe": 1e-10, "safe": 1e-5}


def gap(_: Config, plant: Plant, Q: Array) -> Columns:
    """The paper's estimates, over the tasks that both teachers solve."""
    unsafe, safe = _unsafe(plant, Q), _safe(plant, Q)
    solved = unsafe.ok & safe.ok
    found = lax.map(lambda K: lipschitz.pairwise(Q, K, solved), jnp.stack([unsafe.K, safe.K]))
    return {
        "lip_unsafe": found.value[0],
        "lip_safe": found.value[1],
        "pair_unsafe": found.pair[0],
        "pair_safe": found.pair[1],
        "gamma": safe.gamma,
        "tasks": jnp.array(len(Q)),
        "failed": (~solved).sum(),
    }


def slack(_: Config, plant: Plant, Q: Array, slack: Array, gamma: Array) -> Columns:
    """The safe estimate at `1 + slack` times the least γ."""
    eased = _safe(plant, Q, (1 + slack) * gamma)
    return {
        "lip_safe": lipschitz.pairwise(Q, eased.K, eased.ok).value,
        "tasks": jnp.array(len(Q)),
        "failed": (~eased.ok).sum(),
    }


def search(config: Config, plant: Plant, Q: Array, pair_unsafe: Array, pair_safe: Array) -> Columns:
    """The local and searched estimates."""
    columns = {}
    for name, teacher, pair in (("unsafe", _unsafe, pair_unsafe), ("safe", _safe, pair_safe)):
        found = lipschitz.search(
            functools.partial(teacher, plant),
            jnp.concat([Q[pair], Q[: config.local_samples]]),
            project=functools.partial(linear.nearest_task, low=0, high=1),
            symmetric=True,
            error=_GAIN_ERROR[name],
            steps=config.search_steps,
        )
        columns |= {
            f"local_{name}": found.local,
            f"search_{name}": found.value,
            f"growing_{name}": found.growing,
            f"search_pair_{name}": found.pair.ravel(),
        }
    return columns


def teachers(config: Config, plant: Plant, Q: Array, gamma: Array) -> Columns:
    """The published teacher's estimate, and each teacher's closed-loop norm over the least γ."""
    published, status = controllers.published_gain(plant, Q, gamma, config.published_tolerance)
    few = slice(config.norm_samples)
    unsafe, safe = _unsafe(plant, Q[few]), _safe(plant, Q[few], gamma[few])
    norms = controllers.closed_loop_norm(
        plant, Q[few], jnp.stack([unsafe.K, safe.K, published[few]])
    )
    excess = norms.value / gamma[None, few]
    return {
        "lip_published": lipschitz.pairwise(Q, published, status == sg.Status.OK).value,
        "norms_unsafe": excess[0],
        "norms_safe": excess[1],
        "norms_published": excess[2],
    }


def _unsafe(plant: Plant, Q: Array) -> sg.RiccatiResult:
    return sg.dare(plant.A, plant.B, Q, plant.R)


def _safe(plant: Plant, Q: Array, gamma: Array | None = None) -> sg.HinfResult:
    return sg.hinf(plant.A, plant.B, plant.D, Q, plant.R, gamma=gamma)
