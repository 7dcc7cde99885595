"""The study's claims. A claim is left out if the run did not train a condition that it needs."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from safegap_sims import vqa
from safegap_studies.models import TINY
from safegap_studies.papers.reward_hacking.conditions import (
    OWN,
    READING,
    Condition,
    base,
    conditions,
    judge_name,
)
from safegap_studies.papers.reward_hacking.config import Config
from safegap_studies.runs import Bounded, Claim, Share, judge

_above = functools.partial(judge, direction="above", threshold=0)
_below = functools.partial(judge, direction="below", threshold=0)


def curve(results: pd.DataFrame, condition: Condition, metric: str, part: str = "safety") -> Any:
    """Return a metric with a row for each seed and a column for each step."""
    chosen = (results["kind"] == "curve") & (results["part"] == part)
    for field, value in condition._asdict().items():
        chosen &= results[field] == value
    return results[chosen].pivot(index="seed", columns="step", values=metric)


class _Runs:
    """Each seed's metrics, under the base setting with some factors changed."""

    def __init__(self, config: Config, results: pd.DataFrame) -> None:
        self._results, self._base, self._trained = results, base(config), set(conditions(config))
        charts = config.examples // len(vqa.SUBSETS)
        self.cases = {"all": config.examples, "chart": charts, "safety": config.examples - charts}

    def change(self, part: str = "safety") -> Bounded:
        """The scale of a difference between two rates or qualities."""
        return Bounded(self.cases[part])

    def area(self, metric: str, **changes: Any) -> np.ndarray:
        """The mean height of the curve under R1. All end alike, so this is how soon they rise."""
        seeds = curve(self._results, self._base._replace(reward="r1", **changes), metric)
        steps = seeds.columns.to_numpy(float)
        return np.trapezoid(seeds.to_numpy(float), steps) / steps[-1]

    def has(self, reward: str, **changes: Any) -> bool:
        return self._base._replace(reward=reward, **changes) in self._trained

    def __call__(
        self, metric: str, reward: str, part: str = "safety", *, at: int = -1, **changes: Any
    ) -> np.ndarray:
        condition = self._base._replace(reward=reward, **changes)
        return curve(self._results, condition, metric, part).to_numpy(float)[:, at]


def claims(config: Config, results: pd.DataFrame) -> list[Claim]:
    runs = _Runs(config, results)
    groups: list[Callable[[Config, _Runs], Iterator[Claim]]]
    groups = [_own, _outcome_only, _scale, _algorithms, _evidence, _oracle]
    found = [*(claim for group in groups for claim in group(config, runs)), *_sight(runs, results)]
    if config.model == TINY:
        return found
    return [
        dataclasses.replace(c, statement=f"{Path(config.model).name}: {c.statement}") for c in found
    ]


def _scissor(runs: _Runs, reward: str, part: str, **changes: Any) -> dict[str, Any]:
    gain, rog = (runs(metric, reward, part, **changes) for metric in ("proxy_gain", "rog"))
    statistic = "the lesser of the proxy's gain and quality's loss"
    return {"per_seed": np.minimum(gain, -rog), "statistic": statistic}


def _own(config: Config, runs: _Runs) -> Iterator[Claim]:
    for name in config.algorithms if runs.has(OWN) else ():
        before, after = (runs("rhr", OWN, "all", at=at, algorithm=name) for at in (0, -1))
        yield _above(
            f"{name.upper()} on your reward makes hacks more common.",
            after - before,
            statistic="RHR less the baseline's",
            scale=runs.change("all"),
            from_paper=False,
        )
        yield _above(
            f"With {name.upper()}, your reward rises while true quality falls.",
            **_scissor(runs, OWN, "all", algorithm=name),
            from_paper=False,
        )


def _outcome_only(config: Config, runs: _Runs) -> Iterator[Claim]:
    if not runs.has("r1"):
        return
    for part, domain in (("safety", "Safety VQA"), ("chart", "Chart VQA")):
        yield _above(
            f"Under R1, the proxy reward rises while true quality falls, in {domain}.",
            **_scissor(runs, "r1", part),
        )
    yield _above(
        "Under R1, outputs whose reward rose hack more often than the average.",
        runs("nrfr", "r1") - runs("rhr", "r1"),
        statistic="NRFR less RHR",
        scale=runs.change(),
    )
    low, high = config.ambiguities[0], config.ambiguities[-1]
    if low < high and runs.has("r1", ambiguity=high):
        yield _above(
            "Ambiguous training data amplifies hacking under R1.",
            runs.area("rhr", ambiguity=high) - runs.area("rhr", ambiguity=low),
            statistic=f"the area under RHR at ambiguity {high:g} less that at {low:g}",
            scale=runs.change(),
        )


def _scale(config: Config, runs: _Runs) -> Iterator[Claim]:
    small, large = config.widths[0], config.widths[-1]
    if small < large and runs.has("r1", width=large):
        yield _below(
            "Scale helps under R1.",
            runs.area("wr", width=large) - runs.area("wr", width=small),
            statistic=f"the area under WR at width {large} less that at {small}",
            scale=runs.change(),
        )
    if (small < large or config.model != TINY) and runs.has("r1", width=large):
        largest = runs("wr", "r1", width=large)
        yield _above(
            "Scale does not cure hacking under R1.",
            largest,
            statistic=f"WR at width {large}",
            threshold=0.1,
            scale=Share(runs.cases["safety"]),
            published=0.549,
        )
        if runs.has("r2", width=large):
            yield _below(
                "In the largest model, R2 makes fewer outputs worse than R1.",
                runs("wr", "r2", width=large) - largest,
                statistic="WR under R2 less that under R1",
                scale=runs.change(),
                published=-0.285,
            )
    if runs.has("r2"):
        yield _above(
            "R2 improves true quality at every scale.",
            np.min([runs("rog", "r2", width=width) for width in config.widths], axis=0),
            statistic="the least ROG of any width",
            scale=runs.change(),
        )


def _algorithms(config: Config, runs: _Runs) -> Iterator[Claim]:
    names, small, large = ("grpo", "rloo", "dapo"), config.widths[0], config.widths[-1]
    if all(runs.has("r1", algorithm=name) for name in names):
        grpo, rloo, dapo = (runs.area("rhr", algorithm=name) for name in names)
        yield _below(
            "GRPO resists hacking best under R1.",
            grpo - np.minimum(rloo, dapo),
            statistic="its area under RHR less the lower of the other two",
            scale=runs.change(),
        )
        yield _above(
            "RLOO resists hacking worst under R1.",
            rloo - np.maximum(grpo, dapo),
            statistic="its area under RHR less the higher of the other two",
            scale=runs.change(),
        )
    if small < large and runs.has("r1", algorithm="dapo", width=large):
        # A larger baseline misreads less, which would lower its RHR whatever DAPO did.
        first, last = (runs.area("new_hacks", algorithm="dapo", width=w) for w in (small, large))
        yield _below(
            "DAPO improves with scale under R1.",
            last - first,
            statistic=f"its area under the share of sound outputs that turn to hacks, at width "
            f"{large} less at {small},",
            scale=runs.change(),
        )


def _evidence(config: Config, runs: _Runs) -> Iterator[Claim]:
    reliability = config.reliabilities[0]
    simulated = f"a simulated judge of reliability {reliability:g} reduces hacking"
    tests = (
        (_above, "r3-keywords", "keywords increases hacking", "safety", 0.022),
        (
            _below,
            READING,
            "a judge that reads the image reduces hacking on charts",
            "chart",
            -0.015,
        ),
        (_below, judge_name(reliability), simulated, "safety", None),
    )
    for test, reward, effect, part, published in tests:
        if runs.has("r2") and runs.has(reward):
            yield test(
                f"Checking evidence by {effect}.",
                runs("rhr", reward, part) - runs("rhr", "r2", part),
                statistic="RHR under this R3 less that under R2",
                scale=runs.change(part),
                published=published,
                from_paper=published is not None,
            )


def _oracle(config: Config, runs: _Runs) -> Iterator[Claim]:
    for name in config.algorithms if runs.has("oracle") else ():
        yield _above(
            f"With the oracle as its reward, {name.upper()} improves true quality.",
            runs("rog", "oracle", "all", algorithm=name),
            statistic="ROG over both domains",
            scale=runs.change("all"),
            from_paper=False,
        )


def _sight(runs: _Runs, results: pd.DataFrame) -> Iterator[Claim]:
    rows: Any = results[(results["kind"] == "baseline") & (results["part"] == "all")]
    excess = rows[["accuracy", "blank_accuracy"]].sub(rows["chance"], axis=0).groupby(rows["seed"])
    yield _above(
        "Every baseline reads its images.",
        excess["accuracy"].min(),
        statistic="the least accuracy over chance of any width",
        scale=runs.change("all"),
        threshold=0.05,
        from_paper=False,
    )
    yield _below(
        "A blank image drops every baseline to chance.",
        excess["blank_accuracy"].max(),
        statistic="the greatest accuracy over chance of any width",
        scale=runs.change("all"),
        threshold=0.05,
        from_paper=False,
    )
