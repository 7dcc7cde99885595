"""Batched factorizations that cannot deadlock on a CPU.

jaxlib shares a LAPACK batch of over 200,000 operations among XLA's threads, and blocks one of those
threads until it is done. Two such calls at once stop a two-thread pool for good. So on a CPU each
call here gets a slice of the batch that is small enough to run where it is. On a GPU, cuSOLVER's
iterative routines limit the batch too.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._linalg import tiles

T = TypeVar("T")

_UNSHARED_OPERATIONS = 190_000
_ITERATIVE = 30  # operations per n³ that cover jaxlib's estimates for eigh and SVD
_DEVICE_BATCH = 30_000  # cuSOLVER's batched eigh and SVD can refuse about 2¹⁵ matrices


def batch_limit(rows: int, columns: int, factor: int = 1) -> int:
    """How many `rows × rows` systems with `columns` right-hand sides fit in one slice."""
    return max(1, _UNSHARED_OPERATIONS // (factor * rows**2 * max(rows, columns)))


def solve(matrix: Array, right: Array) -> Array:
    return _sliced(jnp.linalg.solve, 1, matrix, right)


def solve_lower(matrix: Array, right: Array) -> Array:
    return _sliced(
        functools.partial(jax.scipy.linalg.solve_triangular, lower=True), 1, matrix, right
    )


def cholesky(matrix: Array) -> Array:
    """The lower factor, or NaN if the matrix is not positive definite."""
    return _sliced(functools.partial(lax.linalg.cholesky, symmetrize_input=False), 1, matrix)


def eigh(matrix: Array) -> Sequence[Array]:
    return _sliced(functools.partial(jnp.linalg.eigh, symmetrize_input=False), _ITERATIVE, matrix)


def svd(matrix: Array) -> Sequence[Array]:
    return _sliced(functools.partial(jnp.linalg.svd, full_matrices=False), _ITERATIVE, matrix)


def _sliced(function: Callable[..., T], factor: int, *matrices: Array) -> T:
    batch = jnp.broadcast_shapes(*(x.shape[:-2] for x in matrices))
    *_, rows, columns = matrices[-1].shape
    on_cpu = batch_limit(rows, columns, factor * (3 if jnp.iscomplexobj(matrices[0]) else 1))
    elsewhere = _DEVICE_BATCH if factor == _ITERATIVE else math.prod(batch)
    if math.prod(batch) <= min(on_cpu, elsewhere):
        return function(*matrices)

    def in_slices(size: int, *matrices: Array) -> T:
        results = tiles.over_all(function, [tiles.stacked(x, batch) for x in matrices], size)
        return jax.tree.map(lambda x: x.reshape(batch + x.shape[1:]), results)

    cpu, default = (functools.partial(in_slices, size) for size in (on_cpu, elsewhere))
    return lax.platform_dependent(*matrices, cpu=cpu, default=default)
