"""The local search for a steep pair of state costs."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap import lipschitz
from safegap_sims.linear import nearest_task
from safegap_studies.runs import compiled_quickly
from safegap_studies.tools.sweep.problem import Problem

_SAMPLES = 256


def climb(
    problem: Problem,
    controller: str,
    own: dict[str, np.ndarray],
    Q: np.ndarray,
    pair: list[int],
) -> Any:
    """Search from a pair and other samples of Q. `own` holds the matrices of one task."""
    norms, n = np.linalg.norm(Q, axis=(1, 2)), Q.shape[-1]
    samples = np.concatenate([Q[pair], Q[: max(6, min(_SAMPLES, 2**16 // n**2))]])

    # The plant is an argument, so that another of its shape finds this in the compilation cache.
    def search(matrices: dict[str, Array], samples: Array, low: Array, high: Array) -> Any:
        def gain(Q: Array) -> tuple[Array, Array]:
            result = problem.design(controller, matrices | {"Q": Q})
            return jnp.where(result.ok, result.K, jnp.nan), result.ok & result.differentiable

        return lipschitz.search(
            gain,
            samples,
            project=functools.partial(nearest_task, low=low, high=high),
            symmetric=True,
            error=problem.gain_error(controller),
        )

    arguments = problem.plant | own, samples, norms.min(), norms.max()
    arguments = jax.tree.map(lambda x: np.asarray(x, problem.precision), arguments)
    with compiled_quickly(n) as options:
        return jax.jit(search, compiler_options=options)(*arguments)
