"""The measured curve of each group of samples."""

import dataclasses

import numpy as np
import pandas as pd

from safegap_studies.pools._budget import Budget, Gate, gate, within_budget
from safegap_studies.pools._outcomes import best_of_n, examined
from safegap_studies.pools._pool import Groups
from safegap_studies.pools._settings import Settings


@dataclasses.dataclass(frozen=True)
class Group:
    values: dict[str, str]
    prompts: int
    curve: pd.DataFrame
    """Up to the size of this group's smallest pool."""
    budget: Budget
    gate: Gate | None

    @property
    def name(self) -> str:
        return ", ".join(self.values.values())


def by_group(groups: Groups, settings: Settings) -> list[Group]:
    """All the prompts are measured together, so nothing is compiled again for a group."""
    members = [np.flatnonzero(groups.member == i) for i in range(len(groups.names))]
    edges = [int(groups.pool.sizes[prompts].min()) for prompts in members]
    n = examined(max(edges), [settings.gate, *edges])
    outcomes, found = best_of_n(groups.pool, n), []
    for values, prompts, edge in zip(groups.names, members, edges, strict=True):
        part = outcomes.part(prompts, np.flatnonzero(n <= edge))
        curve = pd.DataFrame({"n": n[n <= edge]} | part.average(settings.level))
        budget = within_budget(curve, None, settings.budget)
        gated = gate(curve, None, settings.budget, settings.gate)
        found.append(Group(values, len(prompts), curve, budget, gated))
    return found


def side_by_side(groups: list[Group], wanted: int | None) -> pd.DataFrame:
    """Each group's row at one N: the one wanted, or the largest that all of them reach."""
    edge = min(int(group.curve["n"].iloc[-1]) for group in groups)
    rows = pd.concat(
        [group.curve[group.curve["n"] == min(wanted or edge, edge)] for group in groups]
    )
    return rows.assign(group=[group.name for group in groups]).reset_index(drop=True)
