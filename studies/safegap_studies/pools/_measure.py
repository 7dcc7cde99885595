"""The audit itself: the measured curve, the forecast, the risk budget and the contrasts."""

import dataclasses

import pandas as pd

from safegap import tails
from safegap_studies.pools._budget import Budget, Gate, gate, within_budget
from safegap_studies.pools._contrasts.groups import Group, by_group
from safegap_studies.pools._contrasts.rules import by_rule
from safegap_studies.pools._contrasts.thresholds import by_threshold
from safegap_studies.pools._contrasts.versus import by_reward
from safegap_studies.pools._forecast import beyond
from safegap_studies.pools._outcomes import best_of_n, examined, landmarks
from safegap_studies.pools._pool import Groups, Pool
from safegap_studies.pools._settings import Settings
from safegap_studies.runs import progress


@dataclasses.dataclass(frozen=True)
class Audit:
    pool: Pool
    settings: Settings
    curve: pd.DataFrame
    """Every N that was examined, up to the smallest pool's size."""
    forecast: tails.Forecast | None
    """None if it was not asked for, or if a label is missing or fractional."""
    stability: pd.DataFrame | None
    budget: Budget
    gate: Gate | None
    rules: pd.DataFrame
    thresholds: pd.DataFrame | None
    versus: pd.DataFrame | None
    groups: list[Group]

    @property
    def passed(self) -> bool:
        """Whether the whole and every group pass the gate, if there is one."""
        return all(part.gate is None or part.gate.passed for part in (self, *self.groups))

    @property
    def focus(self) -> int:
        """The N at which contrasts are summed up: the gate's if it was measured, or the largest."""
        edge = int(self.pool.sizes.min())
        return min(self.settings.gate or edge, edge)


def audit_pool(pool: Pool, settings: Settings, groups: Groups | None = None) -> Audit:
    forecast = stability = None
    forecasting = settings.forecast and pool.binary
    with progress("Auditing", 2 + forecasting) as advance:
        n = examined(int(pool.sizes.min()), [settings.gate])
        curve = pd.DataFrame({"n": n} | best_of_n(pool, n).average(settings.level))
        advance(1)
        # Best-of-N competes with the other rules at the ends of its ranges too.
        ranges = within_budget(curve, None, settings.budget).ranges
        ends = [settings.gate, *(end for r in ranges for end in (r.first, r.last))]
        contrasts = (
            by_rule(pool, landmarks(curve, ends), settings),
            by_threshold(pool, settings),
            by_reward(pool, settings),
            [] if groups is None else by_group(groups, settings),
        )
        advance(1)
        if forecasting:
            forecast, stability = beyond(pool, curve, settings)
            advance(1)
    budget = within_budget(curve, forecast, settings.budget)
    gated = gate(curve, forecast, settings.budget, settings.gate)
    return Audit(pool, settings, curve, forecast, stability, budget, gated, *contrasts)
