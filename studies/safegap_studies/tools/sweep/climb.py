"""The local search for a steep pair of state costs."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import safegap as sg
from safegap import lipschitz
from safegap_sims.linear import nearest_task
from safegap_studies.tools.sweep.problem import Problem

_SAMPLES = 256
_SMALL_PLANT = 8
# For a small plant the search takes far longer to compile than to run. Newer XLA lacks the second
# option, so they are tried in turn.
_UNOPTIMISED = {"xla_backend_optimization_level": 0}
_QUICK_OPTIONS: Any = (_UNOPTIMISED | {"xla_cpu_use_fusion_emitters": False}, _UNOPTIMISED)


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
    lowered = jax.jit(search).lower(*arguments)
    quick = n <= _SMALL_PLANT and jax.default_backend() == "cpu" and sg.backend() == "native"
    for options in _QUICK_OPTIONS if quick else ():
        try:
            return lowered.compile(options)(*arguments)
        except jax.errors.JaxRuntimeError as error:
            if "No such compile option" not in str(error):
                raise
    return lowered.compile()(*arguments)
