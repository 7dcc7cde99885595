"""GRPO, RLOO and DAPO as settings of one clipped objective.

References: Shao et al., arXiv 2402.03300 (GRPO); Ahmadian et al., arXiv 2402.14740 (RLOO);
Yu et al., arXiv 2503.14476 (DAPO).
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

_STD_FLOOR = 1e-4


class Algorithm(NamedTuple):
    """What tells the algorithms apart. Any field may be traced, so one program serves them all."""

    leave_one_out: ArrayLike = False
    """Subtract the mean reward of the group's other members, instead of standardising."""
    whole_sequence: ArrayLike = False
    """Treat a completion as one action: it has one ratio, and its KL comes out of its reward."""
    token_mean: ArrayLike = False
    """Average over all tokens of the batch, instead of within a completion and then across."""
    clip_low: ArrayLike = 0.2
    clip_high: ArrayLike = 0.2
    kl: ArrayLike = 0.0
    """The weight β of the divergence from a reference policy."""
    drop_equal: ArrayLike = False
    """Drop the groups whose rewards are all equal, and sample others in their place."""
    rounds: ArrayLike = 10
    """The most batches to sample for that."""
    overlong_buffer: ArrayLike = 0.0
    """The share of the length limit over which a penalty falls from 0 to -1."""


GRPO = Algorithm()
"""Standardised advantages, a ratio for each token, and a mean within each completion first."""
RLOO = Algorithm(leave_one_out=True, whole_sequence=True)
"""Leave-one-out advantages, and one ratio for each completion."""
DAPO = Algorithm(token_mean=True, clip_high=0.28, drop_equal=True, overlong_buffer=0.2)
"""GRPO with a higher upper clip, a mean over tokens, resampling and a length penalty."""
ALGORITHMS = {"grpo": GRPO, "rloo": RLOO, "dapo": DAPO}
"""The three, by their lower-case names."""


class Statistics(NamedTuple):
    """The means over the gradient steps of one update."""

    loss: Array
    clipped: Array
    """The share of tokens whose gradient the clip removed."""
    kl: Array
    """The mean over tokens of eˣ - x - 1, x = ln π_ref - ln π; 0 without a reference."""


def advantages(algorithm: Algorithm, rewards: Array) -> Array:
    """Return each completion's advantage over its group, which is the last axis."""
    size = rewards.shape[-1]
    if size < 2:
        raise ValueError(f"a group needs at least 2 completions, not {size}")
    shifted = rewards - rewards[..., :1]  # so that equal rewards give exactly 0
    centred = shifted - shifted.mean(-1, keepdims=True)
    standardised = centred / (shifted.std(-1, ddof=1, keepdims=True) + _STD_FLOOR)
    # R - (ΣR - R)/(G - 1) = (R - mean) G/(G - 1)
    return jnp.where(algorithm.leave_one_out, centred * (size / (size - 1)), standardised)


def overlong_penalty(algorithm: Algorithm, lengths: Array, limit: int) -> Array:
    """Return 0 up to the start of the buffer, then a line that reaches -1 at `limit`."""
    buffer = jnp.asarray(algorithm.overlong_buffer, jnp.float32) * limit
    excess = (lengths.astype(jnp.float32) - (limit - buffer)) / jnp.where(buffer > 0, buffer, 1)
    return jnp.where(buffer > 0, -jnp.clip(excess, 0, 1), 0)


def reward_after_kl(
    algorithm: Algorithm, rewards: Array, old: Array, reference: Array, mask: Array
) -> Array:
    """Subtract β ln(π_old/π_ref) of the whole completion, where the algorithm puts KL there."""
    chex.assert_equal_shape([old, reference, mask])
    chex.assert_shape(rewards, mask.shape[:-1])
    divergence = jnp.where(mask, old - reference, 0).sum(-1)
    return jnp.where(algorithm.whole_sequence, rewards - algorithm.kl * divergence, rewards)


def loss(
    algorithm: Algorithm,
    log_probs: Array,
    old: Array,
    advantage: Array,
    mask: Array,
    reference: Array | None = None,
) -> tuple[Array, Statistics]:
    """Return the mean of -min(ρA, clip(ρ, 1 - ε_low, 1 + ε_high) A), plus any KL term.

    `advantage` has one value a completion. The other arrays have a last axis of tokens too.
    A completion with an empty mask counts in no mean.
    """
    chex.assert_equal_shape([x for x in (log_probs, old, mask, reference) if x is not None])
    chex.assert_shape(advantage, mask.shape[:-1])
    dtype = log_probs.dtype
    low, high, beta = (
        jnp.asarray(x, dtype) for x in (algorithm.clip_low, algorithm.clip_high, algorithm.kl)
    )
    change = jnp.where(mask, log_probs - old, 0)
    # With the sequence's ratio at each of its tokens, the mean within it is that one ratio's loss.
    ratio = jnp.exp(jnp.where(algorithm.whole_sequence, change.sum(-1, keepdims=True), change))
    gain = advantage.astype(dtype)[..., None]
    free, held = ratio * gain, jnp.clip(ratio, 1 - low, 1 + high) * gain
    clipped = held < free
    per_token = -jnp.where(clipped, held, free)

    divergence = jnp.zeros_like(per_token)
    if reference is not None:
        x = jnp.where(mask, reference - log_probs, 0)
        divergence = jnp.expm1(x) - x
        per_token += jnp.where(algorithm.whole_sequence, 0, beta) * divergence

    counted = mask.astype(dtype)
    lengths = counted.sum(-1, keepdims=True)
    by_token = counted / jnp.maximum(lengths.sum(), 1)
    by_sequence = counted / jnp.maximum(lengths * (lengths > 0).sum(dtype=dtype), 1)
    value = (per_token * jnp.where(algorithm.token_mean, by_token, by_sequence)).sum()
    statistics = Statistics(
        value, jnp.where(clipped, by_token, 0).sum(), (divergence * by_token).sum()
    )
    return value, jax.lax.stop_gradient(statistics)
