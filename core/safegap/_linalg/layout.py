"""Matrix algebra over a tile of tasks, in either of two memory layouts.

`DENSE` keeps tasks first and calls the platform's batched BLAS and LAPACK. `LANES` keeps tasks
last and spells each product out, so that tiny matrices fill vector lanes and GPU warps.
"""

import functools
import operator

import jax.numpy as jnp
from jax import Array, lax

from safegap._linalg import lapack


class Layout:
    """Tasks first. Arrays are `[..., rows, columns]`, and a number per task is `[...]`."""

    rows, columns = -2, -1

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
        if a.shape[-1] <= _SPELL_OUT:
            return _sum([a[..., k : k + 1] * b[..., k : k + 1, :] for k in range(a.shape[-1])])
        return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)

    def solve(self, matrix: Array, right: Array) -> Array:
        return lapack.solve(matrix, right)

    def positive(self, matrix: Array) -> Array:
        """Whether a symmetric matrix is positive definite."""
        return jnp.isfinite(self.total(lapack.cholesky(matrix)))

    def total(self, x: Array) -> Array:
        if max(x.shape[-2:]) <= _SPELL_OUT:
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

    def squared_norm(self, x: Array) -> Array:
        return self.total(x * x)

    def asymmetry(self, x: Array) -> Array:
        return self.size(x - self.t(x)) / 2 / (self.size(x) + jnp.finfo(x.dtype).tiny)

    def semidefinite(self, x: Array) -> Array:
        shift = jnp.finfo(x.dtype).eps ** 0.5 * self.size(x) + jnp.finfo(x.dtype).tiny
        return self.positive(x + self.each(shift) * self.eye(x))

    def where(self, condition: Array, a: Array | float, b: Array | float) -> Array:
        return jnp.where(self.each(condition), a, b)

    def block(self, blocks: list[list[Array]]) -> Array:
        """Join matrices, of which some may be shared by all tasks."""
        tasks = [_task_shape(self, x) for row in blocks for x in row]
        full = jnp.zeros(jnp.broadcast_shapes(*tasks), blocks[0][0].dtype)
        rows = [jnp.concatenate([x + full for x in row], self.columns) for row in blocks]
        return jnp.concatenate(rows, self.rows)

    def part(self, x: Array, rows: slice = slice(None), columns: slice = slice(None)) -> Array:
        return x[..., rows, columns]


class _Lanes(Layout):
    """Tasks last. Arrays are `[rows, columns, tasks]`."""

    rows, columns = 0, 1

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
        """Gauss-Jordan elimination. A weak pivot row gains the stronger rows below it.

        With their signs matched that bounds the multipliers as an exchange would, and needs
        neither a search nor a permutation.
        """
        n, take = matrix.shape[0], functools.partial(lax.dynamic_slice_in_dim, slice_size=1, axis=1)
        eye, below = self.eye(matrix), jnp.tri(n, k=-1, dtype=matrix.dtype)[:, :, None]

        # The loop carries the next column and its signs. Were they fused into the elimination,
        # XLA would work them out again for every entry, in scalar code.
        def ready(work: Array, k: Array | int) -> tuple[Array, Array, Array]:
            column = take(work, k)
            stronger = (abs(column) > 2 * abs(take(column, k, axis=0))).astype(work.dtype)
            return work, column, jnp.copysign(take(eye, k) + take(below, k) * stronger, column)

        def clear(k: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            (work, column, signs), here = state, take(eye, k)
            row = self.product(self.t(signs), work) / self.product(self.t(signs), column)
            return ready((work - column * row) * (1 - here) + here * row, k + 1)

        return lax.fori_loop(0, n, clear, ready(self.block([[matrix, right]]), 0))[0][:, n:]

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


# Up to this depth a fused sum of outer products beats a batched matrix product.
_SPELL_OUT = 4


def _sum(terms: list[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def _task_shape(layout: Layout, x: Array) -> tuple[int, ...]:
    shape = list(x.shape)
    shape[layout.rows] = shape[layout.columns] = 1
    return tuple(shape)


DENSE, LANES = Layout(), _Lanes()
