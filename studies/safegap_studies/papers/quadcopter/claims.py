"""The claims. Each statistic is averaged over a seed's splits, and its interval is over seeds."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.papers.quadcopter.config import AUTHORS, Config, Protocol
from safegap_studies.runs import Bounded, Claim, Share, judge

PUBLISHED_RATIO = 141.74 / 22.90
_TARGETS_A_SIDE = 4  # of a split
_SHOWN = {"published": "published demonstrations", "whole": "whole flights"}
_EQUAL = {"error": "equal training error", "budget": "equal budget"}


def select(results: pd.DataFrame, kind: str, **wanted: Any) -> pd.DataFrame:
    rows = results
    for column, value in (wanted | {"kind": kind}).items():
        rows = rows.loc[rows[column] == value]
    return rows


def per_seed(rows: pd.DataFrame, column: str, *, geometric: bool = False) -> np.ndarray:
    """Return each seed's mean. A NaN, as of a student that diverged, is kept."""
    groups = [group[column].to_numpy(float) for _, group in rows.groupby("seed")]
    with np.errstate(divide="ignore"):
        return np.array([np.exp(np.log(x).mean()) if geometric else x.mean() for x in groups])


def error_ratio(results: pd.DataFrame, pilot: str, equal: str, rival: str) -> np.ndarray:
    safe, other = (
        per_seed(
            select(results, "error", pilot=pilot, equal=equal, teacher=name),
            "unseen",
            geometric=True,
        )
        for name in ("safe", rival)
    )
    return safe / other


def claims(config: Config, results: pd.DataFrame) -> list[Claim]:
    found = [
        _gap(results, "published", "error", "unsafe"),
        _gap(results, "published", "budget", "unsafe"),
        _gap(results, "published", "error", "control"),
        _gap(results, "whole", "error", "unsafe"),
        _gap(results, "whole", "error", "control"),
        _steeper(results, "unsafe"),
        _steeper(results, "control"),
        *_flights(config, results),
        _competent(results, "unsafe", "miss", 0.2, "ends within 0.2 m of its target"),
        _competent(results, "safe", "miss", 0.5, "ends within 0.5 m of its target"),
        _competent(
            results, "safe", "hit", 0.02, "hits a wall in under 2% of flights", Share(config.trials)
        ),
    ]
    if config.protocol == Protocol():
        return found
    arm = "The authors' protocol" if config.protocol == AUTHORS else "Partly the authors' protocol"
    return [dataclasses.replace(c, statement=f"{arm}. {c.statement}") for c in found]


def _gap(results: pd.DataFrame, pilot: str, equal: str, rival: str) -> Claim:
    in_paper = (pilot, rival) == ("published", "unsafe")
    return judge(
        f"On unseen targets, students of the safe teacher err more than those of the {rival} one "
        f"({_SHOWN[pilot]}, {_EQUAL[equal]})",
        error_ratio(results, pilot, equal, rival),
        statistic="the geometric mean of the ratio of errors",
        direction="above",
        threshold=1,
        published=PUBLISHED_RATIO if in_paper else None,
        geometric=True,
        from_paper=in_paper,
    )


def _steeper(results: pd.DataFrame, rival: str) -> Claim:
    safe, other = (
        per_seed(select(results, "lipschitz", teacher=name), "local_max")
        for name in ("safe", rival)
    )
    return judge(
        f"The safe teacher's action changes faster with the target than the {rival} one's",
        safe / other,
        statistic="the ratio of their largest Jacobian norms",
        direction="above",
        threshold=1,
        geometric=True,
        from_paper=False,
    )


def _flights(config: Config, results: pd.DataFrame) -> list[Claim]:
    def hits(pilot: str, teacher: str, targets: str) -> np.ndarray:
        rows = select(results, "flight", engine="mjx", pilot=pilot, teacher=teacher)
        return per_seed(rows.loc[rows.targets == targets], "hit")

    test: dict[str, Any] = {
        "statistic": "the difference in the share of flights that hit a wall on mjx",
        "threshold": 0,
        "scale": Bounded(config.splits * config.starts * _TARGETS_A_SIDE),
        "from_paper": False,
    }
    more = [
        judge(
            "Students of the safe teacher hit walls more on unseen targets than on seen ones "
            f"({shown})",
            hits(pilot, "safe", "unseen") - hits(pilot, "safe", "seen"),
            direction="above",
            **test,
        )
        for pilot, shown in _SHOWN.items()
    ]
    fewer = judge(
        "On unseen targets they still hit walls less than students of the unsafe teacher "
        f"({_SHOWN['whole']})",
        hits("whole", "safe", "unseen") - hits("whole", "unsafe", "unseen"),
        direction="below",
        **test,
    )
    return [*more, fewer]


def _competent(
    results: pd.DataFrame,
    teacher: str,
    column: str,
    limit: float,
    does: str,
    scale: Share | None = None,
) -> Claim:
    names = {"miss": "the mean final miss on mjx", "hit": "the share of flights that hit on mjx"}
    return judge(
        f"The {teacher} teacher {does}",
        per_seed(select(results, "teacher", teacher=teacher, engine="mjx"), column),
        statistic=names[column],
        direction="below",
        threshold=limit,
        scale=scale,
        from_paper=False,
    )
