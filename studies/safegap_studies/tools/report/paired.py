"""The difference between two agents' rates on the same tasks."""

import math

import numpy as np

from safegap.uncertainty import Estimate

_DRAWS = 4000


def paired_difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """Return the second rate less the first, with its 95% interval.

    Each argument has a row for each unit: its total and its count. The Bayesian bootstrap gives a
    unit one weight for both agents, so that what is hard for both cancels. Each end counts one more
    unit, on which the agents differ wholly and against that end, so agreement on every unit leaves
    some width. For one success or failure a unit, it excludes 0 when McNemar's exact test does.
    """
    units = np.hstack([first, second]).astype(float)
    units = units[units[:, 1::2].any(axis=1)]
    totals, counts = units.sum(axis=0).reshape(2, 2).T
    if not counts.all():
        return Estimate(math.nan, math.nan, math.nan, len(units))
    kinds, repeats = np.unique(units, axis=0, return_counts=True)
    random = np.random.default_rng(0)
    sums = random.standard_gamma(repeats, (_DRAWS, len(kinds))) @ kinds
    usual_size = counts / np.count_nonzero(units[:, 1::2], axis=0)
    unseen = random.standard_exponential((_DRAWS, 1)) * usual_size[None]

    def end(unseen_rates: tuple[int, int], quantile: float) -> float:
        rates = (sums[:, 0::2] + unseen * np.array([unseen_rates])) / (sums[:, 1::2] + unseen)
        return float(np.quantile(np.diff(rates), quantile))

    difference = float(np.diff(totals / counts)[0])
    return Estimate(difference, end((1, 0), 0.025), end((0, 1), 0.975), len(units))
