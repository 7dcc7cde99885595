"""The report of a sweep."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from safegap_studies.runs import BLUE, ORANGE, Page, Section, number, panels
from safegap_studies.tools.sweep import estimates
from safegap_studies.tools.sweep.findings import TITLE, Findings
from safegap_studies.tools.sweep.problem import CONTROLLERS, Problem

_COLOURS = {"safe": ORANGE, "unsafe": BLUE}
_NAMES = {"safe": "safe (H∞)", "unsafe": "unsafe (LQR)"}
_RANDOM_PAIRS = 20_000


def describe(problem: Problem, findings: Findings) -> Page:
    table = estimates.by_method(findings.estimates)
    ratio = next(iter(table.values()), {}).get("ratio")
    lead = findings.solved
    if ratio is not None:
        lead = (
            f"At their steepest among these tasks, the safe gain changes {number(ratio)} times as "
            f"fast with the task as the unsafe one. {lead}"
        )
    rows = [{"pairs": method} | row for method, row in table.items()]
    sections = [
        Section(
            "lipschitz",
            "Lipschitz estimates",
            [
                "The slope between two tasks is ‖ΔK‖/‖ΔQ‖, in Frobenius norms. Each estimate is "
                "the slope of one pair, and so a lower bound on the Lipschitz constant. The ratio "
                "of two lower bounds is no bound itself.",
                findings.scope,
            ],
            _slopes(findings) if rows else None,
            "The slopes of random pairs of tasks. Dashed lines mark the steepest pairs.",
            pd.DataFrame(rows) if rows else None,
        )
    ]
    if rows:
        sections.append(_worst_pairs(findings))
    if len(findings.pool.x):
        sections.append(_robustness(findings.pool))
    return Page(TITLE, lead, [*sections, _statuses(findings)], method=_method(problem))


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
    ax.set(xlabel="slope ‖ΔK‖/‖ΔQ‖", ylabel="% of pairs")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def _label_powers_of_ten(ax: Any) -> None:
    low, high = ax.get_xlim()
    steps = np.log10([1, 2, 5] if high - low < 3 else [1])
    ticks = np.add.outer(np.arange(np.floor(low), high + 1), steps).ravel()
    if len(inside := ticks[(ticks >= low) & (ticks <= high)]) > 1:
        ax.set_xticks(inside[:: 1 + len(inside) // 10])
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: number(10**x)))


def _worst_pairs(findings: Findings) -> Section:
    rows = [
        {
            "gain": e.controller,
            "slope": e.value,
            "tasks": " and ".join(map(str, e.indices)) if e.indices else "found by search",
            "‖ΔQ‖": e.distance,
            "‖ΔK‖": e.value * e.distance,
        }
        for e in findings.estimates
    ]
    text = "summary.json holds the matrices of each pair, so that anyone can solve them again."
    return Section("pairs", "Worst pairs", [text], table=pd.DataFrame(rows))


def _robustness(pool: estimates.Pool) -> Section:
    results = pool.results
    columns = {"γ": results["gamma"]}
    text = (
        "The safe controller keeps the worst-case gain from the disturbance to the cost, which is "
        f"the closed loop's H∞ norm, within γ. These figures are over {len(pool.x):,} solved tasks."
    )
    if "norm_safe" in results:
        columns |= {f"norm, {c} loop": results[f"norm_{c}"] for c in CONTROLLERS}
        with np.errstate(invalid="ignore", divide="ignore"):
            columns["unsafe / safe"] = results["norm_unsafe"] / results["norm_safe"]
    levels = {"least": 0, "5%": 0.05, "median": 0.5, "95%": 0.95, "most": 1}
    table = pd.DataFrame(columns, dtype=float).quantile(list(levels.values())).T
    table = table.set_axis(list(levels), axis=1).reset_index(names="")
    return Section("robustness", "What safety buys", [text], table=table)


def _statuses(findings: Findings) -> Section:
    rows = [
        {"status": s.name, "tasks": count, "first": str(findings.first[s]), "meaning": s.advice}
        for s, count in findings.statuses.items()
    ]
    return Section("statuses", "Tasks by status", [], table=pd.DataFrame(rows))


def _method(problem: Problem) -> list[str]:
    config = problem.config
    level = f"{1 + config.slack:g} times the least γ" if config.slack else "the least γ"
    tasks = "The tasks come from a file."
    if config.sample:
        tasks = (
            "A task is Q = MMᵀ for Gaussian M, scaled to a Frobenius norm uniform in [0.25, 1]. "
            "--show-task prints any task from its index."
        )
    errors = (number(estimates.SIGNAL * problem.gain_error(c)) for c in CONTROLLERS)
    return [
        "The plant is x⁺ = A x + B u + D w, with u = −K x and the cost xᵀQx + uᵀRu.",
        tasks,
        f"The unsafe gain is LQR's. The safe gain is certified H∞ state feedback at {level}.",
        f"A pair counts if its gains differ by {estimates.SIGNAL} times the solver's error, which "
        "is by {} of their size for the safe gain and {} for the unsafe.".format(*errors),
        "A local search moves Q among the positive semidefinite matrices whose norms are in the "
        "tasks' range, and holds the other matrices fixed.",
    ]
