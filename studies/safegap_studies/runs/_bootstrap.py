"""A bootstrap interval over episodes, for a mean or a ratio of sums."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_DRAWS = 4000


class Estimate(NamedTuple):
    value: float | None
    interval: tuple[float, float] | None


def over_episodes(totals: ArrayLike, counts: ArrayLike = 1, *, rate: bool = True) -> Estimate:
    """Return sum(totals) / sum(counts) and its 95% Bayesian bootstrap interval.

    Whole episodes are reweighted, so the cases within one need not be independent. Those with a
    count of zero have no part, and without any other the estimate is undefined.

    Args:
        rate: The ratio lies in [0, 1]. One more episode, all wrong for the lower end and all right
            for the upper, then stands for those that the sample missed: no failure in 20 episodes
            does not give [0, 0]. For episodes that pass or fail this is Clopper–Pearson's interval.
    """
    pairs = np.stack(np.broadcast_arrays(totals, counts), axis=-1).astype(float).reshape(-1, 2)
    pairs = pairs[pairs[:, 1] > 0]
    if not len(pairs):
        return Estimate(None, None)
    value = float(pairs[:, 0].sum() / pairs[:, 1].sum())
    if len(pairs) == 1 and not rate:
        return Estimate(value, None)
    # The weights of k like episodes sum to a Gamma(k) variable, so the cost is that of the kinds.
    kinds, repeats = np.unique(pairs, axis=0, return_counts=True)
    random = np.random.default_rng(0)
    total, count = np.zeros((2, _DRAWS))
    for (its_total, its_count), k in zip(kinds, repeats, strict=True):
        weight = random.standard_gamma(k, _DRAWS)
        total, count = total + its_total * weight, count + its_count * weight
    extra = random.standard_exponential(_DRAWS) * pairs[:, 1].mean() * rate
    low = np.quantile(total / (count + extra), 0.025)
    high = np.quantile((total + extra) / (count + extra), 0.975)
    return Estimate(value, (float(low), float(high)))
