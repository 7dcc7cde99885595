"""Matrix algebra over a tile of tasks, in either of two memory layouts.

`DENSE` keeps tasks first and calls the platform's batched BLAS and LAPACK. `LANES` keeps tasks
last and spells each product out, so that tiny matrices fill vector lanes and GPU warps.
"""

import functools
import math
import operator
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._linalg import lapack

T = TypeVar("T")


class Layout:
    """Tasks first. Arrays are `[..., rows, columns]`, and a number per task is `[...]`."""

    rows, columns = -2, -1
    spell_out: float = 4
    """Up to this depth a fused sum of outer products beats a batched matrix product."""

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
        return jnp.eye(size, dtype=like.dtype).reshape((1,) * (like.ndim - 2) + (size, size))

    def product(self, a: Array, b: Array) -> Array:
        if a.shape[-1] <= self.spell_out:
            return _sum([a[..., k : k + 1] * b[..., k : k + 1, :] for k in range(a.shape[-1])])
        return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)

    def solve(self, matrix: Array, right: Array) -> Array:
        return lapack.solve(matrix, right)

    def positive(self, matrix: Array) -> Array:
        """Whether a symmetric matrix is positive definite."""
        return jnp.isfinite(self.total(lapack.cholesky(matrix)))

    def total(self, x: Array) -> Array:
        if max(x.shape[-2:]) <= self.spell_out:
            return _sum(list(jnp.unstack(_sum(list(jnp.unstack(x, axis=-2))), axis=-1)))
        return x.sum((-2, -1))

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
        if x.shape[self.rows] > self.spell_out:
            return x.sum(self.rows, keepdims=True)
        return _sum([self.part(x, slice(i, i + 1)) for i in range(x.shape[self.rows])])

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

    rows, columns, spell_out = 0, 1, math.inf

    def enter(self, x: Array) -> Array:
        return x.transpose(1, 2, 0)

    def leave(self, x: Array) -> Array:
        return x.transpose(2, 0, 1)

    def each(self, number: Array) -> Array:
        return number[None, None]

    def eye(self, like: Array) -> Array:
        return jnp.eye(like.shape[1], dtype=like.dtype)[:, :, None]

    def product(self, a: Array, b: Array) -> Array:
        return _sum([a[:, k : k + 1] * b[k : k + 1] for k in range(a.shape[1])])

    def solve(self, matrix: Array, right: Array) -> Array:
        """Gauss-Jordan elimination with partial pivoting. Rows are exchanged by selection."""
        n, take = matrix.shape[0], functools.partial(lax.dynamic_slice_in_dim, slice_size=1)
        rows = jnp.arange(n, dtype=matrix.dtype)[:, None, None]

        # The loop carries the next column and its pivot's row. Were they fused into the
        # elimination, XLA would work them out again for every entry, in scalar code.
        def ready(work: Array, k: Array | int) -> tuple[Array, Array, Array]:
            column = take(work, k, axis=1)
            largest, place = jnp.full_like(column[:1], -1), jnp.zeros_like(column[:1])
            for i in range(n):
                size = jnp.where(i >= k, abs(column[i : i + 1]), -1)
                largest, place = jnp.maximum(size, largest), jnp.where(size > largest, i, place)
            return work, column, place

        def clear(k: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            work, column, place = state

            def pivot(x: Array) -> Array:
                return _sum([jnp.where(place == i, x[i : i + 1], 0) for i in range(n)])

            def exchanged(x: Array) -> Array:
                return jnp.where(rows == place, take(x, k, axis=0), x)

            row = pivot(work) / pivot(column)
            cleared = exchanged(work) - exchanged(column) * row
            return ready(jnp.where(rows == k.astype(rows.dtype), row, cleared), k + 1)

        start = ready(self.block([[matrix, right]]), 0)
        return lax.fori_loop(jnp.int32(0), jnp.int32(n), clear, start)[0][:, n:]

    def positive(self, matrix: Array) -> Array:
        def clear(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            work, ok = state
            row = lax.dynamic_slice_in_dim(work, k, 1, 0)
            pivot = lax.dynamic_slice_in_dim(row, k, 1, 1)
            return work - self.t(row) * (row / pivot), ok & (pivot[0, 0] > 0)

        return lax.fori_loop(0, len(matrix), clear, (matrix, jnp.ones(matrix.shape[2], bool)))[1]

    def total(self, x: Array) -> Array:
        return _sum(list(_sum(list(x))))

    def part(self, x: Array, rows: slice = slice(None), columns: slice = slice(None)) -> Array:
        return x[rows, columns]


def _sum(terms: list[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def _task_shape(layout: Layout, x: Array) -> tuple[int, ...]:
    shape = list(x.shape)
    shape[layout.rows] = shape[layout.columns] = 1
    return tuple(shape)


DENSE, LANES = Layout(), _Lanes()
