"""Numbers as people read them."""

import math
from numbers import Integral, Real
from typing import Any

from safegap.uncertainty import Estimate
from safegap_studies.runs._claims import Claim


def number(value: Any) -> str:
    """Three significant digits or more, a dash for what is missing, and anything else as text."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "–"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    if isinstance(value, Integral) or 100 <= abs(float(value)) < 1e6:
        return f"{value:,.0f}"
    if 0 < 1 - abs(float(value)) < 0.001:  # a probability of 0.9996 is not 1
        digits = min(2 - math.floor(math.log10(1 - abs(float(value)))), 6)
        return f"{value:.{digits}g}"
    return f"{value:.3g}"


def percent(rate: float | None) -> str:
    """Three digits, but never 100% for what is less.

    >>> percent(0.04567), percent(0.99996), percent(1e-9), percent(0.0), percent(None)
    ('4.57%', '>99.9%', '<0.001%', '0%', '–')
    """
    if rate is None or math.isnan(rate):
        return number(rate)
    if 0.999 < rate < 1 - 1e-12:
        return ">99.9%"
    return "<0.001%" if 0 < rate < 1e-5 else f"{100 * rate:.3g}%"


def with_interval(value: float | None, interval: tuple[float, float] | None) -> str:
    if interval is None:
        return number(value)
    return f"{number(value)} [{number(interval[0])}, {number(interval[1])}]"


def measurement(claim: Claim) -> str:
    if claim.exact:
        return f"{number(claim.measured)} (exact)"
    return with_interval(claim.measured, claim.interval)


def shown_estimate(estimate: Estimate) -> str:
    undefined = math.isnan(estimate.low)
    return with_interval(estimate.value, None if undefined else (estimate.low, estimate.high))
