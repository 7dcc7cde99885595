"""Ranking one pool, with ties."""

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
    # Integers that sort as the floats do are quicker to compare, and leave room above infinity.
    kind = jnp.dtype(f"int{8 * reward.dtype.itemsize}")
    last = jnp.iinfo(kind).max
    bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(reward), kind)
    key = jnp.where(feasible, jnp.where(bits < 0, bits & last, -bits), last)
    index = jnp.arange(reward.size, dtype=jnp.int32)
    key, order = jax.lax.sort((key, index), num_keys=1, is_stable=False)
    return Ranks(order, jnp.cumsum(jnp.concatenate([jnp.zeros(1, bool), key[1:] != key[:-1]])))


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
