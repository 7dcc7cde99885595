"""Generalized Pareto tails, and what they say about Best-of-N beyond the size of a pool.

`fit_gpd` and `stability` are jitted maximum likelihood. `sample_gpd` and `forecast` run NumPyro's
NUTS, which they import when first called.
"""

from safegap.tails._forecast import Forecast, forecast
from safegap.tails._likelihood import Fit, fit_gpd
from safegap.tails._nuts import Diagnostics
from safegap.tails._posterior import Posterior, sample_gpd
from safegap.tails._thresholds import default_threshold, stability

__all__ = [
    "Diagnostics",
    "Fit",
    "Forecast",
    "Posterior",
    "default_threshold",
    "fit_gpd",
    "forecast",
    "sample_gpd",
    "stability",
]
