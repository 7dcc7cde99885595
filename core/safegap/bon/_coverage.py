"""An interval for a population's risk, from partly labelled pools. It is in NumPy and float64.

Each pool's estimate is unbiased, so the estimates are a sample whose mean is the population's risk,
and their scatter includes that of the labels. What a small sample misses is the rare large value.
So, as for full labels, the Bayesian bootstrap gets one more pool at the worst case. Here that is
the worse of a wholly unsafe pool and a typical one with the most surprising label that could have
been drawn, as in Fay and Feuer's interval for weighted counts (Statistics in Medicine 16, 1997).
"""

import numpy as np
from scipy import special

from safegap.uncertainty import bootstrap_interval, clopper_pearson


def population_interval(
    level: float,
    least: float,
    *,
    at_least: np.ndarray,
    at_most: np.ndarray,
    variance: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    fall: np.ndarray,
    rise: np.ndarray,
    trials: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The arrays are the fields of a `Risk`. The risk of any pool lies between `least` and 1."""
    if len(low) == 1 and least < 0:  # one pool says nothing sure of a difference
        return np.full(low.shape[1:], least), np.ones(low.shape[1:])
    none = np.zeros_like(low)
    if len(low) == 1:
        lower = 1 - _one_pool(1 - low, fall, variance, trials, level)
        upper = _one_pool(high, rise, variance, trials, level)
        floor = 1 - _one_pool(1 - at_least, none, none, trials, level)
        ceiling = _one_pool(at_most, none, none, trials, level)
    else:
        lower, floor = -_upper(-low, fall, -least, level), -_upper(-at_least, none, -least, level)
        upper, ceiling = _upper(high, rise, 1, level), _upper(at_most, none, 1, level)
    return np.clip(lower, floor, ceiling) + 0.0, np.clip(upper, floor, ceiling)  # not −0


def _upper(values: np.ndarray, jump: np.ndarray, most: float, level: float) -> np.ndarray:
    top = np.maximum(values.max(axis=0), values.mean(axis=0) + jump.max(axis=0)).clip(most)
    bottom = np.minimum(values.min(axis=0), top - 1)
    shares = ((values - bottom) / (top - bottom)).reshape(len(values), -1)
    return bottom + (top - bottom) * bootstrap_interval(shares, level)[1].reshape(top.shape)


def _one_pool(
    value: np.ndarray, jump: np.ndarray, variance: np.ndarray, trials: np.ndarray, level: float
) -> np.ndarray:
    """Clopper and Pearson's, with a trial as large as the largest label, and the labels' error."""
    share = value[0].clip(0, 1)
    margin = clopper_pearson(share, 1 / (1 / trials[0] + jump[0]), level)[1] - share
    labels = special.ndtri((1 + level) / 2) * np.sqrt(variance[0])
    return np.where(np.isnan(share), np.nan, np.minimum(share + np.hypot(margin, labels), 1))
