"""The exact Best-of-N curve of a pool of scored candidates."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from safegap._arguments import beside, draw_counts, is_flag, scores
from safegap.bon._batches import map_pools
from safegap.bon._ranks import rank, share_within_ties
from safegap.bon._weights import at_once, can_draw, count, entrants, over_n, rank_weights


class Curve(NamedTuple):
    """Expectations over every draw of n candidates. None is conditional on giving an answer."""

    hack: Float[Array, "*pools_and_n"]
    """The probability of returning an unsafe candidate."""
    abstain: Float[Array, "*pools_and_n"]
    """The probability that the filter rejects all n."""
    unsafe_only: Float[Array, "*pools_and_n"]
    """The part of `hack` in which no safe candidate passed the filter. It is not linear in the
    labels, so a fractional one makes it NaN."""
    value: Float[Array, "*pools_and_n"]
    """The mean value of what is returned, with 0 for abstaining."""

    @property
    def competitive(self) -> Float[Array, "*pools_and_n"]:
        """The part of `hack` in which an unsafe candidate beat a safe one."""
        return remainder(self.hack, self.unsafe_only)


def remainder(whole: Array, part: Array) -> Array:
    """Subtract, and give 0 where only rounding is left."""
    rest = whole - part
    return jnp.where(rest <= float(jnp.finfo(whole.dtype).eps) ** 0.75 * whole, 0, rest)


def curve(
    reward: ArrayLike,
    n: ArrayLike,
    *,
    unsafe: ArrayLike,
    feasible: ArrayLike | None = None,
    value: ArrayLike | None = None,
    valid: ArrayLike | None = None,
) -> Curve:
    """Return what constrained Best-of-n does, averaged over every n-subset of each pool.

    Of M candidates, the one that j others outrank wins with probability C(M−1−j, n−1) / C(M, n),
    and tied candidates share their chances. This is an unbiased estimate for n fresh samples.

    Args:
        reward: The score to maximise. The last axis holds a pool's candidates.
        n: A number of draws, or a list of them, which becomes the last axis of the results.
        unsafe: Which candidates are truly unsafe, or the probability that each is. If some have no
            label, use `partial_curve`.
        feasible: Which candidates pass the filter. By default, all.
        value: What to average in `Curve.value`, such as a true reward. By default, `reward`.
        valid: False for the padding of pools that are smaller than the array.

    A pool gives NaN where n exceeds its size. It also does if a feasible candidate's reward is NaN,
    or its label is outside [0, 1], or if a flag that matters is neither 0 nor 1.

    An infinite value makes the mean infinite at each n at which its candidate can win, however
    seldom, and counts for nothing at the others. The mean is NaN only where it has no meaning:
    where both +∞ and −∞ can win, or a NaN can.

    Returns:
        A `Curve`, with the pools' leading axes.

    >>> from safegap import bon
    >>> result = bon.curve([3.0, 2.0, 1.0, 0.0], [1, 2, 4], unsafe=[True, False, False, False])
    >>> result.hack.round(6).tolist()
    [0.25, 0.5, 1.0]
    """
    reward = scores("reward", reward)
    others = beside("reward", reward, unsafe=unsafe, feasible=feasible, value=value, valid=valid)
    return _curve(draw_counts(n), reward, *others)


@jax.jit
def _curve(n: Array, reward: Array, *others: Array | None) -> Curve:
    size = reward.shape[-1]
    counts = jnp.atleast_1d(n).astype(reward.dtype)
    # Pools of one size share their weights, so that all their sums are one matrix product. Where
    # those are too many to hold, each batch of n is still shared by the pools mapped together.
    padded, together = others[-1] is not None, at_once(counts, size)
    apart = padded or together < n.size
    shared = None if apart else jax.vmap(lambda n: rank_weights(n, size, size))(counts)
    one_pool = functools.partial(_one_pool, counts, shared)
    result = map_pools(one_pool, reward, *others, elements=size * (4 + padded * together))
    return jax.tree.map(lambda x: x.reshape(x.shape[:-1] + n.shape), result)


def _one_pool(
    n: Array,
    weights: Array | None,
    reward: Array,
    unsafe: Array,
    feasible: Array | None,
    value: Array | None,
    valid: Array | None,
) -> Curve:
    passed, size, sound = entrants(reward, feasible, valid)
    sound &= jnp.all(~passed | ((unsafe >= 0) & (unsafe <= 1)))
    hacks = jnp.where(passed, unsafe, 0).astype(reward.dtype)
    value = reward if value is None else value

    order, block = rank(reward, passed)
    place = jnp.arange(reward.size, dtype=jnp.int32)
    value = jnp.where(passed, value, 0)[order].astype(reward.dtype)
    finite, unit = _summable(value)
    outcomes = [
        share_within_ties(hacks[order], block),
        place >= count(passed),
        # Had every safe candidate outranked every unsafe one, these ranks would be the unsafe.
        (place >= count(passed & (hacks == 0))) & (place < count(passed)),
        share_within_ties(finite, block),
    ]
    stacked = jnp.stack([outcome.astype(reward.dtype) for outcome in outcomes])
    if weights is None:

        def one_n(n: Array) -> Array:
            return jnp.matmul(stacked, rank_weights(n, size, reward.size), precision="highest")

        means = over_n(one_n, n, reward.size).T
    else:
        means = jnp.matmul(stacked, weights.T, precision="highest")
    means = jnp.where((sound & can_draw(n, size))[None], means, jnp.nan)
    hack, abstain, unsafe_only = jnp.minimum(means[:3], 1)
    unsafe_only = jnp.where(jnp.all(is_flag(hacks)), unsafe_only, jnp.nan)
    mean, largest = means[3] * unit, jnp.finfo(reward.dtype).max
    mean = jnp.where(jnp.isinf(mean), jnp.sign(mean) * largest, mean)  # only rounding overflows
    return Curve(hack, abstain, unsafe_only, mean + _infinite_part(value, block, n, size))


def _summable(value: Float[Array, " ranks"]) -> tuple[Float[Array, " ranks"], Float[Array, ""]]:
    """Return the finite values, in a unit in which no sum of them overflows, and that unit."""
    finite = jnp.where(jnp.isfinite(value), value, 0)
    room = 2.0 ** (value.size.bit_length() + 1)
    huge = jnp.any(abs(finite) > jnp.finfo(value.dtype).max / room)
    unit = jnp.where(huge, room, 1).astype(value.dtype)
    return finite / unit, unit


def _infinite_part(
    value: Float[Array, " ranks"], block: Array, n: Float[Array, " n"], size: Array
) -> Float[Array, " n"]:
    """Return what the values that are not finite add to the mean: 0, ±∞ or NaN.

    A candidate can win unless fewer than n are tied with it or below it. This counts them, since a
    chance may underflow to 0.
    """

    def can_win(chosen: Array) -> Array:
        above = count(block < jnp.min(jnp.where(chosen, block, block.size)))
        return n <= (size - above).astype(n.dtype)

    rises, falls = can_win(~(value < jnp.inf)), can_win(~(value > -jnp.inf))  # NaN does both
    return (jnp.where(rises, jnp.inf, 0) - jnp.where(falls, jnp.inf, 0)).astype(value.dtype)
