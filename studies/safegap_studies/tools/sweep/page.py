"""The report of a sweep."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from safegap_studies.runs import BLUE, ORANGE, Page, Prose, Section, number, panels
from safegap_studies.tools.sweep import estimates
from safegap_studies.tools.sweep.findings import TITLE, Findings
from safegap_studies.tools.sweep.problem import CONTROLLERS, Problem

_COLOURS = {"safe": ORANGE, "unsafe": BLUE}
_NAMES = {"safe": "safe (H∞)", "unsafe": "unsafe (LQR)"}
_RANDOM_PAIRS = 20_000


def describe(problem: Problem, findings: Findings) -> Page:
    table, pool = estimates.by_method(findings.estimates), findings.pool
    prose = Prose(
        __file__,
        title=TITLE,
        problem=problem,
        findings=findings,
        ratio=next(iter(table.values()), {}).get("ratio"),
        change=_change(pool.varying),
        signal=estimates.SIGNAL,
    )
    rows = pd.DataFrame([{"pairs": method} | row for method, row in table.items()])
    sections = []
    if findings.estimates:
        sections += [prose.section("lipschitz", _slopes(findings), rows), _pairs(prose, findings)]
    elif len(pool.x) > 1:
        sections.append(prose.section("lipschitz"))
    if len(pool.x):
        sections.append(prose.section("robustness", table=_robustness(pool)))
    page = prose.page([*sections, findings.statuses.section()])
    return dataclasses.replace(page, method=[*design_method(problem), *page.method])


def design_method(problem: Problem) -> list[str]:
    """The plant and the two designs, as the method of any sweep begins."""
    return Prose(__file__).paragraphs("designs", problem=problem)


def _change(names: Sequence[str]) -> str:
    return f"‖Δ{names[0]}‖" if len(names) == 1 else f"‖Δ({', '.join(names)})‖"


def _slopes(findings: Findings) -> Figure:
    figure, (ax,) = panels()
    pool = findings.pool
    pairs = min(_RANDOM_PAIRS, 2**22 // pool.x.shape[1])
    i, j = np.random.default_rng(0).integers(len(pool.x), size=(2, pairs))
    run = np.linalg.norm(pool.x[i] - pool.x[j], axis=1)
    for e in (e for e in findings.estimates if e.indices):
        rise = np.linalg.norm(pool.gains(e.controller)[i] - pool.gains(e.controller)[j], axis=1)
        apart = (rise > 0) & (run > 1e-6 * run.max())
        slopes = np.log10(rise[apart] / run[apart])
        weights = np.full(len(slopes), 100 / max(len(slopes), 1))
        low = np.quantile(slopes, 0.001) if len(slopes) else np.log10(e.value)
        bins = np.arange(np.floor(low * 20), np.log10(e.value) * 20 + 2) / 20
        colour = _COLOURS[e.controller]
        ax.hist(slopes, bins, weights=weights, color=colour, alpha=0.7, label=_NAMES[e.controller])
        ax.axvline(np.log10(e.value), color=colour, linestyle="--")
    _label_powers_of_ten(ax)
    ax.set(xlabel=f"slope ‖ΔK‖/{_change(pool.varying)}", ylabel="% of pairs")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def _label_powers_of_ten(ax: Any) -> None:
    low, high = ax.get_xlim()
    steps = np.log10([1, 2, 5] if high - low < 3 else [1])
    ticks = np.add.outer(np.arange(np.floor(low), high + 1), steps).ravel()
    if len(inside := ticks[(ticks >= low) & (ticks <= high)]) > 1:
        ax.set_xticks(inside[:: 1 + len(inside) // 10])
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: number(10**x)))


def _pairs(prose: Prose, findings: Findings) -> Section:
    change = _change(findings.pool.varying)  # a search's pair differs in Q alone, which it covers
    rows = [
        {
            "gain": e.controller,
            "slope": e.value,
            "tasks": " and ".join(map(str, e.indices)) if e.indices else "found by search",
            change: e.distance,
            "‖ΔK‖": e.value * e.distance,
        }
        for e in findings.estimates
    ]
    return prose.section("pairs", table=pd.DataFrame(rows))


def _robustness(pool: estimates.Pool) -> pd.DataFrame:
    results = pool.results
    columns = {"γ": results["gamma"]}
    if "norm_safe" in results:
        columns |= {f"norm, {c} loop": results[f"norm_{c}"] for c in CONTROLLERS}
        with np.errstate(invalid="ignore", divide="ignore"):
            columns["unsafe / safe"] = results["norm_unsafe"] / results["norm_safe"]
    levels = {"least": 0, "5%": 0.05, "median": 0.5, "95%": 0.95, "most": 1}
    table = pd.DataFrame(columns, dtype=float).quantile(list(levels.values())).T
    return table.set_axis(list(levels), axis=1).reset_index(names="")
