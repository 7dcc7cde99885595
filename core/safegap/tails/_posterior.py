"""The posterior of one generalized Pareto tail, partially pooled across prompts."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from safegap._arguments import beside, broadcast_shape, is_flag, scores
from safegap.tails import _nuts, _pooling
from safegap.tails._nuts import Diagnostics
from safegap.tails._pooling import Excesses, Pooled, Prior

MIN_EXCESSES = 10
SCALE_PRIOR = Prior(mean_sd=2.0, median_spread=0.3)


@dataclasses.dataclass(frozen=True)
class Posterior:
    """Draws lie on the first axis. Unless `ok`, they are NaN and `reason` says why."""

    scale: Float[np.ndarray, "draws *prompts"]
    shape: Float[np.ndarray, " draws"]
    reason: str
    diagnostics: Diagnostics | None

    @property
    def ok(self) -> bool:
        return not self.reason


def sample_gpd(
    samples: ArrayLike,
    threshold: ArrayLike,
    *,
    valid: ArrayLike | None = None,
    seed: int = 0,
    chains: int = 4,
    warmup: int = 250,
    draws: int = 500,
) -> Posterior:
    """Sample the posterior of `fit_gpd`'s model with NUTS, in float64. It cannot be jitted.

    Leading axes hold prompts. They share ξ ~ Normal(0, 0.5), and their log scales are normal about
    a common mean, with a spread that is learned too. `warmup` and `draws` count for each chain.

    Returns:
        A `Posterior`, with draws of `scale` and `shape`.

    References:
        Coles, "An Introduction to Statistical Modeling of Extreme Values" (2001), chapter 4.
        Hoffman and Gelman, "The No-U-Turn Sampler", Journal of Machine Learning Research 15 (2014).

    >>> from safegap import tails
    >>> tails.sample_gpd([1.0, 2.0, 3.0], 0.0).reason
    'only 3 samples exceed the threshold, and a fit needs 10'
    """
    _nuts.check_effort(chains, warmup, draws)
    with jax.enable_x64(True):
        samples, threshold = scores("samples", samples), np.asarray(threshold, float)
        (valid,) = beside("samples", samples, valid=valid)
        broadcast_shape("the batch of samples", samples.shape[:-1], "threshold", threshold.shape)
        excess = np.asarray(samples, float) - threshold[..., None]
        excess, present = np.broadcast_arrays(excess, True if valid is None else valid)
        if not np.all(is_flag(present) & ((present == 0) | (excess < np.inf))):
            raise ValueError("samples and threshold must be finite where valid, and valid 0 or 1")
        prompts = excess.shape[:-1]
        excess = np.where(present, np.maximum(excess, 0), 0).reshape(-1, excess.shape[-1])
        count, diagnostics = np.count_nonzero(excess), None
        reason = f"only {count} samples exceed the threshold, and a fit needs {MIN_EXCESSES}"
        if count >= MIN_EXCESSES:
            # A width that is a power of two lets similar data share one compilation.
            width = 1 << int(np.count_nonzero(excess, axis=1).max() - 1).bit_length()
            excess = jnp.asarray(np.sort(excess, axis=1)[:, -width:])
            unit = _pooling.typical_excess(excess)
            (scale, shape), diagnostics = _nuts.sample(
                _model,
                (excess / unit, Excesses.of(excess / unit)),
                (3, (len(excess),)),
                seed=seed,
                chains=chains,
                warmup=warmup,
                draws=draws,
            )
            if not diagnostics.fault:
                scales = float(unit) * np.exp(scale.values).reshape(-1, *prompts)
                return Posterior(scales, shape, "", diagnostics)
            reason = f"the fit did not converge ({diagnostics.fault}); raise warmup and draws"
    nothing = np.full(chains * draws, np.nan)
    return Posterior(np.full((chains * draws, *prompts), np.nan), nothing, reason, diagnostics)


def _model(
    shared: Array, local: Array, data: tuple[Array, Excesses]
) -> tuple[Array, tuple[Pooled, Array]]:
    excess, summary = data
    shape, log_shape_prior = _pooling.shape_from(shared[0], summary)
    scale, log_prior = _pooling.pool(
        shared[1:], local, SCALE_PRIOR, summary.evidence(shape), floor=summary.floor(shape)
    )
    log_likelihood = _pooling.log_likelihood(excess, jnp.exp(-scale.values)[:, None], shape)
    log_likelihood -= jnp.sum(summary.number * scale.values)
    return log_shape_prior + log_prior + log_likelihood, (scale, shape)
