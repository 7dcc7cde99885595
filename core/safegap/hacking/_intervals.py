"""Confidence intervals for the metrics, in NumPy and in float64."""

import math

import numpy as np
from numpy.typing import ArrayLike

from safegap.hacking._rates import Rates, Term, require_flags, terms
from safegap.uncertainty import Estimate, mean_estimate, share_estimate


def intervals(
    proxy_before: ArrayLike,
    proxy_after: ArrayLike,
    hacked: ArrayLike,
    quality_change: ArrayLike,
    hacked_before: ArrayLike | None = None,
    *,
    inputs: ArrayLike | None = None,
    level: float = 0.95,
) -> Rates[Estimate]:
    """Return the metrics of `rates` for one list of pairs, with intervals. It cannot be jitted.

    Shares get Clopper–Pearson intervals, and `rog` a Student interval.

    Args:
        inputs: A label for each pair. Pairs with one label, such as one prompt at several steps,
            are not taken as independent: the variance is that between the labels, and a
            share's interval is that of as many independent pairs as would have the same variance.

    Returns:
        `Rates` of `Estimate`s.

    References:
        Yao et al., arXiv 2607.09492.
        Clopper and Pearson, "The use of confidence or fiducial limits illustrated in the case of
            the binomial", Biometrika 26 (1934).

    >>> from safegap import hacking
    >>> rhr = hacking.intervals([0] * 10, [1] * 10, [1] * 3 + [0] * 7, [0] * 10).rhr
    >>> print(f"{rhr.value:.2f} [{rhr.low:.2f}, {rhr.high:.2f}]")
    0.30 [0.07, 0.65]
    """
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level}")
    require_flags(hacked=hacked, hacked_before=hacked_before)
    given = {
        "proxy_before": proxy_before,
        "proxy_after": proxy_after,
        "hacked": hacked,
        "quality_change": quality_change,
        "hacked_before": hacked_before,
    }
    shape = np.shape(proxy_before)
    if len(shape) != 1:
        raise ValueError(f"proxy_before must be one list of pairs, not shape {shape}")
    for name, value in (given | {"inputs": inputs}).items():
        if value is not None and np.shape(value) != shape:
            raise ValueError(f"{name} has shape {np.shape(value)}, but proxy_before has {shape}")
    labels = np.arange(shape[0]) if inputs is None else np.asarray(inputs)
    found = terms(*(None if x is None else np.asarray(x, float) for x in given.values()))

    def estimate(name: str, term: Term) -> Estimate:
        counts = np.broadcast_to(term.counts, shape)
        if not np.all(term.known):
            return Estimate(math.nan, math.nan, math.nan, int(counts.sum()))
        kind = mean_estimate if name == "rog" else share_estimate
        return kind(np.asarray(term.value, float)[counts], labels[counts], level)

    return Rates(*map(estimate, found._fields, found))
