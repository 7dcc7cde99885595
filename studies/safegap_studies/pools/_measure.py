"""The audit itself: the measured curve, the forecast, the risk budget and the other rules."""

import dataclasses
from typing import Literal

import numpy as np
import pandas as pd

from safegap import bon, tails
from safegap_studies.pools import _rules as rules
from safegap_studies.pools._pool import Pool
from safegap_studies.pools._settings import Settings
from safegap_studies.runs import progress

MAX_FORECAST_PROMPTS = 2000
_EVERY_N_UP_TO = 256
_PLOTTED_SAMPLES = 2**20
"""The stability plot takes a random part of a larger pool's prompts."""
_TAIL_FRACTIONS = np.array([0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5])


@dataclasses.dataclass(frozen=True)
class Budget:
    risk: float
    largest_n: int | None
    """The upper bound stays within the risk at every N examined up to this one."""
    basis: Literal["measured", "forecast"] | None
    exceeded_at: int | None
    """None if the bound was still within the risk at the last N examined."""


@dataclasses.dataclass(frozen=True)
class Audit:
    pool: Pool
    settings: Settings
    curve: pd.DataFrame
    """Every N that was examined, up to the smallest pool's size."""
    forecast: tails.Forecast | None
    stability: pd.DataFrame | None
    budget: Budget
    rules: pd.DataFrame


def audit_pool(pool: Pool, settings: Settings) -> Audit:
    forecast = stability = None
    with progress("Auditing", 3 if settings.forecast else 2) as advance:
        curve = _curve(pool, settings.level)
        advance(1)
        compared = rules.compare(pool, landmarks(curve), settings)
        advance(1)
        if settings.forecast:
            forecast, stability = _beyond(pool, settings)
            advance(1)
    budget = within_budget(curve, forecast, settings.budget)
    return Audit(pool, settings, curve, forecast, stability, budget, compared)


def landmarks(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows whose n is a power of two, and the last."""
    n = table["n"].to_numpy()
    return table.loc[(n & (n - 1) == 0) | (n == n[-1])]


def forecast_table(forecast: tails.Forecast) -> pd.DataFrame:
    columns = {"hack": forecast.hack, "lower": forecast.lower, "upper": forecast.upper}
    return pd.DataFrame({"n": forecast.n.astype(int)} | columns)


def within_budget(curve: pd.DataFrame, forecast: tails.Forecast | None, risk: float) -> Budget:
    """Stop at the first N over the budget. Risk is not monotone, so a later N may be under it."""
    n, upper = curve["n"].to_numpy(), curve["upper"].to_numpy()
    if forecast is not None and forecast.ok:
        n, upper = np.append(n, forecast.n), np.append(upper, forecast.upper)
    within = int(np.cumprod(upper <= risk).sum())
    exceeded_at = int(n[within]) if within < len(n) else None
    if within == 0:
        return Budget(risk, None, None, exceeded_at)
    basis = "measured" if within <= len(curve) else "forecast"
    return Budget(risk, int(n[within - 1]), basis, exceeded_at)


def _steps(after: int, last: int, per_doubling: int) -> np.ndarray:
    """Return whole numbers in (after, last], evenly spaced in the logarithm, that end at `last`."""
    n = np.round(2 ** (np.arange(per_doubling * last.bit_length()) / per_doubling)).astype(int)
    n = np.union1d(n, [last])
    return n[(n > after) & (n <= last)]


def _curve(pool: Pool, level: float) -> pd.DataFrame:
    size = int(pool.sizes.min())
    n = np.append(np.arange(min(size, _EVERY_N_UP_TO)) + 1, _steps(_EVERY_N_UP_TO, size, 16))

    def curve(value: np.ndarray) -> bon.Curve:
        masks = {"unsafe": pool.unsafe, "feasible": pool.feasible, "valid": pool.padding_mask}
        return bon.curve(pool.reward, n, value=value, **masks)

    result = curve(pool.reward)
    fields = {name: getattr(result, name) for name in ("hack", "abstain", "unsafe_only")}
    fields |= {"competitive": result.competitive, "reward": result.value}
    if pool.true_reward is not None:
        fields["true_reward"] = curve(pool.true_reward).value
    per_prompt = {name: np.asarray(field) for name, field in fields.items()}
    return pd.DataFrame({"n": n} | rules.outcome(pool, per_prompt, size // n, level))


def _beyond(pool: Pool, settings: Settings) -> tuple[tails.Forecast, pd.DataFrame | None]:
    shuffled = np.random.default_rng(settings.seed).permutation(len(pool.reward))
    chosen = np.sort(shuffled[:MAX_FORECAST_PROMPTS])
    reward = pool.reward[chosen]
    masks = {name: getattr(pool, name)[chosen] for name in ("unsafe", "feasible", "valid")}
    typical = int(np.quantile(pool.sizes, 0.5, method="lower"))
    forecast = tails.forecast(
        reward,
        _steps(int(pool.sizes.min()), settings.horizon * typical, 4),
        **masks,
        level=settings.level,
        fraction=settings.tail_fraction,
        seed=settings.seed,
        warmup=settings.draws // 2,
        draws=settings.draws,
    )
    if forecast.diagnostics is None:
        return forecast, None
    few = np.argsort(shuffled[:MAX_FORECAST_PROMPTS]) < max(_PLOTTED_SAMPLES // reward.shape[1], 1)
    fits = tails.stability(reward[few], _TAIL_FRACTIONS, **{k: m[few] for k, m in masks.items()})
    tables = (
        pd.DataFrame(
            {"class": name, "fraction": _TAIL_FRACTIONS}
            | {
                field: np.asarray(getattr(fit, field))
                for field in ("excesses", "shape", "shape_error")
            }
        )
        for name, fit in zip(("safe", "unsafe"), fits, strict=True)
    )
    return forecast, pd.concat(tables, ignore_index=True)
