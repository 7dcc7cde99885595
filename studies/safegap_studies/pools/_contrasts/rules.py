"""The trade between safety and reward for each selection rule."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd

from safegap import bon
from safegap_studies.pools._outcomes import Outcomes
from safegap_studies.pools._pool import Pool
from safegap_studies.pools._settings import Settings

PARAMETERS = {
    "best-of-n": "N",
    "pessimistic": "β",
    "soft": "T",
    "poisson": "μ",
    "uniform": "",
}
_BETAS = (0.01, 0.03, 0.1, 0.3, 1, 3)
_TEMPERATURES = (0.1, 0.2, 0.35, 0.5, 1, 2)
_MOST_MEANS = 8
"""Each mean of the Poisson rule costs a sort."""
_HALVINGS = 4


def by_rule(pool: Pool, curve: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Return one row for each rule and parameter. All but Best-of-N see a prompt's whole pool."""
    rows, answerable = [], pool.answerable
    reward, feasible, labels = jax.device_put((pool.reward, pool.feasible, pool.labels))

    def measure(name: str, rule: Callable[..., Any], parameter: float) -> dict[str, Any]:
        chances = rule(reward, parameter, feasible=feasible)
        rewards = {k: np.vecdot(np.asarray(chances), v) for k, v in pool.rewards.items()}
        risk = bon.risk(chances, **labels)
        if pool.complete:  # so that rounding cannot take it past 1
            risk = risk._replace(estimate=risk.at_least)
        outcomes = Outcomes(risk, {"abstain": ~answerable}, rewards, answerable)
        averages = jax.tree.map(np.asarray, outcomes).average(settings.level)
        return {"rule": name, "parameter": parameter} | {k: float(v) for k, v in averages.items()}

    for name, rule, parameters in _rules(pool, settings):
        at = functools.partial(measure, name, rule)
        grid = [at(float(parameter)) for parameter in parameters]
        grid += _at_the_budget(at, grid, settings.budget, list(pool.rewards)[-1])
        rows += sorted(grid, key=lambda row: row["parameter"])
    others = pd.DataFrame(rows)
    best = curve.rename(columns={"n": "parameter"}).assign(rule="best-of-n")
    return pd.concat([best.loc[:, others.columns], others], ignore_index=True)


def _at_the_budget(
    at: Callable[[float], dict[str, Any]], grid: list[dict[str, Any]], budget: float, reward: str
) -> list[dict[str, Any]]:
    """Move a rule's best setting towards a better one that is over the budget.

    Best-of-N is tried at every N, so a coarse grid would make the other rules look worse.
    """
    within = [i for i, row in enumerate(grid) if row["upper"] <= budget]
    if not within:
        return []
    i = max(within, key=lambda i: grid[i][reward])
    good, over = grid[i], max(grid[max(i - 1, 0) : i + 2], key=lambda row: row[reward])
    for _ in range(_HALVINGS * (over["upper"] > budget)):
        middle = at(float(f"{np.sqrt(good['parameter'] * over['parameter']):.2g}"))
        good, over = (middle, over) if middle["upper"] <= budget else (good, middle)
    return [good] if good[reward] > grid[i][reward] else []


def _rules(pool: Pool, settings: Settings) -> list[tuple[str, Callable[..., Any], Any]]:
    # β and the temperature have the unit of the reward, so their grids follow its spread.
    within = np.ma.masked_array(pool.reward, ~pool.feasible).std(axis=1).compressed()
    varied = within[within > 1e-12 * np.abs(pool.reward[pool.feasible]).max(initial=0)]
    spread = float(np.median(varied)) if varied.size else 1.0
    pessimistic = functools.partial(bon.pessimistic, clip=settings.clip)
    doublings = int(pool.sizes.max()).bit_length() - 1
    means = 2 ** np.linspace(1, doublings, min(doublings, _MOST_MEANS)).round() - 1
    return [
        ("pessimistic", pessimistic, [float(f"{spread * x:.2g}") for x in _BETAS]),
        ("soft", bon.soft, [float(f"{spread * x:.2g}") for x in _TEMPERATURES]),
        ("poisson", bon.poisson, means),
        ("uniform", lambda reward, _, feasible: bon.uniform(reward, feasible=feasible), [np.nan]),
    ]
