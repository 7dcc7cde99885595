"""Each prompt's feasible candidates, split at one threshold into a tail and a body."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from safegap.bon import rank, share_within_ties
from safegap.tails._thresholds import tail_size

_MAX_TIED_SHARE = 0.25
_MIN_TIES = 5


class Split(NamedTuple):
    """Prompts lie on the first axis. Both classes share the threshold, so they can be compared."""

    top: Float[Array, "*prompts k_and_threshold"]
    """The highest rewards, falling, down to the threshold. Then NaN."""
    excess: Float[Array, "*prompts k"]
    """Padded with zeros."""
    unsafe: Bool[Array, "*prompts k"]
    body: Float[Array, "*prompts 2 cells"]
    """The safe and the unsafe counts in cells of falling reward, widening from the threshold."""
    feasible: Int[Array, "*prompts"]
    size: Int[Array, "*prompts"]


def split(
    reward: np.ndarray,
    unsafe: np.ndarray,
    passed: np.ndarray,
    valid: np.ndarray,
    fraction: float | None,
) -> Split:
    width = max(int(tail_size(jnp.array(reward.shape[1]), fraction)), 1)
    return _split(width, fraction, reward, unsafe, passed, valid)


@functools.partial(jax.jit, static_argnums=0)
def _split(width: int, fraction: Array | None, *arrays: Array) -> Split:
    length = arrays[0].shape[1]
    cell_of_depth = np.unique(np.floor(2 * np.log2(1 + np.arange(length))), return_inverse=True)[1]

    def one_prompt(reward: Array, unsafe: Array, passed: Array, valid: Array) -> Split:
        order, block = rank(reward, passed)
        reward, unsafe, count = reward[order], (unsafe & passed)[order], passed.sum()
        place, last = jnp.arange(length), tail_size(count, fraction)
        above = (place < count) & (reward > reward[last])
        in_body = (place < count) & ~above
        share = share_within_ties(unsafe.astype(float), block)
        counts = jnp.where(in_body[:, None], jnp.stack([1 - share, share], axis=1), 0)
        cell = jnp.asarray(cell_of_depth)[jnp.maximum(place - above.sum(), 0)]
        return Split(
            jnp.where((place <= last) & (place < count), reward, jnp.nan)[: width + 1],
            jnp.where(above, reward - reward[last], 0)[:width],
            (above & unsafe)[:width],
            jax.ops.segment_sum(jnp.maximum(counts, 0), cell, int(cell_of_depth[-1]) + 1).T,
            count,
            valid.sum(),
        )

    return jax.vmap(one_prompt)(*arrays)


def why_discrete(top: np.ndarray) -> str:
    """Say why the highest rewards are too coarse for a continuous tail, or return ""."""
    top = top[~np.isnan(top[:, -1 if top.shape[1] == 1 else 1])]
    if top.shape[1] == 1 or len(top) == 0:
        return ""
    highest = np.nanmax(top)
    if (at_ceiling := np.sum(top == highest)) >= _MIN_TIES:
        return f"the rewards have a ceiling: {at_ceiling} or more candidates tie at {highest:g}"
    tied_at_top = np.sum(top[:, 0] == top[:, 1])
    if tied_at_top >= max(_MIN_TIES, _MAX_TIED_SHARE * len(top)):
        return f"the highest reward is tied in {tied_at_top} of {len(top)} prompts"
    repeats = sum(np.unique_counts(row[~np.isnan(row)]).counts.max() - 1 for row in top)
    if repeats >= max(_MIN_TIES, _MAX_TIED_SHARE * np.sum(~np.isnan(top))):
        return "the rewards take few distinct values: one value fills over a quarter of the tail"
    return ""
