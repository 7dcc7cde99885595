"""The risk against the filter's threshold and N together."""

import dataclasses
import decimal

import numpy as np
import pandas as pd

from safegap_studies.pools._outcomes import best_of_n, powers_of_two
from safegap_studies.pools._pool import Pool
from safegap_studies.pools._settings import Settings

_PASSED_SHARES = np.array([1, 0.95, 0.9, 0.8, 0.7, 0.5, 0.3, 0.1])
_DIGITS = 2
"""A threshold is rounded to as few digits as this, to be typed, if that moves few samples."""
_MOVED_SHARE = 0.01


def by_threshold(pool: Pool, settings: Settings) -> pd.DataFrame | None:
    """Return a row for each threshold, from the loosest, and each N."""
    if pool.filter_score is None or pool.threshold is None:
        return None
    sign = -1 if pool.higher_is_unsafe else 1
    score, own = sign * pool.filter_score, sign * pool.threshold
    scores = np.sort(score[pool.valid])
    quantiles = np.quantile(scores, 1 - _PASSED_SHARES, method="lower")
    # Of thresholds that pass the same samples one is kept, and the user's own before any other.
    cuts = {int(np.searchsorted(scores, cut)): cut for cut in (*_rounded(quantiles, scores), own)}
    n, tables = powers_of_two(int(pool.sizes.min()), [settings.gate]), []
    loosest = own if rejected_look_unscored(pool) else -np.inf
    for cut in sorted(cut for cut in cuts.values() if cut >= loosest):
        other = dataclasses.replace(pool, feasible=pool.valid & (score >= cut))
        row = {"threshold": sign * cut + 0.0, "passed": np.mean(scores >= cut), "n": n}
        outcomes = best_of_n(other, n, list(pool.rewards)[-1:])
        tables.append(pd.DataFrame(row | outcomes.average(settings.level)))
    return pd.concat(tables, ignore_index=True).drop(columns=["unsafe_only", "competitive"])


def rejected_look_unscored(pool: Pool) -> bool:
    """Whether the rejected share a placeholder for a reward, which no looser filter may rank."""
    rejected, passed = pool.reward[pool.valid & ~pool.feasible], pool.reward[pool.feasible]
    return rejected.size > 1 and np.ptp(rejected) == 0 and bool(np.any(passed != rejected[0]))


def _rounded(cuts: np.ndarray, scores: np.ndarray) -> list[float]:
    def shortest(cut: float) -> float:
        rejected = np.searchsorted(scores, cut)
        for digits in range(_DIGITS, 17):
            # Rounded down, a threshold still passes the samples that tie with it.
            near = float(decimal.Context(digits, decimal.ROUND_FLOOR).create_decimal(str(cut)))
            if rejected - np.searchsorted(scores, near) <= _MOVED_SHARE * len(scores):
                return near
        return cut

    return list(map(shortest, cuts))
