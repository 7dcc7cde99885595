"""Sums and products at about one and a half times the working precision.

Refinement is only as good as its residual. Here each factor is split in two (Dekker, 1971), so that
the leading products are exact, and their sum keeps its rounding errors (Knuth's two-sum). The
error is entrywise, so no scaling matters, and fused multiply-adds do no harm.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._linalg.layout import Layout


class Pair(NamedTuple):
    """The unevaluated sum `high + low`."""

    high: Array
    low: Array

    @property
    def rounded(self) -> Array:
        return self.high + self.low

    def map(self, exact: Callable[[Array], Array]) -> "Pair":
        """Apply a linear map that rounds nothing, such as a slice or a power of two."""
        return Pair(exact(self.high), exact(self.low))


def pair(x: Pair | Array) -> Pair:
    return x if isinstance(x, Pair) else Pair(x, jnp.zeros_like(x))


def unit(like: Array) -> float:
    """The rounding unit of `product`, relative to the product of the factors' magnitudes."""
    return float(jnp.finfo(like.dtype).eps) * 2.0 ** (2 - _head_bits(like))


def power_of_two(x: Array) -> Array:
    """The largest power of two that is at most x, or 0 for 0."""
    return _truncated(x, 1)


def add(*terms: Pair | Array) -> Pair:
    total = pair(terms[0])
    for term in map(pair, terms[1:]):
        # The barrier stops the compiler from folding a constant through the two-sum.
        high, error = _two_sum(*lax.optimization_barrier((total.high, term.high)))
        total = Pair(high, error + (total.low + term.low))
    return total


def block(la: Layout, blocks: list[list[Pair | Array]]) -> Pair:
    return Pair(*(la.block([[pair(x)[part] for x in row] for row in blocks]) for part in (0, 1)))


def product(la: Layout, left: Pair | Array, right: Pair | Array, plus: Pair | Array) -> Pair:
    """Return `left · right + plus`."""
    left, right, bits = pair(left), pair(right), _head_bits(pair(left).high)

    def split(x: Pair, k: Array, axis: int) -> tuple[Array, Array]:
        high, low = x.map(functools.partial(lax.dynamic_index_in_dim, index=k, axis=axis % 3))
        head = _truncated(high, bits)
        return head, high - head + low

    def accumulate(k: Array, total: Pair) -> Pair:
        (a, a_rest), (b, b_rest) = split(left, k, la.columns), split(right, k, la.rows)
        high, error = _two_sum(total.high, a * b)
        return Pair(high, total.low + (error + (a * b_rest + a_rest * (b + b_rest))))

    shape = (la.part(left.high, columns=slice(1)) * la.part(right.high, slice(1))).shape
    start = pair(plus).map(lambda x: jnp.broadcast_to(x, jnp.broadcast_shapes(x.shape, shape)))
    return lax.fori_loop(jnp.uint32(0), jnp.uint32(la.shape(left.high)[1]), accumulate, start)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _head_bits(like: Array) -> int:
    """So few that the product of two such numbers is exact."""
    return (jnp.finfo(like.dtype).nmant + 1) // 2


def _truncated(x: Array, bits: int) -> Array:
    info = jnp.finfo(x.dtype)
    dropped = info.nmant + 1 - bits
    raw = lax.bitcast_convert_type(x, jnp.dtype(f"uint{info.bits}"))
    return lax.bitcast_convert_type(raw >> dropped << dropped, x.dtype)
