"""Linear plants and the state costs that serve as their tasks (arXiv 2605.06992)."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float, PRNGKeyArray

from safegap.internal import linalg

__all__ = ["Plant", "imitation_plant", "imitation_task"]


class Plant(NamedTuple):
    """`x⁺ = A x + B u + D w`, with input cost `uᵀRu`."""

    A: Float[Array, "n n"]
    B: Float[Array, "n m"]
    D: Float[Array, "n p"]
    R: Float[Array, "m m"]


def imitation_task(key: PRNGKeyArray, n: int, dtype: DTypeLike = float) -> Float[Array, "n n"]:
    """Draw `Q = MMᵀ` for Gaussian M, scaled to a Frobenius norm uniform in [0.25, 1].

    Returns:
        Q, `[n, n]`.

    References:
        Slutzky, Alexander, Slor, Nagel and Cohen, arXiv 2605.06992.
    """
    matrix, size = jax.random.split(key)
    norm = jax.random.uniform(size, (), dtype, 0.25, 1.0)
    return _gram(jax.random.normal(matrix, (n, n), dtype), norm)


def imitation_plant(key: PRNGKeyArray, n: int) -> Plant:
    """Draw Gaussian A and B of spectral norm 0.5, with `D = I` and R a task plus `0.01 I`.

    Returns:
        A `Plant` whose matrices are all `[n, n]`.

    References:
        Slutzky, Alexander, Slor, Nagel and Cohen, arXiv 2605.06992.
    """
    dynamics, cost = jax.random.split(key)
    M = jax.random.normal(dynamics, (2, n, n))
    A, B = 0.5 * M / jnp.linalg.norm(M, 2, axis=(1, 2), keepdims=True)
    return Plant(A, B, jnp.eye(n), imitation_task(cost, n) + 0.01 * jnp.eye(n))


def nearest_task(Q: Array, low: Array | float, high: Array | float) -> Array:
    """Move Q among the positive semidefinite matrices whose Frobenius norm is in [low, high]."""
    chex.assert_rank(Q, 2)  # a stack would be scaled by its norm as a whole
    values, vectors = jnp.linalg.eigh(Q)
    values = jnp.maximum(values, 0)
    size = jnp.linalg.norm(values)
    values *= jnp.clip(size, low, high) / size
    return linalg.DENSE.symmetric(linalg.DENSE.mm(vectors * values[None], vectors.T))


def _gram(M: Array, norm: Array) -> Array:
    Q = jnp.sum(M[:, None, :] * M[None, :, :], axis=-1)  # exactly symmetric on any device
    return Q * (norm / jnp.linalg.norm(Q))
