"""The study's claims. Each statistic is taken within a seed, and so within one plant."""

import functools
import statistics
from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.papers.lq_imitation.arms import SAMPLES, Arm
from safegap_studies.papers.lq_imitation.config import Config
from safegap_studies.papers.lq_imitation.lessons import slack_name
from safegap_studies.runs import Claim, Share, judge

PUBLISHED = {"infinite": 1265 / 14, "finite": 4018 / 33}
SUBOPTIMAL = 1.01


def rows_of(results: pd.DataFrame, arm: Arm) -> Any:
    """Return an arm's rows, indexed by seed."""
    chosen = np.all([results[field] == value for field, value in arm._asdict().items()], axis=0)
    return results[chosen].set_index("seed").sort_index()


def share_where(norms: Any, condition: Any) -> Any:
    """Return each seed's share of loops. A norm that was not certified leaves it undefined."""
    return norms.map(lambda x: np.nan if np.isnan(x).any() else np.mean(condition(x)))


def claims(config: Config, results: pd.DataFrame) -> list[Claim]:
    gaps = [claim for sample in SAMPLES for claim in _gaps(config, results, sample)]
    return [*gaps, _fitted(config, results), *_causes(config, results), *_loops(results)]


def _gaps(config: Config, results: pd.DataFrame, sample: str) -> list[Claim]:
    cases = (
        ("certified", "ratio", "at equal budget"),
        ("certified", "equal_ratio", "at equal training error"),
        ("published", "ratio", "at equal budget"),
        ("published", "equal_ratio", "at equal training error"),
    )
    return [
        judge(
            f"{sample.capitalize()} sample: students of the {teacher} safe teacher do much worse "
            f"on unseen tasks, {how}",
            rows_of(results, Arm(sample, teacher))[column],
            statistic="their error over that of the LQR teacher's students",
            direction="above",
            threshold=2,
            published=None if config.plant else PUBLISHED[sample],
            geometric=True,
        )
        for teacher, column, how in cases
    ]


def _fitted(config: Config, results: pd.DataFrame) -> Claim:
    """The paper's students fit their tasks. Ours are smaller, and do so only with fewer tasks."""
    share = statistics.median_low(config.shares)
    rows = rows_of(results, Arm("infinite", "certified", share=share))
    return judge(
        f"Infinite sample, {rows['tasks'].mean():,.0f} training tasks: students of the certified "
        "safe teacher do much worse on unseen tasks, at equal training error",
        rows["equal_ratio"],
        statistic="their error over that of the LQR teacher's students",
        direction="above",
        threshold=2,
        published=None if config.plant else PUBLISHED["infinite"],
        geometric=True,
    )


def _causes(config: Config, results: pd.DataFrame) -> list[Claim]:
    def unseen(*arm: Any) -> Any:
        return rows_of(results, Arm("infinite", *arm))["unseen"]

    def slope(rows: Any) -> float:
        x, y = np.log(rows["lipschitz"].to_numpy()), np.log(rows["unseen"].to_numpy())
        return float(np.cov(x, y)[0, 1] / x.var(ddof=1))

    plain = results.query("sample == 'infinite' and student == 'plain' and share == 1")
    ours = functools.partial(judge, from_paper=False)
    slack, fewest = max(config.slacks), min(config.shares)
    remedies = {
        f"A slack of {slack:g}": unseen(slack_name(slack)),
        "Giving the student γ": unseen("certified", "given γ"),
        "Predicting γ and calling the solver": unseen("certified", "predicts γ"),
    }
    return [
        ours(
            "A steeper teacher leaves a larger error on unseen tasks",
            [slope(rows) for _, rows in plain.groupby("seed")],
            statistic="the slope of log error on log Lipschitz estimate, across the teachers,",
            direction="above",
            threshold=0,
        ),
        ours(
            "More training tasks close the gap",
            (unseen("certified") / unseen("LQR"))
            / (unseen("certified", "plain", fewest) / unseen("LQR", "plain", fewest)),
            statistic=f"the ratio of errors with all tasks over that with {fewest:.1%} of them",
            direction="below",
            threshold=0.5,
            geometric=True,
        ),
        *(
            ours(
                f"{remedy} removes most of the safe student's error",
                error / unseen("certified"),
                statistic="the unseen error over that of the certified teacher's plain student",
                direction="below",
                threshold=0.5,
                geometric=True,
            )
            for remedy, error in remedies.items()
        ),
    ]


def _loops(results: pd.DataFrame) -> list[Claim]:
    safe, unsafe = (rows_of(results, Arm("infinite", t))["norms"] for t in ("certified", "LQR"))
    ours = functools.partial(judge, from_paper=False, scale=Share(safe.map(len)))
    return [
        ours(
            "Students of the certified teacher keep unseen tasks stable",
            share_where(safe, np.isfinite),
            statistic="the share of stable loops",
            direction="above",
            threshold=0.99,
        ),
        ours(
            "They lose their teacher's guarantee on many unseen tasks",
            share_where(safe, lambda norms: norms > SUBOPTIMAL),
            statistic="the share of loops whose H∞ norm is over 1% above the least γ",
            direction="above",
            threshold=0.1,
        ),
        ours(
            "They are still more robust than students of LQR on most unseen tasks",
            share_where(safe - unsafe, lambda difference: difference < 0),
            statistic="the share of tasks on which their H∞ norm is lower",
            direction="above",
            threshold=0.5,
        ),
    ]
