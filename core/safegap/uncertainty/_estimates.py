"""Student's and Clopper and Pearson's intervals, for values that may come in clusters."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

_NO_MASS = 1e-12


class Estimate(NamedTuple):
    """A metric with its interval. What is undefined is NaN."""

    value: float
    low: float
    high: float
    pairs: int
    """How many pairs it is the mean of."""


def clopper_pearson(
    share: np.ndarray, trials: ArrayLike, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the interval of a share of independent trials, whose number need not be whole."""
    hits, misses, quantile = share * trials, (1 - share) * trials, (1 + level) / 2
    return 1 - beta_quantile(misses + 1, hits, quantile), beta_quantile(hits + 1, misses, quantile)


def beta_quantile(a: np.ndarray, b: np.ndarray, quantile: float) -> np.ndarray:
    """With b = 0 all the mass is at 1."""
    return np.where(b > _NO_MASS, special.betaincinv(a, np.maximum(b, _NO_MASS), quantile), 1)


def mean_estimate(
    values: np.ndarray, labels: np.ndarray, level: float, pairs: np.ndarray | None = None
) -> Estimate:
    """`pairs` says how many pairs each value is the mean of, by default one."""
    pairs = np.ones(len(values)) if pairs is None else pairs
    mean, variance, groups = _mean_and_variance(values, labels, pairs)
    half = float(special.stdtrit(groups - 1, (1 + level) / 2) * math.sqrt(variance))
    return Estimate(mean, mean - half, mean + half, int(pairs.sum()))


def share_estimate(
    values: np.ndarray, labels: np.ndarray, level: float, pairs: np.ndarray | None = None
) -> Estimate:
    """Clopper–Pearson, for as many independent pairs as would have the same variance."""
    pairs = np.ones(len(values)) if pairs is None else pairs
    share, variance, groups = _mean_and_variance(values, labels, pairs)
    if groups == 0:
        return Estimate(math.nan, math.nan, math.nan, 0)
    size = groups
    if groups < len(values) and variance > 0:
        size = min(effective_trials(share, variance, groups, level), len(values))
    low, high = clopper_pearson(np.asarray(share), size, level)
    return Estimate(share, float(low), float(high), int(pairs.sum()))


def effective_trials(share: float, variance: float, groups: int, level: float) -> float:
    """How many independent trials would give a share the variance that its groups show."""
    # The variance is itself estimated, which Student's quantile allows for.
    quantile = (1 + level) / 2
    doubt = (special.ndtri(quantile) / special.stdtrit(groups - 1, quantile)) ** 2
    return float(doubt * share * (1 - share) / variance)


def _mean_and_variance(
    values: np.ndarray, labels: np.ndarray, pairs: np.ndarray
) -> tuple[float, float, int]:
    """Return the mean, its cluster-robust variance, and the number of labels."""
    if len(values) == 0:
        return math.nan, math.nan, 0
    mean = float(np.average(values, weights=pairs))
    sums = np.bincount(np.unique(labels, return_inverse=True)[1], pairs * (values - mean))
    if len(sums) < 2:
        return mean, math.nan, 1
    return mean, float(np.sum((sums / pairs.sum()) ** 2)) * len(sums) / (len(sums) - 1), len(sums)
