"""What a finished sweep found, as `summary.json` holds it and as the terminal shows it."""

import dataclasses
from typing import Any

from safegap import sweep
from safegap_studies.runs import Prose, number
from safegap_studies.tools.sweep import estimates
from safegap_studies.tools.sweep.estimates import Pool, Slope
from safegap_studies.tools.sweep.problem import CONTROLLERS, Problem
from safegap_studies.tools.sweep.statuses import Statuses

TITLE = "How much harder does safety make this plant?"


@dataclasses.dataclass(frozen=True)
class Findings:
    statuses: Statuses
    pool: Pool
    estimates: list[Slope]
    searched: bool

    @classmethod
    def of(cls, problem: Problem, results: sweep.Results) -> "Findings":
        pool = estimates.gather(problem, results)
        found = estimates.estimate(problem, pool)
        searched = estimates.searches(problem, pool)
        return cls(Statuses.of(results), pool, found, searched)

    @property
    def scope(self) -> str:
        """Say which pairs were compared."""
        return Prose(__file__).text(
            "scope",
            pool=self.pool,
            count=self.statuses.total,
            all_pairs=estimates.pair_method(self.pool) == estimates.ALL_PAIRS,
            slopes={c: [e for e in self.estimates if e.controller == c] for c in CONTROLLERS},
            climbed=any(e.method == estimates.SEARCH for e in self.estimates),
            searched=self.searched,
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "title": TITLE,
            "claims": [],
            **self.statuses.as_json(),
            "compared": self.pool.size,
            "varying": self.pool.varying,
            "lipschitz": estimates.by_method(self.estimates),
            "worst_pairs": list(map(dataclasses.asdict, self.estimates)),
            "scope": self.scope,
        }

    def as_text(self) -> str:
        lines = self.statuses.lines()
        if self.estimates:
            lines += ["", f"{'Lipschitz estimate':<20}{'safe':>10}{'unsafe':>10}{'ratio':>10}"]
            for method, row in estimates.by_method(self.estimates).items():
                lines.append(f"{method:<20}" + "".join(f"{number(x):>10}" for x in row.values()))
            lines.append("")
        for e in self.estimates:
            if e.indices:
                lines.append(f"Worst {e.controller} pair: tasks {e.indices[0]} and {e.indices[1]}.")
        return "\n".join([*lines, self.scope])
