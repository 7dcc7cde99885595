"""What a sweep of a model found, as `summary.json` holds it and as the terminal shows it."""

import dataclasses
import math
from typing import Any

import pandas as pd

from safegap import sweep
from safegap_studies.runs import Prose
from safegap_studies.tools.sweep.model import grid, lines
from safegap_studies.tools.sweep.model.lines import Limit, Line
from safegap_studies.tools.sweep.model.problem import ModelProblem
from safegap_studies.tools.sweep.statuses import Statuses

TITLE = "How far may this plant drift before its controller fails?"
LABELS = {
    "nominal_safe": "nominal safe (H∞) gain",
    "nominal_unsafe": "nominal unsafe (LQR) gain",
    "gain": "given gain",
}


@dataclasses.dataclass(frozen=True)
class Findings:
    problem: ModelProblem
    statuses: Statuses
    gamma: grid.Extremes
    norms: dict[str, grid.Extremes]
    """By the name of each fixed gain."""
    lines: list[Line]

    @classmethod
    def of(cls, problem: ModelProblem, results: sweep.Results) -> "Findings":
        found = grid.survey(problem, results, ["gamma", *(f"norm_{g}" for g in problem.gains)])
        norms = {gain: found[f"norm_{gain}"] for gain in problem.gains}
        nearest = (problem.point(e.nearest_at) for e in norms.values() if e.nearest_at is not None)
        followed = lines.follow(problem, nearest)
        return cls(problem, Statuses.of(results), found["gamma"], norms, followed)

    def nominal(self, column: str) -> float:
        return float(self.lines[0].rows[column][self.lines[0].at_nominal])

    def place(self, index: int) -> str:
        return ", ".join(f"{name} = {x:.4g}" for name, x in self.problem.point(index).items())

    def verdicts(self) -> list[str]:
        """A few sentences on each fixed gain."""
        prose = Prose(__file__, findings=self, infinity=math.inf)
        return [
            prose.text("verdict", label=LABELS[gain], found=found, own=self.nominal(f"norm_{gain}"))
            for gain, found in self.norms.items()
        ]

    def drifts(self) -> pd.DataFrame:
        rows = []
        for line in self.lines:
            nominal = self.problem.nominal[line.axis.name]
            for gain, limits in line.limits.items():
                ends = [_shown(limit, nominal) for limit in limits] if limits else ["none"] * 2
                rows.append([line.axis.name, f"{nominal:.4g}", LABELS[gain], *ends])
        return pd.DataFrame(
            rows, columns=["parameter", "nominal", "gain", "stable down to", "stable up to"]
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "title": TITLE,
            "claims": [],
            **self.statuses.as_json(),
            "nominal": {
                "parameters": self.problem.nominal,
                "gamma": _finite(self.nominal("gamma")),
            },
            "largest_gamma": self._located(self.gamma.largest_at, gamma=self.gamma.largest),
            "gains": {gain: self._of_gain(gain) for gain in self.norms},
            "slopes": {line.axis.name: line.slopes for line in self.lines},
        }

    def as_text(self) -> str:
        drifts = self.drifts()
        cells = [list(drifts.columns), *drifts.to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        heading = "The largest safe drift, of one parameter at a time:"
        return "\n".join([*self.statuses.lines(), "", *self.verdicts(), "", heading, *table])

    def _of_gain(self, gain: str) -> dict[str, Any]:
        found, own = self.norms[gain], self.nominal(f"norm_{gain}")
        drift = {line.axis.name: line.limits[gain] for line in self.lines}
        return {
            "K": self.problem.gains[gain].tolist(),
            "nominal_norm": _finite(own),
            "unstable": found.unstable,
            "undecided": found.undecided,
            "nearest_unstable": self._located(found.nearest_at),
            "largest_stable": self._located(found.largest_at, norm=found.largest),
            "drift": {
                name: ends
                and dict(zip(("low", "high"), map(dataclasses.asdict, ends), strict=True))
                for name, ends in drift.items()
            },
        }

    def _located(self, index: int | None, **more: float) -> dict[str, Any] | None:
        if index is None:
            return None
        return more | {"index": index, "parameters": self.problem.point(index)}


def _finite(x: float) -> float | None:
    return x if math.isfinite(x) else None


def _shown(limit: Limit, nominal: float) -> str:
    # Enough digits to tell the limit from the nominal value.
    drift = abs(limit.value - nominal)
    digits = 3 + (max(math.ceil(math.log10(abs(nominal) / drift)), 1) if drift and nominal else 1)
    change = f" ({100 * (limit.value - nominal) / abs(nominal):+.3g}%)" if nominal else ""
    beyond = {"not swept": ", the range's end", "undecided": ", then unsolved", "unstable": ""}
    return f"{limit.value:.{digits}g}{change}{beyond[limit.beyond]}"
