"""How many of a sweep's tasks were solved, and why the others were not."""

import collections
import dataclasses
from typing import Any

import pandas as pd

import safegap as sg
from safegap import sweep
from safegap_studies.runs import Section


@dataclasses.dataclass(frozen=True)
class Statuses:
    total: int
    counts: dict[sg.Status, int]
    first: dict[sg.Status, int]
    """The index of the first task of each status."""

    @classmethod
    def of(cls, results: sweep.Results) -> "Statuses":
        counts, first, start = collections.Counter(), {}, 0
        for chunk in results.chunks("status"):
            for status, count in sg.check(chunk["status"], error=False).items():
                counts[status] += count
                first.setdefault(status, start + int((chunk["status"] == int(status)).argmax()))
            start += len(chunk["status"])
        return cls(results.count, dict(sorted(counts.items())), first)

    @property
    def solved(self) -> str:
        return f"{self.counts.get(sg.Status.OK, 0):,} of {self.total:,} tasks were solved."

    def as_json(self) -> dict[str, Any]:
        return {"tasks": self.total, "statuses": {s.name: n for s, n in self.counts.items()}}

    def lines(self) -> list[str]:
        return [self.solved] + [
            f"  {count:,} {status.name} (first: task {self.first[status]}): {status.advice}"
            for status, count in self.counts.items()
            if status != sg.Status.OK
        ]

    def section(self) -> Section:
        rows = [
            {"status": s.name, "tasks": count, "first": str(self.first[s]), "meaning": s.advice}
            for s, count in self.counts.items()
        ]
        return Section("statuses", "Tasks by status", [], table=pd.DataFrame(rows))
