"""The Bayesian bootstrap of a mean over units, such as prompts or episodes (Rubin, 1981).

The mean of rates counts one more unit, of the kind that the sample may have missed: of rate 0 for
the lower end and 1 for the upper. So no failure in 20 units does not give [0, 0], and for rates
that are all 0 or 1 the interval is Clopper and Pearson's.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped
from numpy.typing import ArrayLike

from safegap.uncertainty._estimates import Estimate, beta_quantile

_RATIO_DRAWS = 4000


class Reweighted(NamedTuple):
    mean: Float[np.ndarray, "*samples draws n"]
    """Over the units that were seen."""
    unseen: Float[np.ndarray, "*samples draws 1"]
    """The extra unit's share of the weight."""

    def interval(self, level: float) -> tuple[Float[np.ndarray, " n"], Float[np.ndarray, " n"]]:
        seen, axes = self.mean * (1 - self.unseen), tuple(range(self.mean.ndim - 1))
        lower = np.quantile(seen, (1 - level) / 2, axes)
        return lower, np.quantile(seen + self.unseen, (1 + level) / 2, axes)


def reweigh(
    values: Float[np.ndarray, "*samples units n"],
    draws: int,
    random: np.random.Generator,
    *,
    extra: float = 1.0,
    sizes: Shaped[np.ndarray, " units"] | float = 1.0,
    repeats: Shaped[np.ndarray, " units"] | float = 1.0,
) -> Reweighted:
    """Draw means of `values` over the units, afresh for each sample on the leading axes.

    Args:
        extra: The size of the extra unit, or 0 for none.
        sizes: How many cases each unit's value is the mean of.
        repeats: How many like units each stands for. Their weights sum to a gamma variable.
    """
    *samples, units, _ = values.shape
    weights = random.standard_gamma(repeats, (*samples, draws, units)) * sizes
    seen = weights.sum(axis=-1, keepdims=True)
    unseen = random.standard_exponential(seen.shape) * extra
    return Reweighted(weights @ values / seen, unseen / (seen + unseen))


def bootstrap_interval(
    rates: Float[np.ndarray, "units n"], level: float
) -> tuple[Float[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """Return the interval of `reweigh` for units of one size, in closed form: a million are quick.

    Each end is that of a beta distribution with the bootstrap's range, mean and variance.
    """

    def upper(rates: np.ndarray) -> np.ndarray:
        least = rates.min(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            points = np.vstack([(rates - least) / (1 - least), np.ones_like(least)])
            mean, variance = points.mean(axis=0), points.var(axis=0) / (len(points) + 1)
            strength = mean * (1 - mean) / variance - 1
            share = beta_quantile(mean * strength, (1 - mean) * strength, (1 + level) / 2)
        return np.where(least < 1, least + (1 - least) * share, 1)

    return 1 - upper(1 - rates), upper(rates)


def ratio_estimate(totals: ArrayLike, counts: ArrayLike = 1, *, rate: bool = True) -> Estimate:
    """Return sum(totals) / sum(counts), each with an entry for each unit, and its 95% interval.

    Whole units are reweighted, so the cases within one need not be independent. Those with a count
    of zero have no part, and without any other the estimate is undefined.

    Args:
        rate: The ratio lies in [0, 1], so the extra unit applies.
    """
    units = np.stack(np.broadcast_arrays(totals, counts), axis=-1).astype(float).reshape(-1, 2)
    units = units[units[:, 1] > 0]
    total, cases = map(float, units.sum(axis=0))
    value = total / cases if cases else math.nan
    if len(units) < (1 if rate else 2):
        return Estimate(value, math.nan, math.nan, int(cases))
    kinds, repeats = np.unique(units, axis=0, return_counts=True)
    (low,), (high,) = reweigh(
        kinds[:, :1] / kinds[:, 1:],
        _RATIO_DRAWS,
        np.random.default_rng(0),
        extra=cases / len(units) * rate,
        sizes=kinds[:, 1],
        repeats=repeats,
    ).interval(0.95)
    return Estimate(value, float(low), float(high), int(cases))
