"""Linear plants and the state costs that serve as their tasks (arXiv 2605.06992)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float, PRNGKeyArray

from safegap._control.layout import DENSE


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


def general_plant(key: PRNGKeyArray, n: int, norm_a: Array, norm_b: Array, min_r: Array) -> Plant:
    """Draw Gaussian A, B and D with spectral norms `norm_a`, `norm_b` and 1."""
    a, b, d, r = jax.random.split(key, 4)
    A, B, D = _gaussian(a, n, norm_a), _gaussian(b, n, norm_b), _gaussian(d, n, 1.0)
    return Plant(A, B, D, _input_cost(r, n, min_r)[0])


def commuting_plant(
    key: PRNGKeyArray, n: int, norm_a: Array, norm_b: Array, min_r: Array, alpha: float
) -> Plant:
    """Draw A, B and D that are diagonal in R's eigenbasis, and aligned to `alpha` in its first."""
    a, b, d, r = jax.random.split(key, 4)
    R, basis = _input_cost(r, n, min_r)

    def matrix(key: PRNGKeyArray, norm: Array | float, floor: Array | float) -> Array:
        entries, first, place, signs = jax.random.split(key, 4)
        sign = jax.random.rademacher(signs, (2,), float)
        values = jax.random.uniform(entries, (n,), float, -norm, norm)
        values = values.at[0].set(sign[0] * jax.random.uniform(first, (), float, floor, norm))
        values = values.at[jax.random.randint(place, (), 1, n)].set(sign[1] * norm)
        return _from_spectrum(values, basis)

    A = matrix(a, norm_a, jnp.maximum(0, (norm_a + alpha - 1) / alpha))
    return Plant(A, matrix(b, norm_b, alpha * norm_b), matrix(d, 1.0, 0.0), R)


def lipschitz_tasks(key: PRNGKeyArray, n: int, size: int, norm_a: Array) -> Float[Array, "_ n n"]:
    """Draw three groups of `size` tasks, in turn, so that any leading part has all three alike.

    The first has unit norm and all eigenvalues but one at 0.1. The others are `MᵀM`, scaled to a
    norm uniform in [0, 1] and in [0, `norm_a`].
    """
    directions, grams = jax.random.split(key)
    # Only the one distinct eigenvector of a random orthogonal basis matters.
    v = jax.random.normal(directions, (size, n, 1))
    peak = max(1 - 0.01 * (n - 1), 0) ** 0.5 - 0.1
    spiked = 0.1 * jnp.eye(n)[None] + peak * v * v.mT / (v * v).sum(1, keepdims=True)
    draw = jax.vmap(jax.vmap(lambda key: _gram(key, n, 0.0, 1.0)))
    large, small = draw(jax.random.split(grams, (2, size)))
    return jnp.stack([spiked, large, small * norm_a], axis=1).reshape(3 * size, n, n)


def nearest_task(Q: Array, low: Array | float, high: Array | float) -> Array:
    """Move Q among the positive semidefinite matrices whose Frobenius norm is in [low, high]."""
    values, vectors = jnp.linalg.eigh(Q)
    values = jnp.maximum(values, 0)
    size = jnp.linalg.norm(values)
    return _from_spectrum(values * (jnp.clip(size, low, high) / size), vectors)


def _input_cost(key: PRNGKeyArray, n: int, least: Array) -> tuple[Array, Array]:
    """Return `MᵀM` scaled to a given least eigenvalue, and its eigenvectors in rising order."""
    R = _gram(key, n, 1.0, 1.0)
    values, vectors = jnp.linalg.eigh(R)
    return R * (least / values[0]), vectors


def _from_spectrum(values: Array, vectors: Array) -> Array:
    return DENSE.symmetric(DENSE.mm(vectors * values[None], vectors.T))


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
