"""Sums and products at twice the working precision.

Refinement is only as good as its residual. Here each factor is split in two (Dekker, 1971), so that
the leading products are exact, and their sum keeps its rounding errors (Knuth's two-sum). The
error is entrywise, so no scaling matters, and fused multiply-adds do no harm.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._linalg.layout import Layout, traced_once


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
    return 4 * float(jnp.finfo(like.dtype).eps) ** 2


def power_of_two(x: Array) -> Array:
    """The largest power of two that is at most x, or 0 for 0."""
    return _truncated(x, 1)


def add(*terms: Pair | Array) -> Pair:
    total = pair(terms[0])
    for term in map(pair, terms[1:]):
        # The barrier stops the compiler from folding a constant through the two-sum.
        high, error = _two_sum(*lax.optimization_barrier((total.high, term.high)))
        total = Pair(high, error + (total.low + term.low))
    # After cancellation the low part can be the larger, and a product takes it to be negligible.
    return Pair(*_two_sum(*total))


def block(la: Layout, blocks: list[list[Pair | Array]]) -> Pair:
    return Pair(*(la.block([[pair(x)[part] for x in row] for row in blocks]) for part in (0, 1)))


def rows(la: Layout, x: Pair, split: int) -> tuple[Pair, Pair]:
    return x.map(lambda x: la.part(x, slice(split))), x.map(
        lambda x: la.part(x, slice(split, None))
    )


def columns(la: Layout, x: Pair, split: int) -> tuple[Pair, Pair]:
    left = x.map(lambda x: la.part(x, columns=slice(split)))
    return left, x.map(lambda x: la.part(x, columns=slice(split, None)))


@traced_once
def product(la: Layout, left: Pair | Array, right: Pair | Array, plus: Pair | Array) -> Pair:
    """Return `left · right + plus`."""
    parts = (la.paired(*x) for x in zip(_split(left), _split(right), strict=True))
    (a, b), (a_tail, b_tail), (a_low, b_low) = parts
    high, error = _ordered_sum(a * b, a * b_tail)
    high, more = _ordered_sum(high, a_tail * b)
    rest = a_tail * b_tail + (a + a_tail) * b_low + a_low * (b + b_tail)
    zero = jnp.zeros((), a.dtype)
    total = lax.reduce(
        Pair(high, error + more + rest), Pair(zero, zero), _plus, (la.depth % a.ndim,)
    )
    return add(total, plus)


def _plus(a: Pair, b: Pair) -> Pair:
    high, error = _two_sum(a.high, b.high)
    return Pair(high, error + (a.low + b.low))


def _split(x: Pair | Array) -> tuple[Array, Array, Array]:
    """Into two halves whose products are exact, and what is below the working precision."""
    high, low = pair(x)
    head = _truncated(high, (jnp.finfo(high.dtype).nmant + 1) // 2)
    return head, high - head, low


def _ordered_sum(large: Array, small: Array) -> tuple[Array, Array]:
    total = large + small
    return total, small - (total - large)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _truncated(x: Array, bits: int) -> Array:
    info = jnp.finfo(x.dtype)
    dropped = info.nmant + 1 - bits
    raw = lax.bitcast_convert_type(x, jnp.dtype(f"uint{info.bits}"))
    return lax.bitcast_convert_type(raw >> dropped << dropped, x.dtype)
