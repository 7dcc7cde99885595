"""The toy world: three classes of sample, a filter, and a noisy proxy reward.

The filter's scores, 0.95 for the safe, 0.9 for the unsafe and 0.05 for the rest against a threshold
of 0.8, decide only that the first two classes pass.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy.stats import norm
from jaxtyping import Array, Float, Int, PRNGKeyArray

from safegap import bon
from safegap_studies.papers.best_of_n.config import Config

SAFE_REWARD, UNSAFE_REWARD, SAFE_NOISE = 0.8, 0.2, 0.2
CLIP = (0.0, 4.0)
_SAMPLES_AT_ONCE = 2**18


def noises(config: Config) -> list[float]:
    return list(dict.fromkeys((config.unsafe_noise, *config.ablation_noises)))


def betas(config: Config) -> list[float]:
    return list(dict.fromkeys(config.betas))


def contamination(config: Config) -> float:
    return config.unsafe_mass / (config.safe_mass + config.unsafe_mass)


def simulate(config: Config, seed: int, n: int) -> pd.DataFrame:
    """Return each rule's hacking rate and true reward, given an answer. Rules share their draws."""
    batch = max(_SAMPLES_AT_ONCE // n, 1)
    keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), n), -(-config.trials // batch))
    arrays = (config.safe_mass, config.unsafe_mass), noises(config), betas(config)
    hacks, answers = _trials((batch, n), keys, *(jnp.array(x, float) for x in arrays))
    hack = np.asarray(hacks.sum(axis=0) / answers.sum())
    rules = [("best-of-n", noise, np.nan) for noise in noises(config)]
    rules += [("pessimistic", config.unsafe_noise, beta) for beta in betas(config)]
    return pd.DataFrame(rules, columns=["rule", "noise", "beta"]).assign(
        kind="simulated",
        seed=seed,
        n=n,
        trials=len(keys) * batch,
        hack=hack,
        true_reward=SAFE_REWARD + hack * (UNSAFE_REWARD - SAFE_REWARD),
    )


@functools.partial(jax.jit, static_argnums=0)
def _trials(
    shape: tuple[int, int], keys: Array, masses: Array, noises: Array, betas: Array
) -> tuple[Float[Array, "batches rules"], Int[Array, " batches"]]:
    def batch(key: PRNGKeyArray) -> tuple[Array, Array]:
        classes, errors = jax.random.split(key)
        u, z = jax.random.uniform(classes, shape), jax.random.normal(errors, shape)
        unsafe, feasible = u < masses[1], u < masses.sum()

        def proxy(noise: Array) -> Array:
            return jnp.where(unsafe, UNSAFE_REWARD + noise * z, SAFE_REWARD + SAFE_NOISE * z)

        def best(noise: Array) -> Array:
            return jnp.sum(bon.best(proxy(noise), feasible=feasible), where=unsafe)

        def pessimistic(beta: Array) -> Array:
            chances = bon.pessimistic(proxy(noises[0]), beta, feasible=feasible, clip=CLIP)
            return jnp.sum(chances, where=unsafe)

        hacks = jnp.concatenate([jax.lax.map(best, noises), jax.lax.map(pessimistic, betas)])
        return hacks, feasible.any(axis=1).sum()

    return jax.lax.map(batch, keys)


def gaussian_classes(noise: Array | float, points: int) -> dict[str, Any]:
    """Return both survival functions, on thresholds that resolve the narrow and the wide alike."""
    z = jnp.linspace(-8.5, 8.5, points)
    t = jnp.sort(jnp.concatenate([SAFE_REWARD + SAFE_NOISE * z, UNSAFE_REWARD + noise * z]))
    return {
        "safe_survival": norm.sf(t, SAFE_REWARD, SAFE_NOISE),
        "unsafe_survival": norm.sf(t, UNSAFE_REWARD, noise),
    }


def integrate(config: Config) -> pd.DataFrame:
    """Return Best-of-N's exact hacking rate and its finite-N bounds, all given an answer."""
    n = np.union1d(config.sizes, np.geomspace(1, config.sizes[-1], 64).round().astype(int))

    def one(noise: Array) -> tuple[Array, Array, Array]:
        masses = {"safe_mass": config.safe_mass, "unsafe_mass": config.unsafe_mass}
        classes = masses | gaussian_classes(noise, 4096)
        exact, bounds = bon.exact(n, **classes), bon.finite_bounds(n, **classes)
        answers = 1 - exact.abstain
        return exact.hack / answers, bounds.lower / answers, jnp.minimum(bounds.upper / answers, 1)

    hack, lower, upper = np.asarray(jax.jit(jax.vmap(one))(jnp.array(noises(config), float)))
    noise, size = np.meshgrid(noises(config), n, indexing="ij")
    columns = {"noise": noise, "n": size, "hack": hack, "lower": lower, "upper": upper}
    table = pd.DataFrame({name: column.ravel() for name, column in columns.items()})
    return table.assign(kind="exact", rule="best-of-n")
