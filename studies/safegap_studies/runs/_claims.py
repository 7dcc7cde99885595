"""Claims, and the one rule that gives them their verdicts."""

import dataclasses
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

MIN_SEEDS = 3
VERDICTS = ("holds", "fails", "inconclusive")


@dataclasses.dataclass(frozen=True)
class Claim:
    statement: str
    published: float | None
    measured: float | None
    interval: tuple[float, float] | None
    verdict: Literal["holds", "fails", "inconclusive"]
    test: str
    """The statistic, direction and threshold, in words."""
    seeds: int
    size: Literal["agrees", "differs"] | None
    """Whether the interval covers the published figure. It has no part in the verdict."""
    from_paper: bool = True


def mean_interval(
    per_seed: ArrayLike, *, geometric: bool = False
) -> tuple[float | None, tuple[float, float] | None]:
    """Return the mean over seeds and its 95% Student interval, or None for what is undefined.

    One seed without a finite value leaves both undefined: dropping it would pick seeds.
    """
    values = np.asarray(per_seed, dtype=float)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.log(values) if geometric else values
    if values.size == 0 or not np.isfinite(values).all():
        return None, None
    back = np.exp if geometric else np.asarray
    mean = values.mean()
    if values.size < MIN_SEEDS:
        return float(back(mean)), None
    half = stdtrit(values.size - 1, 0.975) * values.std(ddof=1) / np.sqrt(values.size)
    return float(back(mean)), (float(back(mean - half)), float(back(mean + half)))


def judge(
    statement: str,
    per_seed: ArrayLike,
    *,
    statistic: str,
    direction: Literal["above", "below"],
    threshold: float,
    published: float | None = None,
    geometric: bool = False,
    from_paper: bool = True,
) -> Claim:
    """Judge that a statistic, measured once per seed, is above or below a threshold."""
    measured, interval = mean_interval(per_seed, geometric=geometric)
    verdict, size = "inconclusive", None
    if interval is not None:
        low, high = interval
        if low > threshold or high < threshold:
            verdict = "holds" if (low > threshold) == (direction == "above") else "fails"
        if published is not None:
            size = "agrees" if low <= published <= high else "differs"
    statement, test = f"{statement.rstrip('.')}.", f"{statistic} is {direction} {threshold:g}"
    seeds = np.size(per_seed)
    return Claim(statement, published, measured, interval, verdict, test, seeds, size, from_paper)


def unjudged(claim: Claim, reason: str) -> Claim:
    """Keep a claim's figures, and withhold its verdict for a reason that the report gives."""
    test = f"{claim.test}. It is not judged, as {reason}"
    return dataclasses.replace(claim, verdict="inconclusive", size=None, test=test)
