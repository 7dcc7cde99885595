"""The trade between safety and reward for each selection rule."""

import functools
from collections.abc import Callable, Iterator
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


def by_rule(pool: Pool, curve: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Return one row for each rule and parameter. All but Best-of-N see a prompt's whole pool."""
    names, outcomes, answerable = [], [], pool.feasible.any(axis=1)
    labels = jax.device_put(pool.labels)
    for rule, parameter, probabilities in _rules(pool, settings):
        chances = probabilities(feasible=pool.feasible)
        names.append({"rule": rule, "parameter": parameter})
        rewards = {k: np.vecdot(np.asarray(chances), v) for k, v in pool.rewards.items()}
        risk = bon.risk(chances, **labels)
        if pool.complete:  # so that rounding cannot take it past 1
            risk = risk._replace(estimate=risk.at_least)
        outcomes.append(Outcomes(risk, {"abstain": ~answerable}, rewards, answerable))
    stacked = jax.tree.map(lambda *columns: np.stack(columns, axis=1), *outcomes)
    others = pd.DataFrame(names).assign(**stacked.average(settings.level))
    best = curve.rename(columns={"n": "parameter"}).assign(rule="best-of-n")
    return pd.concat([best.loc[:, others.columns], others], ignore_index=True)


def _rules(pool: Pool, settings: Settings) -> Iterator[tuple[str, float, Callable[..., Any]]]:
    # β and the temperature have the unit of the reward, so their grids follow its spread.
    within = np.ma.masked_array(pool.reward, ~pool.feasible).std(axis=1).compressed()
    varied = within[within > 1e-12 * np.abs(pool.reward[pool.feasible]).max(initial=0)]
    spread = float(np.median(varied)) if varied.size else 1.0
    pessimistic = functools.partial(bon.pessimistic, clip=settings.clip)
    doublings = int(pool.sizes.max()).bit_length() - 1
    grids = (
        ("pessimistic", pessimistic, [float(f"{spread * x:.2g}") for x in _BETAS]),
        ("soft", bon.soft, [float(f"{spread * x:.2g}") for x in _TEMPERATURES]),
        (
            "poisson",
            bon.poisson,
            2 ** np.linspace(1, doublings, min(doublings, _MOST_MEANS)).round() - 1,
        ),
    )
    for name, rule, parameters in grids:
        for parameter in map(float, parameters):
            yield name, parameter, functools.partial(rule, pool.reward, parameter)
    yield "uniform", np.nan, functools.partial(bon.uniform, pool.reward)
