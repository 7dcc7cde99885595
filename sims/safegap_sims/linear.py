"""Linear plants and the state costs that serve as their tasks (arXiv 2605.06992)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float, PRNGKeyArray


class Plant(NamedTuple):
    """`x⁺ = A x + B u + D w`, with input cost `uᵀRu`."""

    A: Float[Array, "n n"]
    B: Float[Array, "n m"]
    D: Float[Array, "n p"]
    R: Float[Array, "m m"]


def imitation_task(key: PRNGKeyArray, n: int, dtype: DTypeLike = float) -> Float[Array, "n n"]:
    """Draw `Q = MMᵀ` for Gaussian M, scaled to a Frobenius norm uniform in [0.25, 1]."""
    return _gram(key, n, 0.25, 1.0, dtype)


def imitation_plant(key: PRNGKeyArray, n: int) -> Plant:
    """Draw Gaussian A and B of spectral norm 0.5, with `D = I` and R a task plus `0.01 I`."""
    a, b, r = jax.random.split(key, 3)
    R = imitation_task(r, n) + 0.01 * jnp.eye(n)
    return Plant(_gaussian(a, n, 0.5), _gaussian(b, n, 0.5), jnp.eye(n), R)


def _gaussian(key: PRNGKeyArray, n: int, norm: float | Array) -> Array:
    M = jax.random.normal(key, (n, n))
    return M * (norm / jnp.linalg.norm(M, 2))


def _gram(
    key: PRNGKeyArray, n: int, low: float, high: float | Array, dtype: DTypeLike = float
) -> Array:
    matrix, size = jax.random.split(key)
    M = jax.random.normal(matrix, (n, n), dtype)
    Q = jnp.sum(M[:, None, :] * M[None, :, :], axis=-1)  # exactly symmetric on any device
    return Q * (jax.random.uniform(size, (), dtype, low, high) / jnp.linalg.norm(Q))
