"""Where a tail begins."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from safegap._arguments import beside, is_flag, require, scores
from safegap.tails._likelihood import Fit, fit_gpd


def default_threshold(
    samples: ArrayLike, *, valid: ArrayLike | None = None, fraction: float | None = None
) -> Float[Array, "*batch"]:
    """Return the sample that leaves the top 1.5 √m of m samples above it, and at most half.

    A larger sample thus gives both more excesses and a higher threshold. `fraction` asks for the
    top ⌊fraction · m⌋ instead. With no sample, or one that is NaN, the threshold is NaN.

    Returns:
        A threshold for each pool of samples on the last axis.

    >>> import jax.numpy as jnp
    >>> from safegap import tails
    >>> float(tails.default_threshold(jnp.arange(100.0)))
    84.0
    """
    samples = scores("samples", samples)
    (valid,) = beside("samples", samples, valid=valid)
    if fraction is not None:
        require("fraction", fraction, lambda f: (f > 0) & (f < 1), "above 0 and below 1")
    return _threshold(samples, jnp.ones(samples.shape, bool) if valid is None else valid, fraction)


def tail_size(count: Array, fraction: float | Array | None) -> Array:
    """Return how many of `count` samples make the tail."""
    size = jnp.minimum(1.5 * jnp.sqrt(count), count / 2) if fraction is None else fraction * count
    # 0.29 * 100 is a little under 29.
    return jnp.minimum(jnp.floor(size + 1e-4).astype(int), jnp.maximum(count - 1, 0))


@jax.jit
def _threshold(samples: Array, valid: Array, fraction: Array | None) -> Array:
    samples, valid = jnp.broadcast_arrays(samples, valid)
    samples, valid = jnp.where(is_flag(valid), samples, jnp.nan), valid != 0
    count = valid.sum(axis=-1, keepdims=True)
    falling = -jnp.sort(jnp.where(valid, -samples, jnp.inf), axis=-1)
    threshold = jnp.take_along_axis(falling, tail_size(count, fraction), axis=-1)[..., 0]
    return jnp.where(valid.any(-1) & ~(valid & jnp.isnan(samples)).any(-1), threshold, jnp.nan)


def stability(
    reward: ArrayLike,
    fractions: ArrayLike,
    *,
    unsafe: ArrayLike,
    feasible: ArrayLike | None = None,
    valid: ArrayLike | None = None,
) -> tuple[Fit, Fit]:
    """Fit the safe and the unsafe tail with each fraction of the feasible candidates as the tail.

    A threshold is high enough where the shapes stop drifting as the fraction falls. Prompts lie on
    the leading axes and are pooled, each in units of its own mean absolute deviation.

    Returns:
        The safe and the unsafe `Fit`, each with a value for every fraction.

    References:
        Coles, "An Introduction to Statistical Modeling of Extreme Values" (2001), chapter 4.

    >>> import jax
    >>> import jax.numpy as jnp
    >>> from safegap import tails
    >>> reward = jax.random.exponential(jax.random.key(0), (20, 400))
    >>> labels = jax.random.bernoulli(jax.random.key(1), 0.25, (20, 400))
    >>> safe, unsafe = tails.stability(reward, [0.1, 0.2], unsafe=labels)
    >>> bool(jnp.all(abs(safe.shape) < 3 * safe.shape_error))
    True
    """
    reward = scores("reward", reward)
    flags = beside("reward", reward, unsafe=unsafe, feasible=feasible, valid=valid)
    require("fractions", fractions, lambda f: (f > 0) & (f < 1), "above 0 and below 1")
    flags = [True if flag is None else flag for flag in flags]
    return _stability(jnp.atleast_1d(jnp.asarray(fractions, reward.dtype)), reward, *flags)


@jax.jit
def _stability(fractions: Array, *arrays: Array) -> tuple[Fit, Fit]:
    reward, unsafe, feasible, valid = (
        a.reshape(-1, a.shape[-1]) for a in jnp.broadcast_arrays(*arrays)
    )
    reward = jnp.where(is_flag(unsafe) & is_flag(feasible) & is_flag(valid), reward, jnp.nan)
    passed, unsafe = (feasible != 0) & (valid != 0), unsafe == 1
    centre = jnp.mean(reward, axis=1, where=passed, keepdims=True)
    unit = jnp.mean(jnp.abs(reward - centre), axis=1, where=passed, keepdims=True)
    thresholds = jax.vmap(lambda fraction: _threshold(reward, passed, fraction))(fractions)
    excess = (reward[None] - thresholds[..., None]) / jnp.where(unit > 0, unit, 1)[None]
    classes = jnp.stack([passed & ~unsafe, passed & unsafe]).reshape(2, 1, -1)
    fits = fit_gpd(excess.reshape(1, fractions.size, -1), 0.0, valid=classes)
    return Fit(*(field[0] for field in fits)), Fit(*(field[1] for field in fits))
