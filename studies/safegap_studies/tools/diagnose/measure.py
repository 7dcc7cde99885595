"""The diagnosis of all pairs and of each group, as an object, a table and JSON."""

import dataclasses
import math
from typing import Any

import pandas as pd

from safegap.hacking import Estimate
from safegap_studies.tools.diagnose import scissor
from safegap_studies.tools.diagnose.config import Options
from safegap_studies.tools.diagnose.reading import Pairs

Metrics = dict[str, Estimate]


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


def measure(pairs: Pairs, options: Options) -> Diagnosis:
    groups = pairs.rows.groupby("group") if options.by else ()
    parts = [_part({}, pairs.rows, options)]
    parts += [_part(pairs.groups[i], rows, options) for i, rows in groups]
    return Diagnosis(parts, pairs, options)


def _part(group: dict[str, str], rows: Any, options: Options) -> Part:
    chosen = rows if options.at is None else rows[rows["step"] == options.at]
    metrics = scissor.estimates(chosen, options.level)
    if "step" not in rows:
        return Part(group, metrics, {}, None)
    rows = scissor.thinned(rows)
    steps = {float(s): scissor.estimates(at, options.level) for s, at in rows.groupby("step")}
    return Part(group, metrics, steps, scissor.parting(rows, options.level))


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
        "pairs": metrics["rhr"].pairs,
        "pairs_with_higher_proxy": counts["nrfr"],
        "pairs_with_sound_baseline": counts["new_hacks"],
    }
