"""Selection rules: from the rewards of a pool to the probability of returning each candidate.

Every rule takes candidates on the last axis, and broadcasts leading axes with its parameter. A pool
with nothing feasible gets all zeros, which means abstain. A pool in which a feasible candidate's
reward is NaN gets NaN. Infinite rewards of one sign are tied, and a rule that weighs differences of
reward never picks a candidate that is infinitely far behind another.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from safegap._arguments import beside, broadcast_shape, is_flag, require, scores
from safegap.bon._batches import map_pools
from safegap.bon._ranks import rank, share_within_ties

Probabilities = Float[Array, "*pools candidates"]
Rule = Callable[[Array, Array, Array], Array]
"""From one pool's rewards, its feasible candidates and a parameter, to unnormalised weights."""


def best(reward: ArrayLike, *, feasible: ArrayLike | None = None) -> Probabilities:
    """Constrained Best-of-N: the feasible candidate of highest reward. Ties share equally.

    Returns:
        Each candidate's probability, in the shape of `reward`. A pool with no feasible candidate
        gets zeros, and one with a feasible reward of NaN gets NaN. Infinite rewards of one sign are
        tied.

    References:
        Wachi, Tanabe and Akimoto, arXiv 2608.22915.

    >>> from safegap import bon
    >>> bon.best([1.0, 2.0, 2.0, 9.0], feasible=[1, 1, 1, 0]).tolist()
    [0.0, 0.5, 0.5, 0.0]
    """
    return _apply(_best, reward, feasible)


def uniform(reward: ArrayLike, *, feasible: ArrayLike | None = None) -> Probabilities:
    """Any feasible candidate, whatever its reward. Its hacking rate is the contamination κ.

    Returns:
        Each candidate's probability, in the shape of `reward`. A pool with no feasible candidate
        gets zeros.

    >>> from safegap import bon
    >>> bon.uniform([1.0, 2.0, 9.0], feasible=[1, 1, 0]).tolist()
    [0.5, 0.5, 0.0]
    """
    return _apply(_uniform, reward, feasible)


def soft(
    reward: ArrayLike, temperature: ArrayLike, *, feasible: ArrayLike | None = None
) -> Probabilities:
    """Soft Best-of-N: the softmax of reward / temperature among the feasible. 0 gives `best`.

    Returns:
        Each candidate's probability, as for `best`. A candidate that is infinitely far behind
        another is never picked.

    >>> from safegap import bon
    >>> [f"{p:.3f}" for p in bon.soft([0.0, 1.0], 1.0)]
    ['0.269', '0.731']
    """
    return _apply(_soft, reward, feasible, "temperature", temperature)


def pessimistic(
    reward: ArrayLike,
    beta: ArrayLike,
    *,
    feasible: ArrayLike | None = None,
    clip: tuple[ArrayLike, ArrayLike] | None = None,
) -> Probabilities:
    """Constrained pessimistic sampling: max(0, r − λ) / (m β) among the m feasible candidates.

    λ makes these sum to 1, so this is the sparsemax of r / (m β). Rewards are first clipped to
    `clip = (low, high)`. The χ² divergence from `uniform` is then at most (high − low) / β for
    every N, and `chi2_bounds` limits the hacking rate. β = 0 gives `best`.

    Returns:
        Each candidate's probability, as for `best`. A candidate that is infinitely far behind
        another is never picked, unless `clip` brings it back within reach.

    References:
        Wachi, Tanabe and Akimoto, arXiv 2608.22915.

    >>> from safegap import bon
    >>> [f"{p:.3f}" for p in bon.pessimistic([0.0, 1.0, 2.0, 50.0], 1.0, clip=(0, 4))]
    ['0.000', '0.000', '0.250', '0.750']
    """
    if clip is not None:
        if not isinstance(clip, tuple | list) or len(clip) != 2:
            raise ValueError(f"clip must be a pair (low, high), not {clip!r}")
        require("clip", clip, lambda ends: ends[0] <= ends, "(low, high) with high at least low")
        reward = scores("reward", reward)
        low, high = (jnp.asarray(end, reward.dtype) for end in clip)
        reward = jnp.where(low <= high, jnp.clip(reward, low, high), jnp.nan)
    return _apply(_sparsemax, reward, feasible, "beta", beta)


def poisson(
    reward: ArrayLike, mu: ArrayLike, *, feasible: ArrayLike | None = None
) -> Probabilities:
    """Best-of-Poisson: the best of 1 + Poisson(μ) draws, with replacement, from the feasible.

    The winner is in the lowest fraction u of them with probability u exp(μ (u − 1)). Only ranks
    matter, and μ = 0 gives `uniform`.

    Returns:
        Each candidate's probability, as for `best`.

    References:
        Khalaf et al., arXiv 2506.19248.

    >>> from safegap import bon
    >>> [f"{p:.3f}" for p in bon.poisson([0.0, 1.0], 2.0)]
    ['0.184', '0.816']
    """
    return _apply(_poisson, reward, feasible, "mu", mu)


def select(key: PRNGKeyArray, probabilities: ArrayLike) -> Int[Array, "*pools"]:
    """Draw one candidate from each pool. −1 means abstain: check for it before indexing.

    A pool whose probabilities are NaN also abstains.

    Returns:
        The index of each pool's chosen candidate, or −1.

    >>> import jax
    >>> from safegap import bon
    >>> chances = bon.best([[1.0, 2.0], [1.0, 2.0]], feasible=[[1, 1], [0, 0]])
    >>> bon.select(jax.random.key(0), chances).tolist()
    [1, -1]
    """
    return _select(key, scores("probabilities", probabilities))


@jax.jit
def _select(key: PRNGKeyArray, probabilities: Probabilities) -> Int[Array, "*pools"]:
    chosen = jax.random.categorical(key, jnp.log(probabilities), mode="high").astype(jnp.int32)
    answers = jnp.all(probabilities >= 0, axis=-1) & jnp.any(probabilities > 0, axis=-1)
    return jnp.where(answers, chosen, -1)


def _apply(
    rule: Rule, reward: ArrayLike, feasible: ArrayLike | None, name: str = "", value: ArrayLike = 0
) -> Probabilities:
    reward = scores("reward", reward)
    (feasible,) = beside("reward", reward, feasible=feasible)
    require(name, value, lambda value: value >= 0, "at least 0")
    parameter = jnp.asarray(value, reward.dtype)
    broadcast_shape("the batch of pools", reward.shape[:-1], name, parameter.shape)
    return _batched(rule, reward, feasible, parameter)


@functools.partial(jax.jit, static_argnums=0)
def _batched(rule: Rule, reward: Array, feasible: Array | None, parameter: Array) -> Probabilities:
    def one_pool(reward: Array, feasible: Array | None, parameter: Array) -> Array:
        feasible = jnp.ones(reward.shape, bool) if feasible is None else feasible
        passed, scored = feasible == 1, ~jnp.isnan(reward)
        sound = jnp.all(is_flag(feasible) & (~passed | scored)) & (parameter[0] >= 0)
        # What is masked must not reach the arithmetic, or its NaN would reach the gradient.
        weights = rule(jnp.where(passed & scored, reward, 0), passed, parameter[0])
        weights = jnp.where(passed, weights, 0)
        return jnp.where(sound, weights / jnp.where(passed.any(), weights.sum(), 1), jnp.nan)

    elements = 4 * reward.shape[-1]
    return map_pools(one_pool, reward, feasible, parameter[..., None], elements=elements)


def _highest(reward: Array, passed: Array) -> Array:
    return jax.lax.stop_gradient(jnp.max(jnp.where(passed, reward, -jnp.inf)))


def _shortfall(reward: Array, passed: Array) -> tuple[Array, Array]:
    """Return each reward less the highest, and which are finitely far from it. The rest get 0."""
    top = _highest(reward, passed)
    near = passed & jnp.isfinite(reward - top)
    return jnp.where(near, reward - top, 0), near | (passed & (reward == top))


def _best(reward: Array, passed: Array, _: Array) -> Array:
    return (reward == _highest(reward, passed)).astype(reward.dtype)


def _uniform(reward: Array, passed: Array, _: Array) -> Array:
    return jnp.ones_like(reward)


def _soft(reward: Array, passed: Array, temperature: Array) -> Array:
    warm, (shortfall, near) = temperature > 0, _shortfall(reward, passed)
    weights = jnp.where(near, jnp.exp(shortfall / jnp.where(warm, temperature, 1)), 0)
    return jnp.where(warm, weights, _best(reward, passed, temperature))


def _sparsemax(reward: Array, passed: Array, beta: Array) -> Array:
    count = jnp.maximum(passed.sum(), 1).astype(reward.dtype)
    shortfall, near = _shortfall(reward, passed)
    z = shortfall / (count * jnp.where(beta > 0, beta, 1))

    def level(z: Array, support: Array) -> Array:
        return (jnp.where(support, z, 0).sum() - 1) / jnp.maximum(support.sum(), 1).astype(z.dtype)

    # Michelot's iteration (1986) needs no sort. Each pass drops what lies under the level of the
    # rest, so it ends within m passes, and in practice within a few.
    def drop(state: tuple[Array, Array]) -> tuple[Array, Array]:
        support, _ = state
        kept = support & (fixed > level(fixed, support))
        return kept, jnp.any(kept != support)

    fixed = jax.lax.stop_gradient(z)
    start = (near & (fixed > -1), jnp.array(True))
    support, _ = jax.lax.while_loop(lambda state: state[1], drop, start)
    weights = jnp.where(support, z - level(z, support), 0)
    return jnp.where(beta > 0, weights, _best(reward, passed, beta))


def _poisson(reward: Array, passed: Array, mu: Array) -> Array:
    order, block = rank(reward, passed)
    count = jnp.maximum(passed.sum(), 1).astype(reward.dtype)
    above = jnp.minimum(jnp.arange(reward.size, dtype=reward.dtype), count - 1)
    step = jnp.minimum(mu, jnp.finfo(mu.dtype).max) / count
    # m times the difference of u exp(μ (u − 1)) across one rank, as a sum of positive terms.
    weights = jnp.exp(-step * above) * (1 - (count - 1 - above) * jnp.expm1(-step))
    return jnp.zeros_like(reward).at[order].set(share_within_ties(weights, block))
