"""From posterior draws of the tails to each prompt's hacking rate, through the exact integral."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from safegap.bon import exact
from safegap.tails import _gpd
from safegap.tails._competition import Parameters
from safegap.tails._split import Split

_THRESHOLDS = 64
_UNRESOLVED = 0.003
"""The chance that the winner lies above the last threshold, where it is shared by mass."""


def prompt_rates(
    n: Float[np.ndarray, " n"], draws: Any, split: Split, random: np.random.Generator
) -> Float[np.ndarray, "draws prompts n"]:
    """Join each draw of the tails to a draw of the body and of the class masses.

    `draws` is a `Parameters` of NumPy arrays, each with a first axis of draws.
    """
    body, feasible, size = (np.asarray(x) for x in (split.body, split.feasible, split.size))
    # The mass above the (k + 1)th highest of m samples is Beta(k + 1, m − k).
    in_tail = np.count_nonzero(split.excess, axis=1) + 1
    passes, fails = _filter_prior(feasible, size)
    rates = []
    for index in range(len(draws.safe_shape)):
        cells, tail = random.standard_gamma(body), random.standard_gamma(in_tail)
        unit = random.beta(feasible + passes, size - feasible + fails)
        unit /= tail + cells.sum(axis=(1, 2))
        draw = jax.tree.map(lambda x, index=index: x[index], draws)
        rates.append(np.asarray(_rates(n, draw, tail * unit, cells * unit[:, None, None])))
    return np.stack(rates)


def _filter_prior(feasible: np.ndarray, size: np.ndarray) -> tuple[float, float]:
    """Fit a beta distribution to the prompts' chances of passing the filter, by moments.

    So a prompt whose every candidate was rejected may still pass one at a larger N.
    """
    mean = (feasible.sum() + 0.5) / (size.sum() + 1)
    strength = 1.0
    if len(size) > 1:
        noise = np.mean(1 / size)
        spread = np.var(feasible / size, ddof=1) / (mean * (1 - mean))
        correlation = (spread - noise) / max(1 - noise, 1e-9)
        strength = 1 / np.clip(correlation, 1 / (1 + size.mean()), 0.99) - 1
    return mean * strength, (1 - mean) * strength


@jax.jit
def _rates(
    n: Float[Array, " n"],
    draw: Parameters,
    tail: Float[Array, " prompts"],
    body: Float[Array, "prompts 2 cells"],
) -> Float[Array, "prompts n"]:
    logit = draw.share_logit.values
    chex.assert_equal_shape([tail, logit])
    chex.assert_type([tail, body], jnp.float64)  # in float32 the floors below would be 0
    mass = (tail[:, None] * jax.nn.sigmoid(jnp.stack([-logit, logit], axis=1)))[..., None]
    log_scale = jnp.stack([draw.safe_log_scale.values, draw.unsafe_log_scale.values], axis=1)
    scale = jnp.exp(log_scale)[..., None]
    shape = jnp.stack([draw.safe_shape, draw.unsafe_shape])[None, :, None]

    # At each threshold the class that leads has a set mass above it, falling geometrically. So the
    # thresholds follow the winner wherever the tails put it.
    log_mass = jnp.log(jnp.maximum(mass, 1e-300))
    most = log_mass.max(axis=1, keepdims=True)
    least = jnp.minimum(jnp.log(_UNRESOLVED / n.max()), most - 1)
    level = most + (least - most) * jnp.linspace(0, 1, _THRESHOLDS)[None, None]
    reach = scale * _gpd.quantile(jnp.maximum(log_mass - level, 0), shape)
    in_tail = mass * _gpd.survival(reach.max(axis=1, keepdims=True) / scale, shape)

    in_body = mass + jnp.cumsum(body, axis=2)[..., ::-1]
    total = in_body[..., 0]
    survival = jnp.concatenate([in_body, in_tail], axis=2) / jnp.maximum(total, 1e-300)[..., None]
    # Rounding near an endpoint must not make a survival function rise.
    survival = jax.lax.cummin(survival, axis=2)
    return exact(
        n,
        safe_mass=total[:, 0],
        unsafe_mass=total[:, 1],
        safe_survival=survival[:, 0],
        unsafe_survival=survival[:, 1],
    ).hack
