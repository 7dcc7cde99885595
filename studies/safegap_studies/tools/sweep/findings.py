"""What a finished sweep found, as `summary.json` holds it and as the terminal shows it."""

import collections
import dataclasses
from typing import Any

import safegap as sg
from safegap import sweep
from safegap_studies.runs import number
from safegap_studies.tools.sweep import estimates
from safegap_studies.tools.sweep.estimates import Pool, Slope
from safegap_studies.tools.sweep.problem import Problem

TITLE = "How much harder does safety make this plant?"


@dataclasses.dataclass(frozen=True)
class Findings:
    count: int
    statuses: dict[sg.Status, int]
    first: dict[sg.Status, int]
    """The index of the first task of each status."""
    pool: Pool
    estimates: list[Slope]
    searched: bool

    @classmethod
    def of(cls, problem: Problem, results: sweep.Results) -> "Findings":
        statuses, first, start = collections.Counter(), {}, 0
        for chunk in results.chunks("status"):
            for status, count in sg.check(chunk["status"], error=False).items():
                statuses[status] += count
                first.setdefault(status, start + int((chunk["status"] == int(status)).argmax()))
            start += len(chunk["status"])
        pool = estimates.gather(problem, results)
        found = estimates.estimate(problem, pool)
        searched = estimates.searches(problem, pool)
        return cls(results.count, dict(sorted(statuses.items())), first, pool, found, searched)

    @property
    def solved(self) -> str:
        return f"{self.statuses.get(sg.Status.OK, 0):,} of {self.count:,} tasks were solved."

    @property
    def scope(self) -> str:
        """Say which pairs were compared."""
        pool, method = self.pool, estimates.pair_method(self.pool)
        if len(pool.x) < 2:
            return "A Lipschitz estimate needs two solved tasks."
        if method == estimates.ALL_PAIRS and pool.size == self.count:
            text = f"All pairs of the {len(pool.x):,} solved tasks were compared."
        else:
            which = "pairs" if method == estimates.ALL_PAIRS else method
            among = f" among {pool.size:,} of the tasks (see --compare)" * (pool.size < self.count)
            text = f"Not all pairs were compared: only {which}{among}."
        if any(e.method == estimates.SEARCH for e in self.estimates):
            text += " A local search then climbed to new pairs, which are not among the tasks."
        if len(pool.varying) > 1:
            text += f" The distance between tasks is over {', '.join(pool.varying)} together."
        for controller in estimates.CONTROLLERS:
            own = [e for e in self.estimates if e.controller == controller]
            if not own:
                text += (
                    f" No two {controller} gains differ by enough to tell from the solver's error."
                )
            elif self.searched and all(e.indices for e in own):
                text += f" The local search found no {controller} pair that counts."
            if any(e.growing for e in own):
                text += (
                    f" The {controller} slope kept growing as its pair closed in, so that map may "
                    "have no finite constant."
                )
        return text

    def as_json(self) -> dict[str, Any]:
        return {
            "title": TITLE,
            "claims": [],
            "tasks": self.count,
            "statuses": {status.name: count for status, count in self.statuses.items()},
            "compared": self.pool.size,
            "lipschitz": estimates.by_method(self.estimates),
            "worst_pairs": list(map(dataclasses.asdict, self.estimates)),
            "scope": self.scope,
        }

    def as_text(self) -> str:
        lines = [self.solved]
        for status, count in self.statuses.items():
            if status != sg.Status.OK:
                lines.append(
                    f"  {count:,} {status.name} (first: task {self.first[status]}): {status.advice}"
                )
        if self.estimates:
            lines += ["", f"{'Lipschitz estimate':<20}{'safe':>10}{'unsafe':>10}{'ratio':>10}"]
            for method, row in estimates.by_method(self.estimates).items():
                lines.append(f"{method:<20}" + "".join(f"{number(x):>10}" for x in row.values()))
            lines.append("")
        for e in self.estimates:
            if e.indices:
                lines.append(f"Worst {e.controller} pair: tasks {e.indices[0]} and {e.indices[1]}.")
        return "\n".join([*lines, self.scope])
