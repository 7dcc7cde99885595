"""The report of a sweep over a model's parameters."""

import dataclasses
from pathlib import Path

import pandas as pd

from safegap_studies.runs import Page, Prose
from safegap_studies.tools.sweep.estimates import SIGNAL
from safegap_studies.tools.sweep.model import figures, grid, lines
from safegap_studies.tools.sweep.model.findings import LABELS, TITLE, Findings
from safegap_studies.tools.sweep.model.problem import ModelProblem
from safegap_studies.tools.sweep.page import design_method


def describe(problem: ModelProblem, findings: Findings) -> Page:
    limits = [end for line in findings.lines for ends in line.limits.values() for end in ends or ()]
    prose = Prose(
        __file__,
        title=TITLE,
        model=Path(problem.model.reference).name,
        problem=problem,
        findings=findings,
        grid=grid,
        lines=lines,
        signal=SIGNAL,
        beyond={limit.beyond for limit in limits},
        unstable=any(found.unstable for found in findings.norms.values()),
    )
    sections = [prose.section("map", figures.over_pairs(findings))] if findings.gamma.maps else []
    sections += [
        prose.section("drift", figures.along_each(findings), findings.drifts()),
        prose.section("worst", table=_worst_cases(findings)),
        prose.section("slopes", table=_slopes(findings)),
        findings.statuses.section(),
    ]
    page = prose.page(sections)
    return dataclasses.replace(page, method=[*design_method(problem), *page.method])


def _worst_cases(findings: Findings) -> pd.DataFrame:
    def values(index: int | None) -> str | None:
        point = {} if index is None else findings.problem.point(index)
        return ", ".join(f"{x:.4g}" for x in point.values()) or None

    names = ", ".join(findings.problem.nominal)
    loops = {"gamma": ("γ, designed for each point", findings.gamma)}
    loops |= {f"norm_{gain}": (LABELS[gain], found) for gain, found in findings.norms.items()}
    table = pd.DataFrame(
        {
            "loop": label,
            "nominal norm": findings.nominal(column),
            "largest while stable": None if found.largest_at is None else found.largest,
            f"at ({names})": values(found.largest_at),
            "unstable points": found.unstable,
            "the nearest": values(found.nearest_at),
        }
        for column, (label, found) in loops.items()
    )
    return table if table["unstable points"].to_numpy().any() else table.iloc[:, :-2]


def _slopes(findings: Findings) -> pd.DataFrame:
    table = pd.DataFrame(
        {"slope": f"‖ΔK‖/|Δ{line.axis.name}|"} | line.slopes for line in findings.lines
    ).astype({"safe": float, "unsafe": float})
    return table.assign(ratio=table["safe"] / table["unsafe"])
