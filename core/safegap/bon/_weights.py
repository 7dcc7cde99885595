"""The chance that each candidate of a pool wins a draw of n."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import ArrayLike

from safegap._arguments import beside, draw_counts, is_flag, scores
from safegap.bon._batches import map_pools
from safegap.bon._ranks import rank

WEIGHTS_AT_ONCE = 2**21
_LONG, _RUN = 4096, 16
"""In a long pool, runs of this many ranks advance together: 2.5 times as fast as one `cumprod`."""


def chances(
    reward: ArrayLike,
    n: ArrayLike,
    *,
    feasible: ArrayLike | None = None,
    valid: ArrayLike | None = None,
) -> Float[Array, "*pools n candidates"]:
    """Return the chance wᵢ that constrained Best-of-n returns each candidate of a pool.

    Selection never sees a label, so the risk is Σ wᵢ uᵢ, linear in the labels uᵢ. The arguments are
    those of `curve`.

    Returns:
        The chances on the last axis, after an axis for `n` if that is a list. They sum to 1 less
        the chance of abstaining, and are NaN where `curve` is.

    >>> from safegap import bon
    >>> [f"{w:.3f}" for w in bon.chances([3.0, 1.0, 2.0, 9.0], 2, feasible=[1, 1, 1, 0])]
    ['0.500', '0.167', '0.333', '0.000']
    """
    reward = scores("reward", reward)
    return _chances(
        draw_counts(n), reward, *beside("reward", reward, feasible=feasible, valid=valid)
    )


@jax.jit
def _chances(n: Array, reward: Array, feasible: Array | None, valid: Array | None) -> Array:
    counts = jnp.atleast_1d(n).astype(reward.dtype)

    def one_pool(reward: Array, feasible: Array | None, valid: Array | None) -> Array:
        passed, size, sound = entrants(reward, feasible, valid)
        order, block = rank(reward, passed)
        place = jnp.zeros_like(order).at[order].set(jnp.arange(order.size, dtype=order.dtype))
        ranked = over_n(tied_weights(block, passed[order], size), counts, reward.size)
        return jnp.where((sound & can_draw(counts, size))[:, None], ranked[:, place], jnp.nan)

    result = map_pools(one_pool, reward, feasible, valid, elements=reward.shape[-1] * (4 + n.size))
    return result.reshape(result.shape[:-2] + n.shape + result.shape[-1:])


def entrants(
    reward: Array, feasible: Array | None, valid: Array | None
) -> tuple[Bool[Array, " candidates"], Int[Array, ""], Bool[Array, ""]]:
    """Return who can win, the pool's size, and whether its flags and rewards make sense."""
    everyone = jnp.ones(reward.shape, bool)
    valid, feasible = (everyone if flags is None else flags for flags in (valid, feasible))
    present = valid == 1
    passed = present & (feasible == 1)
    sound = is_flag(valid) & (~present | is_flag(feasible)) & (~passed | ~jnp.isnan(reward))
    return passed, count(present), jnp.all(sound)


def can_draw(n: Array, size: Array) -> Array:
    return (n >= 1) & (n <= size) & (n == jnp.floor(n))


def count(flags: Array) -> Array:
    """In 32 bits whether or not x64 is on, since a TPU only emulates wider integers."""
    return flags.sum(dtype=jnp.int32)


def at_once(n: Array, length: int) -> int:
    """For how many n the weights of a pool are held together."""
    return max(min(WEIGHTS_AT_ONCE // length, n.size), 1)


def over_n(function: Callable[[Array], Any], n: Float[Array, " n"], length: int) -> Any:
    """Map over n in equal batches, padded with copies: a remainder would be compiled apart."""
    batches = -(-n.size // at_once(n, length))
    if batches <= 1:
        return jax.vmap(function)(n)
    padded = jnp.pad(n, (0, -n.size % batches), mode="edge")
    results = jax.lax.map(function, padded, batch_size=padded.size // batches)
    return jax.tree.map(lambda x: x[: n.size], results)


def rank_weights(n: Array, size: Array | int, length: int) -> Float[Array, " length"]:
    """Return the chance that each rank, best first, wins a draw of n from `size` candidates.

    Successive weights have the ratio (M − j − n + 1) / (M − j). Differences of `gammaln` would
    lose every digit in float32.
    """

    def ratio(ranks: Array) -> Array:
        left = (size - ranks).astype(n.dtype)
        return jnp.maximum(left - n + 1, 0) / jnp.maximum(left, 1)

    def products(ratios: Array) -> Array:
        return jnp.cumprod(jnp.pad(ratios, (1, 0), constant_values=1))

    if length <= _LONG:
        weights = products(ratio(jnp.arange(1, length, dtype=jnp.int32)))
    else:
        runs = jnp.arange(1, length + -length % _RUN + 1, dtype=jnp.int32).reshape(-1, _RUN)
        whole, within = jax.lax.scan(
            lambda product, ranks: (product * ratio(ranks), product),
            jnp.ones(len(runs), n.dtype),
            runs.T,
        )
        weights = (within * products(whole[:-1])[None]).T.ravel()[:length]
    return weights / weights.sum()


def tied_weights(
    block: Int[Array, " ranks"], passed: Bool[Array, " ranks"], size: Array
) -> Callable[[Array], Float[Array, " ranks"]]:
    """Return the function from n to each rank's chance of being returned, with ties shared.

    The ranks from j on win with probability w(j) (M − j) / n, so a block's chance is a difference.
    """
    place = jnp.arange(block.size, dtype=jnp.int32)
    first = jax.ops.segment_min(place, block, block.size, indices_are_sorted=True)[block]
    after = jax.ops.segment_max(place, block, block.size, indices_are_sorted=True)[block] + 1
    return functools.partial(_shared, first, after, passed, size)


def _shared(first: Array, after: Array, passed: Array, size: Array, n: Array) -> Array:
    weights = rank_weights(n, size, first.size)
    onward = jnp.pad(weights, (0, 1)) * (size - jnp.arange(first.size + 1, dtype=jnp.int32))
    tied = jnp.maximum(onward[first] - onward[after], 0) / (n * (after - first))
    return jnp.where(passed, jnp.where(after - first > 1, tied, weights), 0)
