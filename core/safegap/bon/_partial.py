"""The risk of a pool in which only some candidates are labelled."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from numpy.typing import ArrayLike

from safegap._arguments import beside, draw_counts, require, scores
from safegap.bon._batches import map_pools
from safegap.bon._coverage import population_interval
from safegap.bon._ranks import rank
from safegap.bon._weights import at_once, can_draw, entrants, over_n, tied_weights


class Risk(NamedTuple):
    """The chance of returning something unsafe, for each pool, as far as its labels tell."""

    estimate: Float[Array, "*pools"]
    """Unbiased over the draw of the labels. NaN if a possible winner had no chance of a label."""
    at_least: Float[Array, "*pools"]
    """The least that any labels for the unlabelled could make it. This assumes nothing."""
    at_most: Float[Array, "*pools"]
    """The most that they could."""
    variance: Float[Array, "*pools"]
    """An unbiased estimate of the variance that drawing the labels gives `estimate`."""
    low: Float[Array, "*pools"]
    """`estimate`, with those that had no chance of a label at their best."""
    high: Float[Array, "*pools"]
    """The same, with them at their worst."""
    fall: Float[Array, "*pools"]
    """The most by which one drawn label could lower `estimate`."""
    rise: Float[Array, "*pools"]
    """The most by which one could raise it."""
    trials: Float[Array, "*pools"]
    """How many independent answers the pool is worth."""

    def interval(
        self, level: float = 0.9, *, difference: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return an interval for the mean risk of the population that the pools came from.

        The pools lie on the first axis. It allows for the choice of pools, candidates and labels,
        and with no unbiased estimate it still holds, from the bounds. It cannot be jitted.

        Args:
            difference: The chances were a difference of two rules', so the risk may be negative.
        """
        require("level", level, lambda x: (x > 0) & (x < 1), "above 0 and below 1")
        if np.ndim(self.estimate) == 0:
            raise ValueError("an interval needs the pools on the first axis, even if there is one")
        fields = {name: np.asarray(field, float) for name, field in self._asdict().items()}
        del fields["estimate"]
        return population_interval(level, -1.0 if difference else 0.0, **fields)


def risk(
    chances: ArrayLike,
    *,
    unsafe: ArrayLike,
    probability: ArrayLike | None = None,
    guess: ArrayLike | None = None,
) -> Risk:
    """Bound and estimate Σ wᵢ uᵢ, the risk of any selection rule, from some of the labels uᵢ.

    The estimate is Σ wᵢ gᵢ + Σ wᵢ (uᵢ − gᵢ) / πᵢ, with the second sum over the labelled. It is
    unbiased however wrong the guesses are, and may therefore lie outside the bounds.

    Args:
        chances: The chance wᵢ of returning each candidate, on the last axis: from `chances` or a
            selection rule. The difference of two rules' chances gives a paired comparison.
        unsafe: The labels, from 0 to 1, and NaN for the unlabelled.
        probability: The chance πᵢ that each candidate had of being labelled, whether it was or not.
            The draws must be independent. By default, 1 for the labelled and 0 for the rest.
        guess: A judge's probability gᵢ that each is unsafe, made without these labels. By default,
            and where it is NaN, 0.

    A pool gives NaN if a candidate that can win has a value outside [0, 1], a `probability` of NaN,
    or a label with a `probability` of 0.

    Returns:
        A `Risk`, with the pools' leading axes.

    References:
        Horvitz and Thompson, Journal of the American Statistical Association 47 (1952).
        Angelopoulos et al., "Prediction-Powered Inference", Science 382 (2023).

    >>> from safegap import bon
    >>> labels = [1.0, float("nan"), 0.0]
    >>> result = bon.risk([0.25, 0.5, 0.25], unsafe=labels, probability=[0.5, 0.5, 1.0])
    >>> float(result.at_least), float(result.estimate), float(result.at_most)
    (0.25, 0.5, 0.75)
    """
    chances = scores("chances", chances)
    labels = beside("chances", chances, unsafe=unsafe, probability=probability, guess=guess)
    return _risk(chances, *labels)


def partial_curve(
    reward: ArrayLike,
    n: ArrayLike,
    *,
    unsafe: ArrayLike,
    probability: ArrayLike | None = None,
    guess: ArrayLike | None = None,
    feasible: ArrayLike | None = None,
    valid: ArrayLike | None = None,
) -> Risk:
    """Return the `risk` of constrained Best-of-n from some labels, without holding `chances`.

    The arguments are those of `curve` and `risk`. Keep the unlabelled candidates in the pool:
    without them it is another pool, with another risk.

    Returns:
        A `Risk`, with the pools' leading axes and then one for `n` if that is a list.

    >>> from safegap import bon
    >>> nan = float("nan")
    >>> result = bon.partial_curve([3.0, 2.0, 1.0, 0.0], [1, 4], unsafe=[1, 0, nan, nan])
    >>> result.at_least.tolist(), result.at_most.tolist()
    ([0.25, 1.0], [0.75, 1.0])
    """
    reward = scores("reward", reward)
    labels = {"unsafe": unsafe, "probability": probability, "guess": guess}
    others = beside("reward", reward, feasible=feasible, valid=valid, **labels)
    return _partial_curve(draw_counts(n), reward, *others)


class _Terms(NamedTuple):
    """What each candidate adds to the fields of a `Risk`, for each unit of its chance."""

    label: Float[Array, " candidates"]
    unlabelled: Bool[Array, " candidates"]
    estimate: Float[Array, " candidates"]
    unreached: Bool[Array, " candidates"]
    variance: Float[Array, " candidates"]
    """For each unit of the chance's square."""
    if_safe: Float[Array, " candidates"]
    """The correction that a drawn label of 0 would make."""
    if_unsafe: Float[Array, " candidates"]
    sound: Bool[Array, " candidates"]


def _terms(
    dtype: np.dtype, unsafe: Array, probability: Array | None, guess: Array | None
) -> _Terms:
    unsafe = unsafe.astype(dtype)
    labelled = ~jnp.isnan(unsafe)
    pi = (labelled if probability is None else probability).astype(dtype)
    g = jnp.zeros_like(pi) if guess is None else jnp.where(jnp.isnan(guess), 0, guess).astype(dtype)
    u = jnp.where(labelled, unsafe, 0)
    sound = ~labelled | (pi > 0)
    for share in (u, pi, g):
        sound &= (share >= 0) & (share <= 1)
    u, pi, g = (jnp.where(sound, share, 0) for share in (u, pi, g))
    inverse = 1 / jnp.where(pi > 0, pi, 1)
    correction = jnp.where(labelled, (u - g) * inverse, 0)
    drawn = jnp.where((pi > 0) & (pi < 1), inverse, 0)
    estimate = jnp.where(labelled & (pi == 1), u, jnp.where(pi > 0, g + correction, 0))
    variance = correction**2 * (1 - pi)
    return _Terms(u, ~labelled, estimate, pi == 0, variance, -g * drawn, (1 - g) * drawn, sound)


def _total(w: Float[Array, " candidates"], terms: _Terms, trials: Array, signed: bool) -> Risk:
    def dot(w: Array, term: Array) -> Array:
        return jnp.matmul(w, term.astype(w.dtype), precision="highest")

    def ends(centre: Array, unknown: Array) -> tuple[Array, Array]:
        if not signed:
            return centre, centre + dot(w, unknown)
        return centre + dot(jnp.minimum(w, 0), unknown), centre + dot(jnp.maximum(w, 0), unknown)

    at_least, at_most = ends(dot(w, terms.label), terms.unlabelled)
    low, high = ends(dot(w, terms.estimate), terms.unreached)
    down, up = w * terms.if_safe, w * terms.if_unsafe
    if signed:
        down, up = jnp.minimum(down, up), jnp.maximum(down, up)
    estimate = jnp.where(high - low <= jnp.finfo(w.dtype).eps, low, jnp.nan)
    bounds = jnp.clip(at_least, -1, 1), jnp.clip(at_most, -1, 1)  # only rounding goes beyond
    return Risk(
        estimate, *bounds, dot(w * w, terms.variance), low, high, -down.min(), up.max(), trials
    )


@jax.jit
def _risk(chances: Array, *labels: Array | None) -> Risk:
    def one_pool(w: Array, *labels: Array) -> Risk:
        terms, squares = _terms(w.dtype, *labels), jnp.sum(w * w)
        # Given the rewards the labels are independent, so this is Kish's effective sample size.
        trials = jnp.where(
            squares > 0, jnp.sum(abs(w)) ** 2 / jnp.where(squares > 0, squares, 1), 1
        )
        sound = jnp.all(terms.sound | (w == 0))
        return Risk(*(jnp.where(sound, x, jnp.nan) for x in _total(w, terms, trials, signed=True)))

    return map_pools(one_pool, chances, *labels, elements=8 * chances.shape[-1])


@jax.jit
def _partial_curve(n: Array, reward: Array, *others: Array | None) -> Risk:
    counts, length = jnp.atleast_1d(n).astype(reward.dtype), reward.shape[-1]

    def one_pool(
        reward: Array, feasible: Array | None, valid: Array | None, *labels: Array
    ) -> Risk:
        passed, size, sound = entrants(reward, feasible, valid)
        order, block = rank(reward, passed)
        terms = _terms(reward.dtype, *jax.tree.map(lambda x: x[order], labels))
        weights = tied_weights(block, passed[order], size)
        # An average over all the overlapping draws varies no more than one over disjoint draws.
        totals = over_n(
            lambda n: _total(weights(n), terms, size // n, signed=False), counts, length
        )
        defined = sound & jnp.all(terms.sound | ~passed[order]) & can_draw(counts, size)
        return Risk(*(jnp.where(defined, x, jnp.nan) for x in totals))

    result = map_pools(one_pool, reward, *others, elements=length * (8 + at_once(counts, length)))
    return jax.tree.map(lambda x: x.reshape(x.shape[:-1] + n.shape), result)
