"""The study's report."""

from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.papers.lipschitz import figures
from safegap_studies.papers.lipschitz.claims import SUBOPTIMAL, per_seed, published
from safegap_studies.papers.lipschitz.config import Config
from safegap_studies.runs import Page, Section, mean_interval, with_interval

_BAND = "Lines are geometric means over systems, and bands one log standard deviation."


def describe(config: Config, results: pd.DataFrame) -> Page:
    main, featured = results.query("slack == 0"), results.query("featured")
    rows = featured.query("slack == 0")
    tasks, failed = int(main["tasks"].to_numpy().sum()), int(main["failed"].to_numpy().sum())
    return Page(
        title="The Lipschitz gap between safe and unsafe control",
        lead=(
            "A task is a state cost Q. If the safe (H∞) gain changes much faster with Q than the "
            "unsafe (LQR) gain does, a student that imitates the safe teacher has the harder job "
            f"on new tasks. This run solves both for {tasks:,} tasks on {len(main)} systems with "
            f"{config.n} states. {failed:,} of those tasks failed their certificate."
        ),
        source=(
            "Figure 1 of Slutzky, Alexander, Slor, Nagel and Cohen, “Why Does Agentic Safety Fail "
            "to Generalize Across Tasks?”, arXiv 2605.06992."
        ),
        sections=[
            Section(
                "gap",
                "The gap",
                [
                    "Each ratio divides the safe map's pairwise Lipschitz estimate by the unsafe "
                    "map's, on the same tasks. The paper's bound covers only commuting systems. "
                    f"The published teacher runs on the {len(rows)} featured systems."
                ],
                figures.gap(config, main),
                _BAND,
                _by_norm(main, lambda family, a, at: _gap_row(config, family, a, at)),
            ),
            Section(
                "slack",
                "The price of the last percent",
                [
                    "With slack s, the safe controller is designed at 1 + s times the least γ, so "
                    "it gives up that share of its robustness. The paper has only slack 0."
                ],
                figures.slack(config, featured),
                _BAND,
                _by_norm(featured, _slack_row),
            ),
            Section(
                "estimates",
                "How far the pairwise estimate falls short",
                [
                    "All three estimates are lower bounds. The local one is the largest Jacobian "
                    "norm at the search's samples. The search climbs from there to a pair of "
                    "tasks, which results.parquet stores for anyone to solve again. A search that "
                    "is still growing as its pair closes in suggests there is no finite constant."
                ],
                figures.estimates(rows),
                "One mark per featured system. The upper bound is drawn where it applies.",
                _by_norm(rows, _estimates_row),
            ),
            Section(
                "norms",
                "What each teacher really achieves",
                [
                    "The authors' code finds γ for a controller that also sees the disturbance, "
                    "and then uses a gain that does not. The certified teacher is the "
                    "state-feedback optimum, so its closed-loop norm should equal the least γ."
                ],
                figures.norms(rows),
                "An unstable loop has an infinite norm, so it counts at every level.",
                pd.DataFrame([_norms_row(rows, teacher) for teacher in figures.TEACHERS]),
            ),
        ],
        method=[
            "General systems have Gaussian A, B and D, scaled to their spectral norms. Commuting "
            f"systems are diagonal in R's eigenbasis, with alignment {config.alpha:g}.",
            f"Each system has three groups of {config.group_size:,} tasks: unit norm with all "
            "eigenvalues but one at 0.1; MᵀM with a norm uniform up to 1; and the same up to ‖A‖.",
            "The pairwise estimate is the largest ‖Kᵢ − Kⱼ‖/‖Qᵢ − Qⱼ‖, in Frobenius norms. The "
            "search stays among positive semidefinite Q of norm at most 1.",
            "Featured systems have a published ‖A‖ or one at an end of the range, the middle ‖B‖ "
            "and the least λmin(R).",
            "Intervals are Student's, on the logarithm of each seed's geometric mean.",
        ],
        differences=[
            "The safe teacher is the certified state-feedback controller, with γ found to 1e-10. "
            "The published sizes come from the authors' teacher, so they need not match.",
            "The published teacher is rebuilt here: the full-information γ, raised to a "
            f"multiple of {config.published_tolerance / 2:g} whose gain stabilizes. That rounding "
            "makes it discontinuous in Q.",
            "The published figures were read off the paper's plot. The random systems are our own.",
            "The theorem's text was not available: the bound's assumptions are inferred from the "
            "authors' experiments.",
        ],
    )


def _by_norm(rows: pd.DataFrame, row: Any) -> pd.DataFrame:
    groups: Any = rows.groupby(["family", "norm_a"])
    return pd.DataFrame([{"Family": f, "‖A‖": a} | row(f, a, at) for (f, a), at in groups])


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
