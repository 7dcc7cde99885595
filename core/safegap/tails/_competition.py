"""The model of two tails that compete above each prompt's threshold.

    log σ_safe[p]   ~ Normal(μ, τ₁)
    log σ_unsafe[p] ~ Normal(log σ_safe[p] + δ, τ₂)
    logit share[p]  ~ Normal(α + γ·x[p], τ₃)

An excess is unsafe with probability share[p], and generalized Pareto with its class's scale and
shape. Prompts share the two shapes. x[p] describes the prompt's body, which the tail's likelihood
does not use: how unsafe it is, whether it is wholly safe, and how much passed the filter.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from safegap.tails import _pooling
from safegap.tails._pooling import Evidence, Excesses, Pooled, Prior
from safegap.tails._posterior import SCALE_PRIOR
from safegap.tails._split import Split

SHARED, LOCAL = 11, 3
_RATIO_PRIOR = Prior(mean_sd=1.5, median_spread=0.2)
_SHARE_PRIOR = Prior(mean_sd=3.0, median_spread=0.5)


class Data(NamedTuple):
    excess: Float[Array, "prompts k"]
    is_unsafe: Bool[Array, "prompts k"]
    safe: Excesses
    unsafe: Excesses
    share: Evidence
    covariates: Float[Array, "prompts 3"]
    slope_basis: Float[Array, "3 3"]
    """Maps raw coordinates to slopes γ whose posterior is about standard."""


class Parameters(NamedTuple):
    safe_shape: Float[Array, ""]
    unsafe_shape: Float[Array, ""]
    safe_log_scale: Pooled
    unsafe_log_scale: Pooled
    """Its mean is δ."""
    share_logit: Pooled
    slopes: Float[Array, "3"]


@jax.jit
def prepare(split: Split) -> Data:
    excess = split.excess / _pooling.typical_excess(split.excess)
    safe = Excesses.of(jnp.where(split.unsafe, 0, excess))
    unsafe = Excesses.of(jnp.where(split.unsafe, excess, 0))
    count = safe.number + unsafe.number
    share = Evidence(
        _logit(unsafe.number, safe.number), safe.number * unsafe.number / jnp.maximum(count, 1)
    )
    body_safe, body_unsafe = split.body.sum(axis=2).T
    features = (
        _logit(body_unsafe, body_safe),
        (body_unsafe == 0).astype(float),
        jnp.log((split.feasible + 0.5) / (split.size + 0.5)),
    )
    covariates = jnp.stack([feature - feature.mean() for feature in features], axis=1)
    weight = share.blurred(jnp.array(_SHARE_PRIOR.median_spread)).precision[:, None]
    centred = covariates - jnp.sum(weight * covariates, axis=0)[None] / (weight.sum() + 1)
    root = jnp.linalg.cholesky(centred.T @ (weight * centred) + jnp.eye(3))
    return Data(excess, split.unsafe, safe, unsafe, share, covariates, jnp.linalg.inv(root).T)


def model(shared: Array, local: Array, data: Data) -> tuple[Array, Parameters]:
    safe_shape, safe_shape_prior = _pooling.shape_from(shared[0], data.safe)
    unsafe_shape, unsafe_shape_prior = _pooling.shape_from(shared[1], data.unsafe)
    of_safe, of_unsafe = data.safe.evidence(safe_shape), data.unsafe.evidence(unsafe_shape)
    of_both = _joined(of_safe, of_unsafe.blurred(_pooling.spread_from(shared[5], _RATIO_PRIOR)))
    safe, safe_prior = _pooling.pool(
        shared[2:4], local[0], SCALE_PRIOR, of_both, floor=data.safe.floor(safe_shape)
    )
    unsafe, unsafe_prior = _pooling.pool(
        shared[4:6], local[1], _RATIO_PRIOR, of_unsafe, safe.values, data.unsafe.floor(unsafe_shape)
    )
    slopes = data.slope_basis @ shared[8:]
    share, share_prior = _pooling.pool(
        shared[6:8], local[2], _SHARE_PRIOR, data.share, data.covariates @ slopes
    )
    log_prior = safe_shape_prior + unsafe_shape_prior + safe_prior + unsafe_prior + share_prior
    log_prior -= 0.5 * jnp.sum(slopes**2)

    inverse_scale = jnp.where(
        data.is_unsafe, jnp.exp(-unsafe.values)[:, None], jnp.exp(-safe.values)[:, None]
    )
    shape = jnp.where(data.is_unsafe, unsafe_shape, safe_shape)
    log_likelihood = _pooling.log_likelihood(data.excess, inverse_scale, shape)
    log_safe_share = jax.nn.log_sigmoid(-share.values)
    log_likelihood += jnp.sum(
        data.safe.number * (log_safe_share - safe.values)
        + data.unsafe.number * (log_safe_share + share.values - unsafe.values)
    )
    parameters = Parameters(safe_shape, unsafe_shape, safe, unsafe, share, slopes)
    return log_prior + log_likelihood, parameters


def _logit(hits: Array, misses: Array) -> Array:
    return jnp.log((hits + 0.5) / (misses + 0.5))


def _joined(safe: Evidence, unsafe: Evidence) -> Evidence:
    """Add what a prompt's unsafe excesses say about its safe scale."""
    precision = safe.precision + unsafe.precision
    weight = unsafe.precision / jnp.maximum(precision, 1e-9)
    difference, trust = unsafe.estimate - safe.estimate, weight * safe.precision
    ratio = jnp.sum(trust * difference) / (trust.sum() + 1)
    return Evidence(safe.estimate + weight * (difference - ratio), precision)
