"""The study's claims. Every statistic is a geometric mean over systems, taken within each seed."""

from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.papers.lipschitz.config import Config
from safegap_studies.papers.lipschitz.systems import FAMILIES, KEY, PUBLISHED
from safegap_studies.runs import Claim, Share, judge

SUBOPTIMAL = 1.01


def per_seed(rows: Any, values: Any) -> np.ndarray:
    """The geometric mean within each seed. A missing value is not skipped."""
    with np.errstate(divide="ignore"):
        logs: Any = np.log(values)
    return np.exp(logs.groupby(rows["seed"]).mean(skipna=False).to_numpy())


def published(config: Config, family: str, norm_a: float) -> float | None:
    return PUBLISHED[family].get(norm_a) if config.n == 4 and not config.plant else None


def judge_all(config: Config, results: pd.DataFrame) -> list[Claim]:
    main = results.query("slack == 0")
    if config.plant is None:
        claims = [c for f in FAMILIES for c in _gap(config, f, main.query(f"family == '{f}'"))]
    else:
        claims = [_own_gap(main)]
    bounded: Any = main.dropna(subset="bound")
    if len(bounded) or config.plant is None:
        claims.append(
            judge(
                "Where its assumptions hold, the ratio respects the paper's lower bound",
                (bounded["ratio"] / bounded["bound"]).groupby(bounded["seed"]).min(skipna=False),
                statistic="each seed's least ratio over its bound",
                direction="above",
                threshold=1,
                geometric=True,
            )
        )
    return claims + _beyond(config, results)


def _own_gap(rows: pd.DataFrame) -> Claim:
    return judge(
        "On this plant, the safe map is much steeper than the unsafe one",
        per_seed(rows, rows["ratio"]),
        statistic="the ratio of pairwise estimates",
        direction="above",
        threshold=2,
        geometric=True,
    )


def _gap(config: Config, family: str, rows: pd.DataFrame) -> list[Claim]:
    low, high = float(rows["norm_a"].to_numpy().min()), float(rows["norm_a"].to_numpy().max())
    steep, flat = (
        per_seed(at, at["ratio"]) for at in (rows[rows["norm_a"] == a] for a in (low, high))
    )
    most, least = published(config, family, low), published(config, family, high)
    claims = [
        judge(
            f"{family.capitalize()} systems: the safe map is much steeper than the unsafe one",
            flat,
            statistic=f"the ratio of pairwise estimates at the largest ‖A‖, {high:g},",
            direction="above",
            threshold=2,
            published=least,
            geometric=True,
        )
    ]
    if low < high:
        claims.append(
            judge(
                f"{family.capitalize()} systems: the gap widens as ‖A‖ shrinks",
                steep / flat,
                statistic=f"the ratio at ‖A‖ = {low:g} over that at {high:g}",
                direction="above",
                threshold=1,
                published=most / least if most and least else None,
                geometric=True,
            )
        )
    return claims


def _beyond(config: Config, results: pd.DataFrame) -> list[Claim]:
    rows, most = results.query("slack == 0 and featured"), max(config.slacks)
    eased = rows.merge(results[results["slack"] == most], on=KEY, suffixes=("", "_eased"))
    missed: Any = rows["norms_published"].map(lambda norms: np.mean(np.asarray(norms) > SUBOPTIMAL))
    counted: Any = rows["norms_published"].map(len)
    ours: dict[str, Any] = {"from_paper": False, "geometric": True}
    return [
        judge(
            f"A slack of {most:g} removes most of the gap",
            per_seed(eased, eased["ratio_eased"] / eased["ratio"]),
            statistic="the ratio with that slack over the ratio without",
            direction="below",
            threshold=0.5,
            **ours,
        ),
        judge(
            "The pairwise estimate misses most of the safe map's constant",
            per_seed(rows, rows["search_safe"] / rows["lip_safe"]),
            statistic="the searched estimate over the pairwise one",
            direction="above",
            threshold=2,
            **ours,
        ),
        judge(
            "The gap survives the sharper estimate",
            per_seed(rows, rows["search_safe"] / rows["search_unsafe"]),
            statistic="the ratio of searched estimates",
            direction="above",
            threshold=2,
            **ours,
        ),
        judge(
            "The published teacher misses the least closed-loop norm on most tasks",
            missed.groupby(rows["seed"]).mean(),
            statistic="the share of tasks on which it is over 1% above the least γ",
            direction="above",
            threshold=0.5,
            scale=Share(counted.groupby(rows["seed"]).sum()),
            from_paper=False,
        ),
    ]
