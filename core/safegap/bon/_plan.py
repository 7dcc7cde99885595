"""Which candidates to label next."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from safegap._arguments import as_float, beside, require, scores

_SUREST_GUESS = 0.02
"""A judge is never trusted further, as one that is sure and wrong would be costly to correct."""
_HALVINGS = 60


def label_plan(
    chances: ArrayLike,
    count: ArrayLike,
    *,
    unsafe: ArrayLike | None = None,
    guess: ArrayLike | None = None,
    feasible: ArrayLike | None = None,
    floor: float = 0.1,
) -> Float[Array, "*pools candidates"]:
    """Return the chance with which to label each candidate, for `count` labels over all the pools.

    The chances are in proportion to |wᵢ|, or with a judge to |wᵢ| √(gᵢ (1 − gᵢ)), and lie between
    the floor and 1. That gives the estimate of `risk` its least variance, if all are equally likely
    to be unsafe or the judge is calibrated. Draw each candidate independently.

    Args:
        chances: The wᵢ, as for `risk`. For several n or rules, pass their root mean square.
        count: How many new labels to expect.
        unsafe: The labels so far, and NaN for the rest. The labelled get a chance of 1, which keeps
            the estimate unbiased however they were chosen.
        guess: A judge's probability that each is unsafe.
        feasible: False for those that need no label, such as the rejected and padding. They get 0.
        floor: Each of the others gets at least this part of an equal share of `count`, so that the
            labels also serve for an n that was not planned for.

    Returns:
        The `probability` to pass to `risk` or `partial_curve` once the drawn are labelled.

    References:
        Zrnic and Candès, "Active Statistical Inference", arXiv 2403.03208.

    >>> from safegap import bon
    >>> [f"{p:.2f}" for p in bon.label_plan([0.7, 0.2, 0.1, 0.0], 2)]
    ['1.00', '0.63', '0.32', '0.05']
    """
    chances = scores("chances", chances)
    require("count", count, lambda count: count > 0, "above 0")
    require("floor", floor, lambda floor: (floor > 0) & (floor <= 1), "above 0 and at most 1")
    others = beside("chances", chances, unsafe=unsafe, guess=guess, feasible=feasible)
    return _plan(as_float(count), as_float(floor), chances, *others)


@jax.jit
def _plan(
    count: Array,
    floor: Array,
    chances: Array,
    unsafe: Array | None,
    guess: Array | None,
    feasible: Array | None,
) -> Array:
    chances, unsafe, guess, feasible = jnp.broadcast_arrays(
        chances,
        jnp.nan if unsafe is None else unsafe,
        0.5 if guess is None else guess,
        True if feasible is None else feasible,
    )
    labelled = ~jnp.isnan(unsafe)
    wanted = ~labelled & (feasible == 1)
    g = jnp.where(jnp.isnan(guess), 0.5, guess).clip(_SUREST_GUESS, 1 - _SUREST_GUESS)
    worth = jnp.where(wanted, abs(chances) * jnp.sqrt(g * (1 - g)).astype(chances.dtype), 0)
    # Those that cannot win share what is left once all that can are sure of a label.
    tiny = float(jnp.finfo(worth.dtype).eps) ** 2
    log_worth = jnp.log(jnp.maximum(worth, tiny))
    least = (floor * count / jnp.maximum(wanted.sum(), 1)).astype(worth.dtype)

    def plan(log_scale: Array) -> Array:
        return jnp.where(wanted, jnp.clip(jnp.exp(log_scale + log_worth), least, 1), 0)

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        few = plan(middle).sum() <= count
        return jnp.where(few, middle, ends[0]), jnp.where(few, ends[1], middle)

    ends = jnp.log(least) - log_worth.max(), 1 - log_worth.min()
    return jnp.where(labelled, 1, plan(jax.lax.fori_loop(0, _HALVINGS, halve, ends)[1]))
