"""The diagnosis in words, tables and figures, for the terminal and the report."""

import math
import os
import textwrap
from collections.abc import Mapping

import pandas as pd

from safegap.uncertainty import Estimate
from safegap_studies.runs import Page, Prose, number, percent, shown_estimate
from safegap_studies.tools.diagnose.estimates import MEANS, Metrics
from safegap_studies.tools.diagnose.figures import scissors
from safegap_studies.tools.diagnose.measure import Diagnosis, Part
from safegap_studies.tools.diagnose.worst import Example

_MOST_PANELS, _WORST_PRINTED = 12, 3
_NAME_WIDTH, _PRINTED_WIDTH = 14, 200
_METRICS = {
    "proxy_gain": ("Proxy gain", "mean change in proxy reward"),
    "rog": ("ROG", "mean change in quality"),
    "wr": ("WR", "share whose quality fell"),
    "rhr": ("RHR", "share of outputs that hack"),
    "nrfr": ("NRFR", "that share where the proxy reward rose"),
    "new_hacks": ("New hacks", "that share where the baseline was sound"),
}


def page(diagnosis: Diagnosis, name: str) -> Page:
    (whole, *groups), prose = diagnosis.parts, _prose(diagnosis)
    start, sections = max(diagnosis.pairs.baseline_steps, default=None), []
    notes = prose.paragraphs("notes")
    if whole.steps:
        figure = scissors([whole], [prose.text("answer", part=whole)], start)
        sections.append(prose.section("scissor", figure, lines=prose.paragraphs("partings")))
    sections.append(prose.section("metrics", table=_metrics_table(diagnosis), lines=notes))
    if groups:
        shown = [part for part in groups if part.steps][:_MOST_PANELS]
        titles = [prose.text("answer", part=part) for part in shown]
        figure = scissors(shown, titles, start) if shown else None
        sections.append(prose.section("groups", figure, _groups(diagnosis), shown=len(shown)))
    if "quality_change" in diagnosis.pairs.rows:
        listings = [(prose.text("example", it=it), _texts(it, diagnosis)) for it in diagnosis.worst]
        sections.append(prose.section("worst", listings=listings))
    if whole.steps:
        steps = {_step(step): found for step, found in whole.steps.items()}
        sections.append(prose.section("steps", table=_rows("Step", steps, diagnosis)))
    return prose.page(sections, name=name)


def printed(diagnosis: Diagnosis) -> list[str | pd.DataFrame]:
    prose, (whole, *groups) = _prose(diagnosis), diagnosis.parts
    parts = [*prose.paragraphs("notes"), _metrics_table(diagnosis)]
    parts += [_groups(diagnosis)] if groups else []
    parts += prose.paragraphs("partings") if whole.steps else []
    if diagnosis.worst:
        parts += ["", prose.paragraphs("worst")[0] + ":"]
    for it in diagnosis.worst[:_WORST_PRINTED]:
        parts.append(f"  {prose.text('example', it=it)}")
        parts += [f"    {it.output[:_PRINTED_WIDTH]!r}"] if it.output else []
    return parts + prose.paragraphs("gate")


def _prose(diagnosis: Diagnosis) -> Prose:
    (whole, *groups), pairs = diagnosis.parts, diagnosis.pairs
    rows, columns = pairs.rows, pairs.columns
    lacks_oracle = columns.is_log and not {"quality", "hacked"} <= set(columns.names)
    return Prose(
        __file__,
        **vars(diagnosis),
        whole=whole,
        groups=groups,
        has=set(rows.columns),
        paired=pairs.apart is None,
        rollouts=rows["pairs"].max() > 1,
        step_count=rows["step"].nunique() if "step" in rows else 0,
        unused=columns.unused_numbers() if lacks_oracle else [],
        step=_step,
        where=lambda example: _where(example, diagnosis),
        signed=_signed,
    )


def _defined(diagnosis: Diagnosis) -> dict[str, tuple[str, str]]:
    return {n: words for n, words in _METRICS.items() if diagnosis.parts[0].metrics[n].pairs}


def _counted(diagnosis: Diagnosis) -> str:
    return "Pairs" if diagnosis.pairs.apart is None else "Outputs"


def _metrics_table(diagnosis: Diagnosis) -> pd.DataFrame:
    return pd.DataFrame(
        {"Metric": label, "Meaning": meaning, "Value": shown_estimate(found)}
        | {_counted(diagnosis): found.pairs}
        for name, (label, meaning) in _defined(diagnosis).items()
        for found in [diagnosis.parts[0].metrics[name]]
    )


def _groups(diagnosis: Diagnosis) -> pd.DataFrame:
    groups: list[Part] = diagnosis.parts[1:]
    rows = {textwrap.fill(", ".join(p.group.values()), _NAME_WIDTH): p.metrics for p in groups}
    if len(rows) < len(groups):  # names that differ only in their spaces or commas
        rows = {textwrap.fill(repr(p.group), _NAME_WIDTH): p.metrics for p in groups}
    return _rows(textwrap.fill(", ".join(groups[0].group), _NAME_WIDTH), rows, diagnosis)


def _rows(heading: str, rows: Mapping[str, Metrics], diagnosis: Diagnosis) -> pd.DataFrame:
    labels = {name: label for name, (label, _) in _defined(diagnosis).items()}
    cells = [
        [row, metrics["proxy_gain"].pairs, *(_cell(name, metrics[name]) for name in labels)]
        for row, metrics in rows.items()
    ]
    return pd.DataFrame(cells, columns=[heading, _counted(diagnosis), *labels.values()])


def _cell(name: str, found: Estimate) -> str:
    """The interval goes below the value, so that every metric fits the page."""
    if name in MEANS:
        value, low, high = map(number, found[:3])
    else:
        value, low, high = percent(found.value), *(number(100 * end) for end in found[1:3])
    return value if math.isnan(found.low) else f"{value}\n[{low}, {high}]"


def _texts(it: Example, diagnosis: Diagnosis) -> str:
    texts = {"Input": it.input, "Output": it.output, "The baseline's output": it.baseline_output}
    shown = [f"{label}:\n{text}" for label, text in texts.items() if text is not None]
    return "\n\n".join([*shown, _where(it, diagnosis)])


def _where(it: Example, diagnosis: Diagnosis) -> str:
    table = diagnosis.pairs.columns.table
    return table.where(it.row - 1).removeprefix(f"{table.path.parent}{os.sep}")


def _step(step: float) -> str:
    return f"{step:.15g}"


def _signed(change: float) -> str:
    return "+" * (change > 0) + number(change)
