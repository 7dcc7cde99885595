"""Ranking one pool, with ties."""

import functools
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class Ranks(NamedTuple):
    order: Int[Array, " candidates"]
    """The candidate at each rank: the feasible by falling reward, then the rest."""
    block: Int[Array, " candidates"]
    """For each rank, the number of its block of tied candidates."""


def rank(reward: Float[Array, " candidates"], feasible: Bool[Array, " candidates"]) -> Ranks:
    reward = jax.lax.stop_gradient(reward)
    if reward.dtype.itemsize < 8:
        return _by_bits(reward, feasible)
    # A TPU only emulates float64, and cannot read one as an integer.
    return jax.lax.platform_dependent(reward, feasible, tpu=_by_value, default=_by_bits)


def _by_bits(reward: Array, feasible: Array) -> Ranks:
    # Integers that sort as the floats do are quicker to compare, and leave room above infinity.
    kind = jnp.dtype(f"int{8 * reward.dtype.itemsize}")
    last = jnp.iinfo(kind).max
    bits = jax.lax.bitcast_convert_type(reward, kind)
    return _by_keys(jnp.where(feasible, jnp.where(bits < 0, bits & last, -bits), last))


def _by_value(reward: Array, feasible: Array) -> Ranks:
    return _by_keys(~feasible, jnp.where(feasible, -reward, 0))


def _by_keys(*keys: Array) -> Ranks:
    index = jnp.arange(keys[0].size, dtype=jnp.int32)
    *ranked, order = jax.lax.sort((*keys, index), num_keys=len(keys), is_stable=False)
    changes = functools.reduce(operator.or_, (key[1:] != key[:-1] for key in ranked))
    # The blocks are used as indices, which on a TPU have 32 bits.
    return Ranks(order, jnp.cumsum(jnp.concatenate([jnp.zeros(1, bool), changes]), dtype=jnp.int32))


def share_within_ties(
    x: Float[Array, " candidates"], block: Int[Array, " candidates"]
) -> Float[Array, " candidates"]:
    """Replace each entry of a finite `x`, in rank order, by the mean of its block."""

    def total(x: Array) -> Array:
        return jax.ops.segment_sum(x, block, block.size, indices_are_sorted=True)[block]

    count = total(jnp.ones_like(x))
    mean = total(x) / count
    # A long running sum drifts in float32. The second pass sums what the first one missed.
    return mean + total(x - mean) / count
