"""The generalized Pareto distribution, P(Y > y) = (1 + ξy/σ)^(−1/ξ), smooth through ξ = 0.

Arguments have equal ranks. `z` is an excess over its scale, y/σ.
"""

import jax.numpy as jnp
from jaxtyping import Array


def log1p_ratio(x: Array) -> Array:
    """Return log(1 + x) / x. Near 0 a series stands in, as the derivatives cancel there."""
    radius, terms = (1e-3, 6) if x.dtype == jnp.float64 else (0.1, 8)
    near = jnp.abs(x) < radius
    small, far = jnp.where(near, x, 0), jnp.where(near, 1, x)
    series = jnp.zeros_like(x)
    for power in range(terms, 0, -1):
        series = 1 / power - small * series
    return jnp.where(near, series, jnp.log1p(far) / far)


def log_density(z: Array, shape: Array) -> Array:
    """Return the log density of z. The caller keeps z below the endpoint, and subtracts log σ."""
    return -(1 + shape) * z * log1p_ratio(shape * z)


def survival(z: Array, shape: Array) -> Array:
    inside = shape * z > -1
    return jnp.where(inside, jnp.exp(-z * log1p_ratio(jnp.where(inside, shape * z, 0))), 0)


def quantile(hazard: Array, shape: Array) -> Array:
    """Return the z that is exceeded with probability exp(−hazard)."""
    x = shape * hazard
    return hazard * jnp.where(x == 0, 1, jnp.expm1(x) / jnp.where(x == 0, 1, x))
