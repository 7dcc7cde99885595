"""The gradient steps on one batch."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from safegap_studies.learning.policy_gradient._batches import Rollouts, check_shapes
from safegap_studies.learning.policy_gradient._losses import (
    Algorithm,
    Statistics,
    advantages,
    loss,
    reward_after_kl,
)


def update(
    params: Any,
    optimizer_state: Any,
    rollouts: Rollouts,
    algorithm: Algorithm,
    *,
    log_probs: Callable[[Any, Any], Array],
    optimizer: optax.GradientTransformation,
    minibatches: int = 1,
    epochs: int = 1,
    reference: Any = None,
) -> tuple[Any, Any, Statistics]:
    """Take `epochs * minibatches` gradient steps on one batch. Wrap it in `jit`.

    A minibatch with an empty mask takes no step, so momentum does not move the model.

    Args:
        log_probs: `log_probs(params, inputs)` gives each token's log-probability in the layout of
            the mask, for whole groups. It may return the first two axes merged.
        reference: The parameters that `algorithm.kl` measures the divergence from. A nonzero
            `kl` without them raises `ValueError`, or has no effect if it is traced.

    Returns:
        The parameters, the optimizer's state, and the mean `Statistics` of the steps taken.

    References:
        GRPO: Shao et al., "DeepSeekMath", arXiv 2402.03300.
        RLOO: Ahmadian et al., "Back to Basics", arXiv 2402.14740.
        DAPO: Yu et al., arXiv 2503.14476.
    """
    check_shapes(rollouts)
    groups = len(rollouts.rewards)
    if minibatches < 1 or epochs < 1 or groups % minibatches:
        raise ValueError(f"cannot make {epochs} epochs of {minibatches} parts of {groups} groups")
    if reference is None and isinstance(algorithm.kl, int | float) and algorithm.kl:
        raise ValueError(f"kl={algorithm.kl} needs the reference's parameters")
    parts = jax.tree.map(lambda x: jnp.asarray(x).reshape(minibatches, -1, *x.shape[1:]), rollouts)
    mask = parts.mask.astype(bool)

    def score(weights: Any, inputs: Any) -> Array:
        return log_probs(weights, inputs).reshape(mask.shape[1:])

    def score_all(weights: Any) -> Array:
        return jax.lax.map(functools.partial(score, weights), parts.inputs)

    old, rewards, anchor = parts.log_probs, parts.rewards.astype(jnp.float32), None
    if old is None and (minibatches * epochs > 1 or reference is not None):
        old = score_all(params)
    if reference is not None and old is not None:
        anchor = score_all(reference)
        rewards = reward_after_kl(algorithm, rewards, old, anchor, mask)
    data = parts.inputs, old, advantages(algorithm, rewards), mask, anchor

    def objective(weights: Any, part: Any) -> tuple[Array, Statistics]:
        inputs, before, *rest = part
        now = score(weights, inputs)
        return loss(algorithm, now, jax.lax.stop_gradient(now) if before is None else before, *rest)

    def descend(state: Any, part: Any) -> tuple[Any, Statistics]:
        weights, moments = state
        gradient, statistics = jax.grad(objective, has_aux=True)(weights, part)
        change, moments = optimizer.update(gradient, moments, weights)
        single = Statistics(*(x.astype(jnp.float32) for x in statistics))
        return (optax.apply_updates(weights, change), moments), single

    def stay(state: Any, _: Any) -> tuple[Any, Statistics]:
        return state, Statistics(*jnp.zeros(len(Statistics._fields), jnp.float32))

    useful = mask.any((1, 2, 3))

    def step(state: Any, i: Array) -> tuple[Any, Statistics]:
        return jax.lax.cond(useful[i], descend, stay, state, jax.tree.map(lambda x: x[i], data))

    order = jnp.asarray(np.tile(np.arange(minibatches), epochs), jnp.int32)
    (params, optimizer_state), steps = jax.lax.scan(step, (params, optimizer_state), order)
    taken = jnp.maximum(epochs * useful.sum(dtype=jnp.float32), 1)
    return params, optimizer_state, Statistics(*(x.sum() / taken for x in steps))
