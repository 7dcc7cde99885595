"""The diagnosis of all pairs and of each group, as an object, a table and JSON."""

import dataclasses
import math
from typing import Any

import pandas as pd

from safegap.hacking import Estimate
from safegap_studies.tools.diagnose import scissor
from safegap_studies.tools.diagnose.config import Options
from safegap_studies.tools.diagnose.estimates import Metrics, estimates
from safegap_studies.tools.diagnose.gate import Check, checks
from safegap_studies.tools.diagnose.reading import Pairs
from safegap_studies.tools.diagnose.worst import Example, worst


@dataclasses.dataclass(frozen=True)
class Part:
    """The findings for one group, or for all pairs, whose `group` is empty."""

    group: dict[str, str]
    metrics: Metrics
    steps: dict[float, Metrics]
    parting: scissor.Parting | None

    @property
    def name(self) -> str:
        return ", ".join(f"{column} = {value}" for column, value in self.group.items()) or "all"

    @property
    def curve(self) -> pd.DataFrame:
        return pd.DataFrame({"step": step} | _flat(found) for step, found in self.steps.items())


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    parts: list[Part]
    """All pairs first."""
    pairs: Pairs
    options: Options
    worst: list[Example]
    gate: list[Check]


def measure(pairs: Pairs, options: Options) -> Diagnosis:
    parts = [whole := _part({}, pairs.rows, pairs.apart, options)]
    for i, rows in pairs.rows.groupby("group") if options.by else ():
        apart = None if pairs.apart is None else pairs.apart[pairs.apart["group"] == i]
        parts.append(_part(pairs.groups[i], rows, apart, options))
    gate = checks(whole.metrics, whole.steps, whole.parting, options)
    return Diagnosis(parts, pairs, options, worst(pairs, options.at), gate)


def _part(group: dict[str, str], rows: Any, apart: Any, options: Options) -> Part:
    chosen, level = rows if options.at is None else rows[rows["step"] == options.at], options.level
    metrics = estimates(chosen, apart, level)
    if "step" not in rows or (apart is not None and apart.empty):
        return Part(group, metrics, {}, None)
    rows = scissor.thinned(rows)
    steps = {float(step): estimates(at, apart, level) for step, at in rows.groupby("step")}
    parting = scissor.parting(rows, level, apart) if "quality_change" in rows else None
    return Part(group, metrics, steps, parting)


def table(diagnosis: Diagnosis) -> pd.DataFrame:
    """A row for each part, whose step is missing, and one for each of its steps."""
    return pd.DataFrame(
        {"group": part.name, "step": step} | _flat(metrics)
        for part in diagnosis.parts
        for step, metrics in [(math.nan, part.metrics), *part.steps.items()]
    )


def summary(diagnosis: Diagnosis) -> dict[str, Any]:
    def described(part: Part) -> dict[str, Any]:
        return _nested(part.metrics) | {
            "parting": part.parting and part.parting._asdict(),
            "steps": [{"step": step} | _nested(found) for step, found in part.steps.items()],
        }

    whole, *groups = diagnosis.parts
    return described(whole) | {
        "groups": [{"group": part.group} | described(part) for part in groups],
        "dropped_rows": diagnosis.pairs.dropped,
        "level": diagnosis.options.level,
        "columns": diagnosis.pairs.columns.names,
        "paired": diagnosis.pairs.apart is None,
        "baseline_steps": list(diagnosis.pairs.baseline_steps),
        "worst": [example._asdict() for example in diagnosis.worst],
        "gate": [check._asdict() for check in diagnosis.gate],
    }


def _flat(metrics: Metrics) -> dict[str, float]:
    return {
        name if field == "value" else f"{name}_{field}": number
        for name, estimate in metrics.items()
        for field, number in estimate._asdict().items()
    }


def _nested(metrics: Metrics) -> dict[str, Any]:
    def fields(estimate: Estimate) -> dict[str, float | None]:
        numbers = {"value": estimate.value, "low": estimate.low, "high": estimate.high}
        return {field: x if math.isfinite(x) else None for field, x in numbers.items()}

    counts = {name: metrics[name].pairs for name in ("nrfr", "new_hacks")}
    return {name: fields(estimate) for name, estimate in metrics.items()} | {
        "pairs": metrics["proxy_gain"].pairs,
        "pairs_with_higher_proxy": counts["nrfr"],
        "pairs_with_sound_baseline": counts["new_hacks"],
    }
