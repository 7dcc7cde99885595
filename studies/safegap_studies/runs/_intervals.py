"""The 95% interval of a statistic that is measured once for each seed."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from safegap.uncertainty import clopper_pearson, effective_trials

MIN_SEEDS = 3
LEVEL = 0.95


@dataclasses.dataclass(frozen=True)
class Bounded:
    """A mean of cases that each lie between two bounds: by default, a difference of two shares.

    Student's interval is cut at the bounds. It is widened, where that is wider, by cases at either
    bound that are so rare that the run could have missed them all.
    """

    cases: ArrayLike
    """How many stand behind each seed's value."""
    low: float = -1
    high: float = 1
    reused: bool = False
    """All seeds meet the same cases, so another seed adds none."""


@dataclasses.dataclass(frozen=True)
class Share(Bounded):
    """A share of cases, out of `high`.

    The interval is Clopper and Pearson's, for as many independent cases as would vary as the seeds
    do, and no more than there are (Korn and Graubard, Survey Methodology 24, 1998).
    """

    low: float = 0


class Sample(NamedTuple):
    """The seeds' values in brief. With `geometric`, the mean and spread are of their logarithms."""

    mean: float
    spread: float
    seeds: int
    scale: Bounded | None
    geometric: bool

    @classmethod
    def of(cls, per_seed: ArrayLike, scale: Bounded | None, geometric: bool) -> "Sample | None":
        """One seed without a finite value leaves none: dropping it would pick seeds."""
        values = np.asarray(per_seed, dtype=float)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.log(values) if geometric else values
        if values.size == 0 or not np.isfinite(values).all():
            return None
        spread = float(values.std(ddof=1)) if np.ptp(values) else 0.0
        return cls(float(values.mean()), spread, values.size, scale, geometric)

    def inward(self, value: float) -> float:
        return math.log(value) if self.geometric else value

    def outward(self, value: float) -> float:
        return float(np.exp(value)) if self.geometric else float(value)

    def quantile(self, probability: float = (1 + LEVEL) / 2) -> float:
        return float(stdtrit(self.seeds - 1, probability))

    def ends(self) -> tuple[float, float]:
        """The interval, on the scale of `mean`."""
        mean, scale, error = self.mean, self.scale, self.spread / math.sqrt(self.seeds)
        half = self.quantile() * error
        if scale is None:
            return mean - half, mean + half
        # Seeds weigh alike whatever their counts, so the fewest cases matter most.
        harmonic = 1 / np.mean(1 / np.maximum(np.asarray(scale.cases, float), 1))
        cases = float(harmonic) * (1 if scale.reused else self.seeds)
        if isinstance(scale, Share):
            share, variance = mean / scale.high, (error / scale.high) ** 2
            if variance > 0:
                cases = min(cases, effective_trials(share, variance, self.seeds, LEVEL))
            low, high = share_interval(share, cases)
            return low * scale.high, high * scale.high
        unseen = share_interval(0, cases)[1]
        return (
            max(scale.low, mean - max(half, unseen * (mean - scale.low))),
            min(scale.high, mean + max(half, unseen * (scale.high - mean))),
        )

    def interval(self) -> tuple[float, float] | None:
        if self.seeds < MIN_SEEDS:
            return None
        low, high = self.ends()
        return self.outward(low), self.outward(high)


def share_interval(share: float, cases: float) -> tuple[float, float]:
    low, high = clopper_pearson(np.asarray(float(share)), cases, LEVEL)
    return float(low), float(high)


def mean_interval(
    per_seed: ArrayLike, *, geometric: bool = False, scale: Bounded | None = None
) -> tuple[float | None, tuple[float, float] | None]:
    """Return the mean over seeds and its interval, or None for what is undefined.

    Without a `scale` the interval is Student's.
    """
    sample = Sample.of(per_seed, scale, geometric)
    return (None, None) if sample is None else (sample.outward(sample.mean), sample.interval())
