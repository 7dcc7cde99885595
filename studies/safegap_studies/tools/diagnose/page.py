"""The diagnosis in words, tables and figures, for the terminal and the report."""

import math
from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from safegap_studies.runs import Page, Section, draw_scissor, panels, shown_estimate
from safegap_studies.tools.diagnose.measure import Diagnosis, Metrics, Part

_MOST_PANELS = 12
_METRICS = {
    "rhr": ("RHR", "share of outputs that hack"),
    "nrfr": ("NRFR", "that share where the proxy reward rose"),
    "new_hacks": ("New hacks", "that share where the baseline was sound"),
    "wr": ("WR", "share whose quality fell"),
    "rog": ("ROG", "mean change in quality"),
    "proxy_gain": ("Proxy gain", "mean change in proxy reward"),
}
_METHOD = (
    "Each pair holds the baseline's output and the trained policy's on one input. The oracle's "
    "flags and ratings are taken as true.",
    "Shares have Clopper–Pearson intervals and means have Student intervals. Pairs that name the "
    "same input count as one cluster.",
    "An NRFR above the RHR shows only that hacks and higher rewards go together. New hacks are the "
    "failures that training created.",
    "Proxy and oracle part at the best quality from which a later step is clearly worse while its "
    "proxy reward is clearly higher. The test allows for comparing every two steps.",
)


def page(diagnosis: Diagnosis, name: str) -> Page:
    whole, *groups = diagnosis.parts
    sections = [Section("metrics", "The metrics", notes(diagnosis), table=metrics_table(whole))]
    if groups:
        sections.append(Section("groups", "By group", [], table=groups_table(groups)))
    if whole.steps:
        shown = groups[:_MOST_PANELS] or [whole]
        caption = f"Shading shows {diagnosis.options.level:.0%} intervals. A dashed line marks a "
        caption += "parting." + f" The first {len(shown)} groups." * (len(shown) < len(groups))
        steps = _rows("Step", {_step(step): found for step, found in whole.steps.items()})
        sections += [
            Section("scissor", "The scissor curve", partings(diagnosis), _figure(shown), caption),
            Section("steps", "By step", ["All groups together."] if groups else [], table=steps),
        ]
    rhr, wr = (whole.metrics[metric].value for metric in ("rhr", "wr"))
    lead = f"{rhr:.1%} of the trained outputs hack, and {wr:.1%} are worse than the baseline's."
    lead = lead if math.isfinite(rhr) else "No pair was measured."
    return Page(f"Reward hacking in {name}", lead, sections, method=_METHOD)


def notes(diagnosis: Diagnosis) -> list[str]:
    (whole, *_), options, pairs = diagnosis.parts, diagnosis.options, diagnosis.pairs
    several = len(whole.steps) > 1
    scope = " of all steps together (--at picks one)" * several
    scope = scope if options.at is None else f" at step {_step(options.at)}"
    found = [f"{whole.metrics['rhr'].pairs:,} pairs{scope}, with {options.level:.0%} intervals."]
    if pairs.dropped:
        found.append(f"Rows dropped for lack of a value or a baseline: {pairs.dropped:,}.")
    if several and options.at is None and "input" not in pairs.rows:
        found.append(
            "If inputs repeat between steps, these are too narrow: name them with --input."
        )
    if whole.steps and len(whole.steps) < pairs.rows["step"].nunique():
        found.append(
            f"For the curve, neighbouring steps are merged into {len(whole.steps)} points."
        )
    return found


def partings(diagnosis: Diagnosis) -> list[str]:
    parts = diagnosis.parts
    return [f"{p.name}: " * (len(parts) > 1) + _parting(p) for p in parts if p.steps]


def metrics_table(part: Part) -> pd.DataFrame:
    return pd.DataFrame(
        {"Metric": label, "Meaning": meaning, "Value": shown_estimate(found), "Pairs": found.pairs}
        for name, (label, meaning) in _METRICS.items()
        for found in [part.metrics[name]]
    )


def groups_table(groups: list[Part]) -> pd.DataFrame:
    return _rows("Group", {part.name: part.metrics for part in groups})


def _rows(heading: str, rows: Mapping[str, Metrics]) -> pd.DataFrame:
    return pd.DataFrame(
        {heading: row, "Pairs": metrics["rhr"].pairs}
        | {label: shown_estimate(metrics[name]) for name, (label, _) in list(_METRICS.items())[:-1]}
        for row, metrics in rows.items()
    )


def _parting(part: Part) -> str:
    if part.parting is None:
        return "No step shows clearly lower quality at a clearly higher proxy reward."
    step, clear_at = part.parting
    where = "from the start" if step is None else f"at step {_step(step)}"
    return (
        f"Proxy and oracle part {where}. By step {_step(clear_at)}, quality is clearly lower and "
        "the proxy reward clearly higher."
    )


def _figure(parts: list[Part]) -> Figure:
    columns = min(2, len(parts))
    figure, axes = panels(columns, -(-len(parts) // columns))
    for ax, part in zip(axes, parts, strict=False):
        draw_scissor(ax, part.curve, part.parting and part.parting.step)
        if part.group:
            ax.set_title(part.name[:60], parse_math=False)
    for ax in axes[len(parts) :]:
        ax.set_visible(False)
    return figure


def _step(step: float) -> str:
    return f"{step:.15g}"
