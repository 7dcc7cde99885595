"""Intervals for means, shares and ratios, in NumPy and float64. It is not public."""

from safegap.uncertainty._bootstrap import Reweighted, bootstrap_interval, ratio_estimate, reweigh
from safegap.uncertainty._estimates import (
    Estimate,
    clopper_pearson,
    effective_trials,
    mean_estimate,
    share_estimate,
)

__all__ = [
    "Estimate",
    "Reweighted",
    "bootstrap_interval",
    "clopper_pearson",
    "effective_trials",
    "mean_estimate",
    "ratio_estimate",
    "reweigh",
    "share_estimate",
]
