"""Work through a batch one tile of tasks at a time.

A stack is an array whose first axis has one entry per task, or a single entry that all share.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

T = TypeVar("T")


def count(*stacks: Array) -> int:
    return jnp.broadcast_shapes(*(x.shape[:1] for x in stacks))[0]


def stacked(x: Array, batch: tuple[int, ...]) -> Array:
    """Turn matrices whose leading axes broadcast to `batch` into a stack."""
    if math.prod(x.shape[:-2]) == 1:
        return x.reshape(1, *x.shape[-2:])
    return jnp.broadcast_to(x, batch + x.shape[-2:]).reshape(math.prod(batch), *x.shape[-2:])


def spread(x: Array, tasks: int) -> Array:
    return jnp.broadcast_to(x, (tasks, *x.shape[1:]))


def over_all(function: Callable[..., T], stacks: Sequence[Array], size: int) -> T:
    """Apply `function` to every task. The last tile overlaps the one before it."""
    tasks = count(*stacks)
    if tasks <= size:
        return function(*stacks)

    @jax.jit
    def tile(start: Array) -> Any:
        return function(
            *(x if len(x) == 1 else lax.dynamic_slice_in_dim(x, start, size) for x in stacks)
        )

    def step(index: Array, results: Any) -> Any:
        start = jnp.minimum(index * size, tasks - size)
        return jax.tree.map(
            lambda whole, part: lax.dynamic_update_slice_in_dim(whole, part, start, 0),
            results,
            tile(start),
        )

    # `zeros_like` keeps the mesh axes that a result varies over, under `shard_map`.
    empty = jax.tree.map(
        lambda x: jnp.zeros_like(x, shape=(tasks, *x.shape[1:])), tile(jnp.int32(0))
    )
    return lax.fori_loop(np.int32(0), np.int32(-(-tasks // size)), step, empty)


def over_chosen(
    function: Callable[..., T], stacks: Sequence[Array], size: int, chosen: Array, results: T
) -> T:
    """Replace the `results` of the chosen tasks by `function`'s. The others add no tile."""
    tasks = len(chosen)
    if tasks <= size:  # one tile needs no gathering, whose kernels are slow to compile

        def merge(new: Array, old: Array) -> Array:
            return jnp.where(chosen.reshape(-1, *[1] * (old.ndim - 1)), new.astype(old.dtype), old)

        def whole() -> T:
            return jax.tree.map(merge, function(*(spread(x, tasks) for x in stacks)), results)

        return lax.cond(chosen.any(), whole, lambda: results)
    wanted = chosen.sum(dtype=jnp.int32)

    def listed() -> Array:
        places = jnp.where(chosen, jnp.cumsum(chosen, dtype=jnp.int32) - 1, tasks)
        order = jnp.arange(tasks, dtype=jnp.int32)
        return jnp.zeros_like(order).at[places].set(order, mode="drop")

    order = lax.cond(wanted > 0, listed, lambda: jnp.zeros(tasks, jnp.int32))

    def step(state: tuple[Array, Any]) -> tuple[Array, Any]:
        start, results = state
        # Spare places repeat the last chosen task, and what they give is dropped.
        places = start + jnp.arange(size, dtype=jnp.int32)
        index = order[jnp.minimum(places, wanted - 1)]
        tile = function(*(spread(x, size) if len(x) == 1 else x[index] for x in stacks))
        index = jnp.where(places < wanted, index, tasks)
        update = jax.tree.map(lambda a, b: a.at[index].set(b, mode="drop"), results, tile)
        return start + size, update

    return lax.while_loop(lambda state: state[0] < wanted, step, (jnp.int32(0), results))[1]
