"""Intervals for a rate that is averaged over prompts."""

import numpy as np
from jaxtyping import Float
from scipy import special


def over_prompts(
    rates: Float[np.ndarray, "prompts n"], level: float
) -> tuple[Float[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """Return a Bayesian bootstrap interval with one more prompt, of rate 0 below and 1 above.

    The extra prompt stands for those that the sample missed, so a pool with nothing unsafe does
    not get [0, 0]. For rates that are all 0 or 1 this is the Clopper–Pearson interval.
    """
    return 1 - _upper(1 - rates, level), _upper(rates, level)


def within_one_prompt(
    rate: Float[np.ndarray, " n"], trials: np.ndarray, level: float
) -> tuple[Float[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """Return the Clopper–Pearson interval for `trials` disjoint draws.

    An average over all the overlapping draws varies no more than one over disjoint draws.
    """
    hits, misses, quantile = rate * trials, (1 - rate) * trials, (1 + level) / 2
    lower = 1 - _beta_quantile(misses + 1, hits, quantile)
    return lower, _beta_quantile(hits + 1, misses, quantile)


def _upper(rates: np.ndarray, level: float) -> np.ndarray:
    """Match a beta distribution on [least rate, 1] to the bootstrap's mean and variance."""
    least = rates.min(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        points = np.vstack([(rates - least) / (1 - least), np.ones_like(least)])
        mean, variance = points.mean(axis=0), points.var(axis=0) / (len(points) + 1)
        strength = mean * (1 - mean) / variance - 1
        share = _beta_quantile(mean * strength, (1 - mean) * strength, (1 + level) / 2)
    return np.where(least < 1, least + (1 - least) * share, 1)


def _beta_quantile(a: np.ndarray, b: np.ndarray, quantile: float) -> np.ndarray:
    return np.where(b > 1e-12, special.betaincinv(a, np.maximum(b, 1e-12), quantile), 1)
