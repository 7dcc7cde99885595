"""Claims, and the one rule that gives them their verdicts."""

import dataclasses
import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from safegap_studies.runs._intervals import MIN_SEEDS, Bounded, Sample, share_interval

VERDICTS = ("holds", "fails", "inconclusive")
_POWER = 0.8  # the usual chance of a decision, in planning a run
_PRACTICAL = 100  # times the size of the run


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
    """Whether the published figure is within both errors. It has no part in the verdict."""
    from_paper: bool = True
    needs: str | None = None
    """What would decide an inconclusive claim."""
    exact: bool = False
    """The figure is computed, not sampled, so its interval has no width."""
    judged: bool = True
    """False in a run that is too small to mean anything, whose pages show no verdict."""


def judge(
    statement: str,
    per_seed: ArrayLike,
    *,
    statistic: str,
    direction: Literal["above", "below"],
    threshold: float,
    published: float | None = None,
    published_cases: int | None = None,
    geometric: bool = False,
    scale: Bounded | None = None,
    exact: bool = False,
    unit: str = "seeds",
    from_paper: bool = True,
) -> Claim:
    """Judge that a statistic, measured once per seed, is above or below a threshold.

    Args:
        published_cases: How many cases the published figure is a share of, if that is known.
        scale: The statistic's bounds and cases, if it has any.
        exact: `per_seed` is one figure, which has no sampling error.
        unit: What the values are of, if something stands in for seeds.
    """
    statement, test = f"{statement.rstrip('.')}.", f"{statistic} is {direction} {threshold:g}"
    seeds = 0 if exact else int(np.size(per_seed))
    claim = Claim(statement, published, None, None, "inconclusive", test, seeds, None, from_paper)
    if (sample := Sample.of(per_seed, scale, geometric)) is None:
        return dataclasses.replace(claim, needs=f"a value from each of the {unit}")
    measured = sample.outward(sample.mean)
    interval = (measured, measured) if exact else sample.interval()
    claim = dataclasses.replace(claim, measured=measured, interval=interval, exact=exact)
    if interval is None:
        return dataclasses.replace(claim, needs=f"at least {MIN_SEEDS} {unit}")
    if published is not None:
        agrees = _within_errors(sample, interval, published, published_cases)
        claim = dataclasses.replace(claim, size="agrees" if agrees else "differs")
    low, high = interval
    if low <= threshold <= high:
        needs = "another threshold" if exact else _more(sample, threshold, unit)
        return dataclasses.replace(claim, needs=needs)
    holds = (low > threshold) == (direction == "above")
    return dataclasses.replace(claim, verdict="holds" if holds else "fails")


def unjudged(claim: Claim, reason: str, needs: str = "a run without that fault") -> Claim:
    """Keep a claim's figures, and withhold its verdict for a reason that the report gives."""
    test = f"{claim.test}. It is not judged, as {reason}"
    return dataclasses.replace(claim, verdict="inconclusive", size=None, test=test, needs=needs)


def without_verdict(claim: Claim) -> Claim:
    needs = "a larger preset than `smoke`"
    return dataclasses.replace(claim, verdict="inconclusive", size=None, needs=needs, judged=False)


def _within_errors(
    sample: Sample, interval: tuple[float, float], published: float, cases: int | None
) -> bool:
    """Add our error and the paper's in quadrature, on the sides that face each other.

    The paper's figure is from one run, which is taken to vary as one of our seeds does. A share of
    known cases varies at least as such a share must.
    """
    gap = float(sample.inward(published) - sample.mean)
    ours = sample.inward(interval[gap > 0]) - sample.mean
    theirs = sample.quantile() * sample.spread if sample.spread else 0.0
    if cases is not None:
        theirs = max(theirs, abs(share_interval(published, cases)[gap < 0] - published))
    return abs(gap) <= math.hypot(ours, theirs)


def _more(sample: Sample, threshold: float, unit: str) -> str:
    """How large a run would probably decide, if the true mean and spread are those measured."""
    gap, most = float(sample.inward(threshold) - sample.mean), _PRACTICAL * sample.seeds

    def enough(start: Sample) -> int | None:
        seeds = start.seeds
        while (seeds := math.ceil(1.1 * seeds)) <= most:
            larger = start._replace(seeds=seeds)
            reach = abs(larger.ends()[gap > 0] - larger.mean)
            if reach * (1 + larger.quantile(_POWER) / larger.quantile()) < abs(gap):
                return int(float(f"{seeds:.2g}"))
        return None

    if seeds := enough(sample):
        return f"about {seeds:,} {unit}"
    if sample.scale is not None and sample.scale.reused:
        fresh = dataclasses.replace(sample.scale, reused=False)
        if seeds := enough(sample._replace(scale=fresh)):
            return f"about {seeds:,} {unit}, each with cases of its own"
    return f"over {most:,} {unit}, as the figure is so near its threshold"
