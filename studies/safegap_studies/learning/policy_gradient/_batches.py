"""A batch of completions in groups, and how each algorithm fills one."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap_studies.learning.policy_gradient._losses import (
    Algorithm,
    overlong_penalty,
)


class Rollouts(NamedTuple):
    """Groups of completions. The members of a group answer the same prompt."""

    inputs: Any
    """What the model needs to score them: a pytree whose leaves all lead with the groups' axis."""
    mask: Array
    """[groups, members, tokens]: true at the tokens that the policy chose."""
    rewards: Array
    """[groups, members]."""
    log_probs: Array | None = None
    """[groups, members, tokens], as sampled. Without them, `update` scores the batch once more."""


def collect(
    sample: Callable[[int], Rollouts], algorithm: Algorithm, *, length_limit: int | None = None
) -> tuple[Rollouts, int]:
    """Gather a batch to train on from rounds of `sample(round)`.

    GRPO and RLOO take one round. DAPO adds its length penalty to the rewards, then keeps the groups
    whose rewards differ until the batch is full. Places that stay unfilled have an empty mask.

    Args:
        sample: Any Python function. Each round must give new completions of the same shapes.
        length_limit: The most tokens that a mask can hold. Without it there is no length penalty.

    Returns:
        The `Rollouts`, and how many rounds they took.

    References:
        DAPO: Yu et al., arXiv 2503.14476.
    """
    fresh = sample(0)
    empty = jax.tree.map(np.zeros_like, fresh)
    batch, filled = _refill(algorithm, empty, np.int32(0), fresh, length_limit)
    done = 1
    while filled < len(batch.rewards) and done < np.asarray(algorithm.rounds):
        batch, filled = _refill(algorithm, batch, filled, sample(done), length_limit)
        done += 1
    return batch, done


def collect_traced(
    sample: Callable[[Array], Rollouts], algorithm: Algorithm, *, length_limit: int | None = None
) -> tuple[Rollouts, Array]:
    """`collect` as a loop inside `jit`, for a `sample` that is written in JAX.

    Returns:
        The `Rollouts`, and the number of rounds as an array.
    """
    zero, sample = jnp.int32(0), jax.jit(sample)
    empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(sample, zero))

    def unfinished(state: tuple[Rollouts, Array, Array]) -> Array:
        _, filled, done = state
        return (filled < len(empty.rewards)) & (done < algorithm.rounds)

    def once_more(state: tuple[Rollouts, Array, Array]) -> tuple[Rollouts, Array, Array]:
        batch, filled, done = state
        return *_refill(algorithm, batch, filled, sample(done), length_limit), done + 1

    start = empty._replace(rewards=empty.rewards.astype(jnp.float32)), zero, zero
    batch, _, done = jax.lax.while_loop(unfinished, once_more, start)
    return batch, done


@functools.partial(jax.jit, static_argnames="length_limit")
def _refill(
    algorithm: Algorithm, batch: Rollouts, filled: Array, fresh: Rollouts, length_limit: int | None
) -> tuple[Rollouts, Array]:
    """Put the groups of `fresh` that the algorithm keeps after the first `filled` of `batch`."""
    check_shapes(fresh)
    first, now = ([x.shape for x in jax.tree.leaves(each)] for each in (batch, fresh))
    if now != first:
        raise ValueError(f"each round must have the first one's shapes, {first}, not {now}")
    rewards = fresh.rewards.astype(jnp.float32)
    if length_limit is not None:
        rewards += overlong_penalty(algorithm, fresh.mask.sum(-1), length_limit)
    keep = (rewards != rewards[:, :1]).any(-1) | jnp.logical_not(algorithm.drop_equal)
    groups = len(keep)
    places = jnp.where(keep, filled + jnp.cumsum(keep, dtype=jnp.int32) - 1, groups)
    merged = jax.tree.map(
        lambda old, new: old.astype(new.dtype).at[places].set(new, mode="drop"),
        batch,
        fresh._replace(rewards=rewards),
    )
    return merged, jnp.minimum(filled + keep.sum(dtype=jnp.int32), groups)


def check_shapes(rollouts: Rollouts) -> None:
    shape, rewards = rollouts.mask.shape, rollouts.rewards.shape
    if len(shape) != 3 or rewards != shape[:2]:
        raise ValueError(
            "mask must be [groups, members, tokens] and rewards [groups, members], "
            f"not {shape} and {rewards}"
        )
    if rollouts.log_probs is not None and rollouts.log_probs.shape != shape:
        raise ValueError(
            f"log_probs must be {shape}, as the mask is, not {rollouts.log_probs.shape}"
        )
    for leaf in jax.tree.leaves(rollouts.inputs):
        if leaf.shape[:1] != shape[:1]:
            raise ValueError(f"inputs must lead with the {shape[0]} groups, not be {leaf.shape}")
