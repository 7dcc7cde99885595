"""Mapping a function of one pool over many, in bounded memory."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

_ELEMENTS_AT_ONCE = 2**21


def map_pools(function: Callable[..., Any], *arrays: Array | None, elements: int) -> Any:
    """Apply `function` along the last axis of `arrays`, whose leading axes broadcast.

    `elements` is the size of the largest array that `function` makes for one pool.
    """
    leading = jnp.broadcast_shapes(*(a.shape[:-1] for a in arrays if a is not None))
    pools = math.prod(leading)
    flat = jax.tree.map(
        lambda a: jnp.broadcast_to(a, leading + a.shape[-1:]).reshape(pools, a.shape[-1]), arrays
    )
    batches = -(-pools * elements // _ELEMENTS_AT_ONCE)
    if min(batches, pools) <= 1:
        results = jax.vmap(function)(*flat)
    else:
        # Equal batches, padded with copies: a remainder would compile `function` a second time.
        size = -(-pools // batches)
        padding = ((0, -pools % size), (0, 0))
        flat = jax.tree.map(lambda a: jnp.pad(a, padding, mode="edge"), flat)
        results = jax.lax.map(lambda pool: function(*pool), flat, batch_size=size)
    return jax.tree.map(lambda a: a[:pools].reshape(leading + a.shape[1:]), results)
