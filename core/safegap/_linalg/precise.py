"""Sums and products at about one and a half times the working precision.

Refinement is only as good as its residual. These use nothing but ordinary matrix products, so they
run on any device and are unharmed by fused multiply-adds (Ozaki's error-free splitting).
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._linalg.layout import DENSE


class Pair(NamedTuple):
    """The unevaluated sum `high + low`."""

    high: Array
    low: Array

    @property
    def rounded(self) -> Array:
        return self.high + self.low

    @property
    def mT(self) -> "Pair":
        return Pair(self.high.mT, self.low.mT)


def head_bits(like: Array, depth: int) -> int:
    """So few that a sum of `depth` products of two such numbers is exact."""
    return (jnp.finfo(like.dtype).nmant - math.ceil(math.log2(depth))) // 2


def power_of_two(x: Array) -> Array:
    """The largest power of two that is at most x, or 0 for 0."""
    info = jnp.finfo(x.dtype)
    bits = lax.bitcast_convert_type(x, jnp.dtype(f"uint{info.bits}"))
    return lax.bitcast_convert_type(bits >> info.nmant << info.nmant, x.dtype)


def add(*terms: Pair | Array) -> Pair:
    total = _pair(terms[0])
    for term in map(_pair, terms[1:]):
        # Knuth's two-sum. The barrier stops the compiler from simplifying it, or fusing into it.
        a, b = lax.optimization_barrier((total.high, term.high))
        high = a + b
        part = high - a
        total = Pair(high, (a - (high - part)) + (b - part) + (total.low + term.low))
    return total


def product(left: Pair | Array, right: Pair | Array) -> Pair:
    left, right = _pair(left), _pair(right)
    bits = head_bits(left.high, left.high.shape[-1])
    a, b = _head(left.high, bits, -1), _head(right.high, bits, -2)
    low = DENSE.mm(a, right.high - b + right.low) + DENSE.mm(
        left.high - a + left.low, right.rounded
    )
    return Pair(DENSE.mm(a, b), low)


def _head(x: Array, bits: int, axis: int) -> Array:
    """Round to a grid of `bits` bits below the largest entry along an axis."""
    unit = power_of_two(abs(x).max(axis, keepdims=True)) * 2.0 ** (1 - bits)
    unit = jnp.maximum(unit, jnp.finfo(x.dtype).tiny)
    return jnp.round(x / unit) * unit


def _pair(x: Pair | Array) -> Pair:
    return x if isinstance(x, Pair) else Pair(x, jnp.zeros_like(x))
