"""The study's report."""

from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.papers.lipschitz import figures
from safegap_studies.papers.lipschitz.claims import SUBOPTIMAL, per_seed, published
from safegap_studies.papers.lipschitz.config import Config
from safegap_studies.papers.lipschitz.systems import OWN
from safegap_studies.runs import Page, Prose, mean_interval, with_interval


def describe(config: Config, results: pd.DataFrame) -> Page:
    main, featured = results.query("slack == 0"), results.query("featured")
    rows = featured.query("slack == 0")
    tasks, failed = int(main["tasks"].to_numpy().sum()), int(main["failed"].to_numpy().sum())
    prose = Prose(__file__, config=config, bounded="bound" in main.dropna(axis="columns"))
    gaps = _by_norm(main, lambda family, a, at: _gap_row(config, family, a, at))
    if config.plant:
        gaps = gaps.dropna(axis="columns", how="all")
    over_norms = None if config.plant else figures.gap(config, main)
    norms = pd.DataFrame([_norms_row(rows, teacher) for teacher in figures.TEACHERS])
    sections = [
        prose.section("gap", over_norms, gaps, featured=len(rows)),
        prose.section("slack", figures.slack(config, featured), _by_norm(featured, _slack_row)),
        prose.section("estimates", figures.estimates(rows), _by_norm(rows, _estimates_row)),
        prose.section("norms", figures.norms(rows), norms),
    ]
    return prose.page(sections, tasks=tasks, failed=failed, systems=len(main))


def _by_norm(rows: pd.DataFrame, row: Any) -> pd.DataFrame:
    groups: Any = rows.groupby(["family", "norm_a"])
    table = pd.DataFrame([{"Family": f, "‖A‖": a} | row(f, a, at) for (f, a), at in groups])
    return table.drop(columns="Family") if OWN in set(table["Family"]) else table


def _mean(rows: pd.DataFrame, values: Any, interval: bool = True) -> Any:
    mean, limits = mean_interval(per_seed(rows, values), geometric=True)
    return with_interval(mean, limits) if interval else mean


def _gap_row(config: Config, family: str, norm_a: float, rows: pd.DataFrame) -> dict[str, Any]:
    featured = rows.query("featured")
    return {
        "Paper": published(config, family, norm_a),
        "Certified [95%]": _mean(rows, rows["ratio"]),
        "Published, rebuilt [95%]": _mean(
            featured, featured["lip_published"] / featured["lip_unsafe"]
        ),
        "Lower bound": rows["bound"].min(),
    }


def _slack_row(_family: str, _norm_a: float, rows: pd.DataFrame) -> dict[str, Any]:
    return {
        f"Slack {slack:g}": _mean(at, at["ratio"], False) for slack, at in rows.groupby("slack")
    }


def _estimates_row(_family: str, _norm_a: float, rows: pd.DataFrame) -> dict[str, Any]:
    shortfalls = {
        f"{teacher.capitalize()}: {kind} ÷ pairwise": _mean(
            rows, rows[f"{kind}_{teacher}"] / rows[f"lip_{teacher}"], False
        )
        for teacher in ("unsafe", "safe")
        for kind in ("local", "search")
    }
    return shortfalls | {
        "Safe still growing": f"{int(rows['growing_safe'].to_numpy().sum())} of {len(rows)}"
    }


def _norms_row(rows: pd.DataFrame, teacher: str) -> dict[str, Any]:
    norms, lqr = (np.concatenate(list(rows[f"norms_{name}"])) for name in (teacher, "unsafe"))
    return {
        "Teacher": figures.TEACHERS[teacher][0],
        "Median norm ÷ least γ": f"{np.nanmedian(norms):.6g}",
        "Over 1% above it": f"{np.mean(norms > SUBOPTIMAL):.0%}",
        "Worse than LQR": f"{np.mean(norms > lqr * (1 + 1e-8)):.0%}",
        "Unstable": f"{np.mean(np.isinf(norms)):.1%}",
        "Not computed": f"{np.isnan(norms).sum()} of {len(norms):,}",
    }
