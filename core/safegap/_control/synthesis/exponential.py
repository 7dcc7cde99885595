"""The matrix exponential, less the identity, and its derivatives.

Scaling and squaring on `E = eᴹ − I`, which doubles as `2E + E²`. That keeps the digits of a slow
mode however often a fast one makes it square, so no linear system and no balancing is needed.
Higham, Functions of Matrices (2008), chapter 10.
"""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._control.synthesis.batch import Formula
from safegap._control.transforms.primitive import Output, Tangent
from safegap._linalg import DENSE, Layout

_HALVINGS = 3  # the series starts from a norm of at most 2⁻³,
_TERMS = {4: 6, 8: 10}  # where this many terms reach the rounding of a float of so many bytes


def expm1(M: Array) -> Array:
    return _Exponential()(M)[0]


def _by_squaring(la: Layout, M: Array) -> Array:
    size = lax.stop_gradient(la.size(M))
    squarings = jnp.where(size < jnp.inf, jnp.maximum(jnp.frexp(size)[1] + _HALVINGS, 0), 0)
    M, terms = M * la.each(jnp.ldexp(jnp.ones_like(size), -squarings)), _TERMS[M.dtype.itemsize]

    def horner(k: Array, E: Array) -> Array:
        return (M + la.mm(M, E)) / (terms - k).astype(M.dtype)

    def square(k: Array, E: Array) -> Array:
        return la.where(k < squarings, 2 * E + la.mm(E, E), E)

    E = lax.fori_loop(jnp.int32(1), jnp.int32(terms), horner, M / terms)
    return lax.fori_loop(jnp.int32(0), squarings.max(), square, E)


@dataclasses.dataclass(frozen=True)
class _Exponential(Formula):
    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [(shapes[0], None)]

    def tile(self, la: Layout, *matrices: Array) -> Sequence[Array]:
        return [_by_squaring(la, *matrices)]

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        return _Frechet()(stacks[0], *(dot for dot in dots if dot is not None))


@dataclasses.dataclass(frozen=True)
class _Frechet(_Exponential):
    """The derivative at M along N. It is also the upper right block of `exp [M, N; 0, M]`."""

    def tile(self, la: Layout, *matrices: Array) -> Sequence[Array]:
        M, N = jnp.broadcast_arrays(*matrices)
        return [jax.jvp(lambda M: _by_squaring(la, M), (M,), (N,))[1]]

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        n, zero = stacks[0].shape[-1], jnp.zeros_like(stacks[0])
        moved = (zero if dot is None else dot for dot in dots)
        blocks = (DENSE.block([[M, N], [zero, M]]) for M, N in (stacks, moved))
        return [self(*blocks)[0][:, :n, n:]]

    def cotangents(self, stacks: Sequence[Tangent], bars: Sequence[Array]) -> Sequence[Array]:
        assert stacks[0] is not None
        return self(stacks[0].mT, *bars)
