"""From each prompt's posterior rates to the band of their average."""

import chex
import numpy as np
from jaxtyping import Float

from safegap.uncertainty import reweigh

_REWEIGHTINGS = 10
_DRIFT_PER_DOUBLING = 0.1
"""No real tail is exactly generalized Pareto. With many prompts the posterior shrinks and that
error does not, so the rate's log-odds get this standard deviation for each doubling past the pool's
size. It is about the error seen on simulated pools of 700 prompts."""


def summarise(
    rates: Float[np.ndarray, "draws prompts n"],
    reach: Float[np.ndarray, " n"],
    level: float,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the median, the population's band, and draws for these prompts alone.

    `reach` is n over the pool's size. The band is a Bayesian bootstrap over prompts. A single
    prompt stands for itself alone.
    """
    draws, prompts, sizes = rates.shape
    chex.assert_shape(reach, (sizes,))
    drift = _DRIFT_PER_DOUBLING * np.log2(np.maximum(reach, 1))
    odds_ratio = np.exp(drift * random.standard_normal((draws, _REWEIGHTINGS, 1)))
    drawn = reweigh(rates, _REWEIGHTINGS, random, extra=float(prompts > 1))
    lower, upper = drawn._replace(mean=_shifted(drawn.mean, odds_ratio)).interval(level)
    own = rates.mean(axis=1)
    return np.median(own, axis=0), lower, upper, _shifted(own, odds_ratio[:, 0])


def _shifted(rate: np.ndarray, odds_ratio: np.ndarray) -> np.ndarray:
    return np.minimum(rate * odds_ratio / (1 - rate + rate * odds_ratio), 1)
