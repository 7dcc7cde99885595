"""Generalized Pareto fits by maximum likelihood."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import ArrayLike

from safegap._arguments import as_float, beside, broadcast_shape, is_flag, scores
from safegap.bon import map_pools
from safegap.tails._gpd import log1p_ratio, log_density

_MIN_EXCESSES = 3


class Fit(NamedTuple):
    """Where `ok` is false, every float is NaN."""

    scale: Float[Array, "*batch"]
    shape: Float[Array, "*batch"]
    scale_error: Float[Array, "*batch"]
    """Standard errors, from the observed information. Under ξ = −½ the endpoint is found faster
    than the usual theory allows, and the shape's error tends to |ξ| / √n."""
    shape_error: Float[Array, "*batch"]
    log_likelihood: Float[Array, "*batch"]
    excesses: Int[Array, "*batch"]
    ok: Bool[Array, "*batch"]
    """False with under three excesses, a sample that is NaN or +∞, or no maximum with ξ > −1."""


def fit_gpd(samples: ArrayLike, threshold: ArrayLike, *, valid: ArrayLike | None = None) -> Fit:
    """Fit P(Y > y) = (1 + ξy/σ)^(−1/ξ) to the excesses of the samples strictly above a threshold.

    Samples lie on the last axis, and the leading axes broadcast with `threshold`. So one sample
    and a list of thresholds give the points of a stability plot. `valid` masks padding. The fit is
    differentiable in the samples and the threshold.

    Returns:
        A `Fit`: the maximum-likelihood `scale` σ and `shape` ξ. A shape under 0 gives a tail with
        an end, 0 an exponential one, and above 0 a power law.

    References:
        Coles, "An Introduction to Statistical Modeling of Extreme Values" (2001), chapter 4.

    >>> import jax.numpy as jnp
    >>> from safegap import tails
    >>> u = (jnp.arange(2000) + 0.5) / 2000
    >>> fit = tails.fit_gpd(2 * (u**-0.25 - 1) / 0.25, 0.0)
    >>> f"{fit.scale:.1f} {fit.shape:.2f}"
    '2.0 0.25'
    """
    samples, threshold = scores("samples", samples), as_float(threshold)
    (valid,) = beside("samples", samples, valid=valid)
    broadcast_shape("the batch of samples", samples.shape[:-1], "threshold", threshold.shape)
    return _fit_gpd(samples, threshold.astype(samples.dtype), valid)


@jax.jit
def _fit_gpd(samples: Array, threshold: Array, valid: Array | None) -> Fit:
    return map_pools(_fit, samples, threshold[..., None], valid, elements=4 * samples.shape[-1])


def _fit(samples: Array, threshold: Array, valid: Array | None) -> Fit:
    valid = jnp.ones(samples.shape, bool) if valid is None else valid
    above = (valid == 1) & (samples > threshold)
    sound = jnp.all(is_flag(valid) & ((valid == 0) | (samples < jnp.inf)))
    excesses = above.sum()
    count = jnp.maximum(excesses, 1).astype(samples.dtype)
    y = jnp.where(above, samples - threshold, 0)
    unit = jax.lax.stop_gradient(y.max())
    y = y / jnp.where(unit > 0, unit, 1)

    position, found = _maximise(jax.lax.stop_gradient(y), count)
    # One Newton step polishes the root of the slope, and carries its implicit derivative.
    slope, curvature = jax.value_and_grad(jax.grad(_profile))(position, y, count)
    scale, shape = _given(position - slope / jax.lax.stop_gradient(curvature), y, count)

    def log_likelihood(point: Array) -> Array:
        return log_density(y * jnp.exp(-point[0]), point[1]).sum() - count * point[0]

    point = jnp.stack([jnp.log(scale), shape])
    (a, b), (_, c) = -jax.hessian(log_likelihood)(point)
    errors = jnp.sqrt(jnp.stack([c, a]) / (a * c - b * b))
    scale, maximum = scale * unit, log_likelihood(point) - count * jnp.log(unit)
    ok = sound & found & (excesses >= _MIN_EXCESSES) & (shape > -1) & jnp.isfinite(maximum)
    floats = (scale, shape, scale * errors[0], errors[1], maximum)
    scale, shape, scale_error, shape_error, maximum = (jnp.where(ok, x, jnp.nan) for x in floats)
    return Fit(scale, shape, scale_error, shape_error, maximum, excesses, ok)


def _given(position: Array, y: Array, count: Array) -> tuple[Array, Array]:
    """Return the best σ and ξ with ξ/σ = θ = exp(position) − 1, which is ξ = mean log(1 + θy).

    The largest excess is 1, so every position keeps the endpoint above the data.
    """
    theta = jnp.expm1(position)
    scale = jnp.sum(y * log1p_ratio(theta * y)) / count
    return scale, theta * scale


def _profile(position: Array, y: Array, count: Array) -> Array:
    scale, shape = _given(position, y, count)
    return -jnp.log(scale) - shape


def _maximise(y: Array, count: Array) -> tuple[Array, Array]:
    """Bracket the highest local maximum on a grid, then bisect its slope.

    The global maximum is of no use: the likelihood is unbounded for ξ < −1.
    """
    grid = jnp.sinh(jnp.linspace(-3.4, 4.4, 64, dtype=y.dtype))
    heights, slopes = jax.lax.map(lambda s: jax.value_and_grad(_profile)(s, y, count), grid)
    peaks = (slopes[:-1] > 0) & (slopes[1:] <= 0)
    peak = jnp.argmax(jnp.where(peaks, heights[:-1], -jnp.inf))

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        rising = jax.grad(_profile)(middle, y, count) > 0
        return jnp.where(rising, middle, ends[0]), jnp.where(rising, ends[1], middle)

    low, high = jax.lax.fori_loop(0, 24, halve, (grid[peak], grid[peak + 1]))
    return (low + high) / 2, peaks.any()
