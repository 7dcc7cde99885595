"""Matrix algebra over a tile of tasks, in either of two memory layouts.

`DENSE` keeps tasks first and calls the platform's batched BLAS and LAPACK. `LANES` keeps tasks
last and spells each product out, so that tiny matrices fill vector lanes and GPU warps.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from safegap._linalg import lapack

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_SPELL_OUT = 4  # up to this depth a fused sum of outer products beats a batched matrix product


def traced_once(function: F) -> F:
    """Trace a function of a layout and arrays once for each shape, not at each of its many uses."""
    return cast(F, jax.jit(function, static_argnums=0))


class Layout:
    """Tasks first. Arrays are `[..., rows, columns]`, and a number per task is `[...]`."""

    rows, columns, depth = -2, -1, -2

    def enter(self, x: Array) -> Array:
        return x

    def leave(self, x: Array) -> Array:
        return x

    def each(self, number: Array) -> Array:
        """Make one number per task broadcast against a matrix."""
        return number[..., None, None]

    def eye(self, like: Array) -> Array:
        """The identity with as many columns as `like`."""
        size = like.shape[self.columns]
        return jnp.asarray(np.eye(size, dtype=like.dtype)[(None,) * (like.ndim - 2)])

    def paired(self, a: Array, b: Array) -> tuple[Array, Array]:
        """The factors of each term of `a b`. The sum runs over the axis `depth`."""
        return a[..., None], b[..., None, :, :]

    def product(self, a: Array, b: Array) -> Array:
        if a.shape[-1] <= _SPELL_OUT:
            terms = (a[..., k : k + 1] * b[..., k : k + 1, :] for k in range(a.shape[-1]))
            return functools.reduce(operator.add, terms)
        return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)

    def solve(self, matrix: Array, right: Array) -> Array:
        return lapack.solve(matrix, right)

    def positive(self, matrix: Array) -> Array:
        """Whether a symmetric matrix is positive definite."""
        return jnp.isfinite(self.total(lapack.cholesky(matrix)))

    def whitening(self, matrix: Array) -> Array:
        """An upper triangular U with `Uᵀ matrix U = I`, or NaN if there is none."""
        return lapack.solve_lower(lapack.cholesky(matrix), self.eye(matrix) + 0 * matrix).mT

    def sum(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.sum(axes)

    def total(self, x: Array) -> Array:
        return self.sum(x, (self.rows, self.columns))

    def mm(self, *factors: Array) -> Array:
        return functools.reduce(self.product, factors)

    def t(self, x: Array) -> Array:
        return x.swapaxes(self.rows, self.columns)

    def symmetric(self, x: Array) -> Array:
        return (x + self.t(x)) / 2

    def trace(self, x: Array) -> Array:
        return self.total(x * self.eye(x))

    def size(self, x: Array) -> Array:
        """The entrywise 1-norm, which cannot overflow where a sum of squares would."""
        return self.total(abs(x))

    def inner(self, a: Array, b: Array) -> Array:
        """`tr aᵀb`."""
        return self.total(a * b)

    def normalised(self, x: Array) -> Array:
        return x / self.each(self.size(x) + jnp.finfo(x.dtype).tiny)

    def squared_norm(self, x: Array) -> Array:
        return self.total(x * x)

    def asymmetry(self, x: Array) -> Array:
        return self.size(x - self.t(x)) / 2 / (self.size(x) + jnp.finfo(x.dtype).tiny)

    def semidefinite(self, x: Array) -> Array:
        shift = jnp.finfo(x.dtype).eps ** 0.5 * self.size(x) + jnp.finfo(x.dtype).tiny
        return self.positive(x + self.each(shift) * self.eye(x))

    def where(self, condition: Array, a: Array | float, b: Array | float) -> Array:
        return jnp.where(self.each(condition), a, b)

    def choose(self, condition: Array, new: T, old: T) -> T:
        """`where`, for pytrees of matrices and of numbers per task."""

        def leaf(a: Array, b: Array) -> Array:
            return jnp.where(condition if a.ndim == condition.ndim else self.each(condition), a, b)

        return jax.tree.map(leaf, new, old)

    def zeros(self, like: Array, rows: int, columns: int) -> Array:
        """A matrix of zeros for each of the tasks of `like`."""
        shape = list(like.shape)
        shape[self.rows], shape[self.columns] = rows, columns
        return jnp.zeros_like(like, shape=shape)

    def shape(self, x: Array) -> tuple[int, int]:
        return x.shape[self.rows], x.shape[self.columns]

    def column_sums(self, x: Array) -> Array:
        """As a row."""
        return jnp.expand_dims(self.sum(x, (self.rows,)), self.rows)

    def diagonal(self, x: Array) -> Array:
        """As a row."""
        return self.column_sums(jnp.where(self.eye(x) > 0, x, 0))

    def block(self, blocks: list[list[Array]]) -> Array:
        """Join matrices, of which some may be shared by all tasks."""
        tasks = [_task_shape(self, x) for row in blocks for x in row]
        full = jnp.broadcast_shapes(*tasks)

        def spread(x: Array) -> Array:
            return jnp.broadcast_to(x, jnp.broadcast_shapes(x.shape, full))

        rows = [jnp.concatenate([spread(x) for x in row], self.columns) for row in blocks]
        return jnp.concatenate(rows, self.rows)

    def part(self, x: Array, rows: slice = slice(None), columns: slice = slice(None)) -> Array:
        return x[..., rows, columns]


class _Lanes(Layout):
    """Tasks last. Arrays are `[rows, columns, tasks]`."""

    rows, columns, depth = 0, 1, 1

    def enter(self, x: Array) -> Array:
        return x.transpose(1, 2, 0)

    def leave(self, x: Array) -> Array:
        return x.transpose(2, 0, 1)

    def each(self, number: Array) -> Array:
        return number[None, None]

    def eye(self, like: Array) -> Array:
        return jnp.asarray(np.eye(like.shape[1], dtype=like.dtype)[:, :, None])

    def paired(self, a: Array, b: Array) -> tuple[Array, Array]:
        return a[:, :, None], b[None]

    @traced_once
    def product(self, a: Array, b: Array) -> Array:
        return self.sum(jnp.multiply(*self.paired(a, b)), (self.depth,))

    @traced_once
    def solve(self, matrix: Array, right: Array) -> Array:
        """Gauss-Jordan elimination with partial pivoting. Rows are exchanged by selection."""
        n, take = matrix.shape[0], functools.partial(lax.dynamic_slice_in_dim, slice_size=1)
        rows = np.arange(n, dtype=np.uint32)[:, None, None]

        def clear(k: Array, work: Array) -> Array:
            column = take(work, k, axis=1)
            place = lax.argmax(jnp.where(rows >= k, abs(column), -1), 0, np.uint32)[None]
            row = self.column_sums(jnp.where(rows == place, work, 0))
            row = row / take(row, k, axis=1)

            def exchanged(x: Array) -> Array:
                return jnp.where(rows == place, take(x, k, axis=0), x)

            return jnp.where(rows == k, row, exchanged(work) - exchanged(column) * row)

        work = self.block([[matrix, right]])
        return lax.fori_loop(np.uint32(0), np.uint32(n), clear, work)[:, n:]

    @traced_once
    def positive(self, matrix: Array) -> Array:
        def clear(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            work, ok = state
            row = lax.dynamic_slice_in_dim(work, k, 1, 0)
            pivot = lax.dynamic_slice_in_dim(row, k, 1, 1)
            return work - self.t(row) * (row / pivot), ok & (pivot[0, 0] > 0)

        start = matrix, jnp.ones(matrix.shape[2], bool)
        return lax.fori_loop(np.uint32(0), np.uint32(len(matrix)), clear, start)[1]

    @traced_once
    def whitening(self, matrix: Array) -> Array:
        """Cholesky's column operations, applied to the identity too."""
        n, take = len(matrix), functools.partial(lax.dynamic_slice_in_dim, slice_size=1)
        columns = np.arange(n, dtype=np.uint32)[None, :, None]

        def clear(k: Array, work: Array) -> Array:
            column, row = take(work, k, axis=1), take(work, k, axis=0)
            pivot = take(row, k, axis=1)
            factor = jnp.where(columns == k, lax.rsqrt(pivot), -row / pivot)
            return jnp.where(columns < k, work, jnp.where(columns == k, 0, work) + column * factor)

        work = self.block([[matrix], [self.eye(matrix)]])
        return lax.fori_loop(np.uint32(0), np.uint32(n), clear, work)[n:]

    def part(self, x: Array, rows: slice = slice(None), columns: slice = slice(None)) -> Array:
        return x[rows, columns]


class _CpuLanes(_Lanes):
    def sum(self, x: Array, axes: tuple[int, ...]) -> Array:
        """XLA gives a plain sum to a library that is several times slower on such short axes.

        Rounding each term to its own type changes nothing, and keeps the sum in compiled code.
        """
        info = jnp.finfo(x.dtype)

        def add(total: Array, term: Array) -> Array:
            return total + lax.reduce_precision(term, info.nexp, info.nmant)

        return lax.reduce(x, np.zeros((), x.dtype), add, axes)


def _task_shape(layout: Layout, x: Array) -> tuple[int, ...]:
    shape = list(x.shape)
    shape[layout.rows] = shape[layout.columns] = 1
    return tuple(shape)


DENSE, LANES, CPU_LANES = Layout(), _Lanes(), _CpuLanes()
