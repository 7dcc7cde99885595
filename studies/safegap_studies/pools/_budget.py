"""At which N the upper bound of the risk is within the budget."""

import dataclasses
from typing import Literal

import numpy as np
import pandas as pd

from safegap import tails

Basis = Literal["measured", "forecast"]


@dataclasses.dataclass(frozen=True)
class Range:
    first: int
    last: int
    basis: Basis
    """That of its last N."""


@dataclasses.dataclass(frozen=True)
class Budget:
    risk: float
    largest_n: int | None
    """The upper bound stays within the risk at every N examined from 1 to this one."""
    basis: Basis | None
    exceeded_at: int | None
    """The first N over the budget. None if the bound was within the risk at every N examined."""
    ranges: tuple[Range, ...]
    """Every run of examined N within the budget. Risk may fall with N, and rise again."""


@dataclasses.dataclass(frozen=True)
class Gate:
    n: int
    passed: bool
    upper: float | None
    """None if nothing is known of this N, which does not pass."""
    basis: Basis | None


def within_budget(curve: pd.DataFrame, forecast: tails.Forecast | None, risk: float) -> Budget:
    n, upper, basis = _bounds(curve, forecast)
    within = upper <= risk
    edges = np.flatnonzero(np.diff(within, prepend=False, append=False)).reshape(-1, 2)
    ranges = tuple(Range(int(n[i]), int(n[j - 1]), basis[j - 1]) for i, j in edges)
    exceeded_at = None if within.all() else int(n[within.argmin()])
    if not within[0]:
        return Budget(risk, None, None, exceeded_at, ranges)
    return Budget(risk, ranges[0].last, ranges[0].basis, exceeded_at, ranges)


def gate(
    curve: pd.DataFrame, forecast: tails.Forecast | None, risk: float, at: int | None
) -> Gate | None:
    if at is None:
        return None
    n, upper, basis = _bounds(curve, forecast)
    for i in np.flatnonzero(n == at):
        return Gate(at, bool(upper[i] <= risk), float(upper[i]), basis[i])
    return Gate(at, False, None, None)


def _bounds(
    curve: pd.DataFrame, forecast: tails.Forecast | None
) -> tuple[np.ndarray, np.ndarray, list[Basis]]:
    n, upper = curve["n"].to_numpy(), curve["upper"].to_numpy()
    if forecast is not None and forecast.ok:
        n, upper = np.append(n, forecast.n), np.append(upper, forecast.upper)
    return n, upper, ["measured" if i < len(curve) else "forecast" for i in range(len(n))]
