"""NumPyro's NUTS, compiled once for each model and shape of data, and its diagnostics."""

import concurrent.futures
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

MAX_RHAT = 1.05
MIN_ESS = 100
MAX_DIVERGENT_SHARE = 0.005

Model = Callable[[Array, Array, Any], tuple[Array, Any]]
"""From unconstrained shared and local values and the data, to a log density and the parameters."""


@dataclasses.dataclass(frozen=True)
class Diagnostics:
    """What a forecast checked before it answered."""

    rhat: float
    """The largest split R-hat of any parameter."""
    ess: float
    """The smallest effective sample size of any parameter."""
    divergences: int
    draws: int
    """Over all chains, after warm-up."""

    @property
    def fault(self) -> str:
        """What shows that the chains did not converge, or "" if nothing does."""
        checks = {
            f"R-hat is {self.rhat:.3f}, above {MAX_RHAT}": self.rhat <= MAX_RHAT,
            f"the effective sample size is {self.ess:.0f}, under {MIN_ESS}": self.ess >= MIN_ESS,
            f"{self.divergences} of {self.draws} draws diverged": (
                self.divergences <= MAX_DIVERGENT_SHARE * self.draws
            ),
        }
        return "; ".join(fault for fault, passed in checks.items() if not passed)


def check_effort(chains: int, warmup: int, draws: int) -> None:
    for name, value, least in (("chains", chains, 2), ("warmup", warmup, 0), ("draws", draws, 4)):
        if not isinstance(value, int | np.integer) or value < least:
            raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}")


def sample(
    model: Model,
    data: Any,
    sizes: tuple[int, tuple[int, ...]],
    *,
    seed: int,
    chains: int,
    warmup: int,
    draws: int,
) -> tuple[Any, Diagnostics]:
    """Return the parameters of every draw as NumPy arrays, with the chains end to end.

    `sizes` holds the number of shared values and the shape of the local ones. Call under x64.
    """
    from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

    keys = list(jax.random.split(jax.random.key(seed), chains))
    chain = _chain.lower(model, sizes, warmup, draws, keys[0], data).compile()

    def run(key: PRNGKeyArray) -> Any:
        with jax.enable_x64(True):  # the setting belongs to a thread
            return jax.device_get(chain(key, data))

    # Under `vmap` every chain would wait for the deepest tree, and all would share one core.
    with concurrent.futures.ThreadPoolExecutor(chains) as threads:
        finished = list(threads.map(run, keys))
    parameters, diverged = jax.tree.map(lambda *parts: np.stack(parts), *finished)
    chex.assert_tree_shape_prefix(parameters, (chains, draws))
    leaves = jax.tree.leaves(parameters)
    columns = np.concatenate([leaf.reshape(chains, draws, -1) for leaf in leaves], axis=-1)
    with np.errstate(all="ignore"):  # a chain that never moved gives NaN, which fails the checks
        rhat, ess = split_gelman_rubin(columns).max(), effective_sample_size(columns)
    # The estimate is negative where draws are strongly anticorrelated, which is no fault.
    ess = np.where(ess < 0, chains * draws, ess).min()
    diagnostics = Diagnostics(float(rhat), float(ess), int(diverged.sum()), chains * draws)
    return jax.tree.map(lambda x: x.reshape(chains * draws, *x.shape[2:]), parameters), diagnostics


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _chain(
    model: Model,
    sizes: tuple[int, tuple[int, ...]],
    warmup: int,
    draws: int,
    key: PRNGKeyArray,
    data: Any,
) -> tuple[Any, Array]:
    # NumPyro's `MCMC` would compile again for each data set, so its kernel is driven directly.
    from numpyro.infer import NUTS

    shared, local = sizes

    def evaluate(position: Array) -> tuple[Array, Any]:
        return model(position[:shared], position[shared:].reshape(local), data)

    kernel = NUTS(
        potential_fn=lambda position: -evaluate(position)[0],
        step_size=0.1,
        target_accept_prob=0.9,
        max_tree_depth=8,
    )
    start, key = jax.random.split(key)
    position = jax.random.uniform(start, (shared + int(np.prod(local)),), minval=-1, maxval=1)
    chex.assert_type(position, jnp.float64)

    def step(state: Any, _: None) -> tuple[Any, tuple[Any, Array]]:
        state = kernel.sample(state, (), {})
        return state, (evaluate(state.z)[1], state.diverging)

    state = kernel.init(key, warmup, position, (), {})
    _, history = jax.lax.scan(step, state, length=warmup + draws)
    return jax.tree.map(lambda x: jnp.asarray(x)[warmup:], history)
