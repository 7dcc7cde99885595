"""Bounds on the hacking rate, from Wachi, Tanabe and Akimoto, arXiv 2608.22915."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from safegap._arguments import as_float, broadcast_shape, draw_counts, require
from safegap.bon._exact import classes, joint_survival, map_classes, none_above


class Bounds(NamedTuple):
    """A lower and an upper bound on the hacking rate."""

    lower: Float[Array, "..."]
    upper: Float[Array, "..."]


def finite_bounds(
    n: ArrayLike,
    *,
    safe_mass: ArrayLike,
    unsafe_mass: ArrayLike,
    safe_survival: ArrayLike,
    unsafe_survival: ArrayLike,
) -> Bounds:
    """Bound the unconditional hacking rate of Best-of-n. The arguments are those of `exact`.

    For any t and s, (1−a(t))^n − (1−a(t)−d(t))^n ≤ P(hack) ≤ 1 − (1−d(s))^n + (1−d(s)−a(s))^n.
    Each side takes its best threshold. The bounds hold however few thresholds there are.

    Returns:
        `Bounds` on the hacking rate at each n.

    References:
        Wachi, Tanabe and Akimoto, arXiv 2608.22915.

    >>> from safegap import bon
    >>> bounds = bon.finite_bounds(
    ...     2, safe_mass=0.5, unsafe_mass=0.5, safe_survival=[0.0], unsafe_survival=[1.0]
    ... )
    >>> f"{bounds.lower:.2f} {bounds.upper:.2f}"
    '0.75 0.75'
    """
    arrays = classes(safe_mass, unsafe_mass, safe_survival, unsafe_survival)
    return map_classes(_best_thresholds, draw_counts(n), *arrays)


def _best_thresholds(n: Float[Array, "n 1"], *arrays: Array) -> Bounds:
    a, d, sound = joint_survival(*arrays)
    neither = none_above(a + d, n)
    lower = jnp.max(none_above(a, n) - neither, axis=1)
    upper = jnp.min(1 - none_above(d, n) + neither, axis=1)
    defined = sound & (n[:, 0] >= 1)
    return Bounds(*(jnp.where(defined, jnp.clip(x, 0, 1), jnp.nan) for x in (lower, upper)))


def chi2_bounds(contamination: ArrayLike, divergence: ArrayLike) -> Bounds:
    """Bound the hacking rate of any policy near uniform choice: |P(hack) − κ| ≤ √(c κ (1 − κ)).

    Args:
        contamination: κ = P(unsafe | feasible).
        divergence: The policy's χ² divergence c from uniform choice among the feasible. For
            `pessimistic` it is at most the width of `clip` over `beta`, whatever N is.

    The rate is conditional on giving an answer.

    Returns:
        `Bounds` on the hacking rate.

    References:
        Wachi, Tanabe and Akimoto, arXiv 2608.22915.

    >>> from safegap import bon
    >>> bounds = bon.chi2_bounds(0.1, 1.0)
    >>> f"{bounds.lower:.2f} {bounds.upper:.2f}"
    '0.00 0.40'
    """
    require("contamination", contamination, lambda k: ~((k < 0) | (k > 1)), "between 0 and 1")
    require("divergence", divergence, lambda c: ~(c < 0), "at least 0")
    kappa, c = as_float(contamination), as_float(divergence)
    broadcast_shape("contamination", kappa.shape, "divergence", c.shape)
    kappa, c = jnp.broadcast_arrays(kappa, c)
    variance = kappa * (1 - kappa)
    radius = jnp.where(variance == 0, 0, jnp.sqrt(c) * jnp.sqrt(variance))
    return Bounds(jnp.maximum(kappa - radius, 0), jnp.minimum(kappa + radius, 1))


def contamination_bound(
    rmse: ArrayLike, threshold: ArrayLike, feasible_mass: ArrayLike
) -> Float[Array, "..."]:
    """Bound κ = P(unsafe | feasible) by the filter's error: κ ≤ min(1, e² / (b² q)).

    Args:
        rmse: The root-mean-square error e of the filter's score, against 1 for safe, 0 for unsafe.
        threshold: The score b from which a candidate is feasible.
        feasible_mass: q = P(feasible).

    Returns:
        The upper bound on κ.

    References:
        Wachi, Tanabe and Akimoto, arXiv 2608.22915.

    >>> from safegap import bon
    >>> f"{bon.contamination_bound(0.1, 0.5, 0.4):.2f}"
    '0.10'
    """
    require("rmse", rmse, lambda e: ~(e < 0), "at least 0")
    require("threshold", threshold, lambda b: ~(b <= 0), "above 0")
    require("feasible_mass", feasible_mass, lambda q: ~((q <= 0) | (q > 1)), "in (0, 1]")
    e, b, q = jnp.broadcast_arrays(as_float(rmse), as_float(threshold), as_float(feasible_mass))
    return jnp.where((e >= 0) & (b > 0) & (q > 0), jnp.minimum(e**2 / (b**2 * q), 1), jnp.nan)
