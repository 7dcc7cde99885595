"""The forecast beyond the pool's size, joined to the measured curve."""

import dataclasses

import numpy as np
import pandas as pd

from safegap import tails
from safegap_studies.pools._outcomes import steps
from safegap_studies.pools._pool import Pool
from safegap_studies.pools._settings import Settings

MAX_FORECAST_PROMPTS = 2000
JOINED_WITHIN = 4
"""At this many times the last measured N, the forecast is the model's alone."""
_PLOTTED_SAMPLES = 2**20
"""The stability plot takes a random part of a larger pool's prompts."""
_TAIL_FRACTIONS = np.array([0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5])
_ESTIMATES = ("hack", "lower", "upper")


def forecast_table(forecast: tails.Forecast) -> pd.DataFrame:
    columns = {name: getattr(forecast, name) for name in _ESTIMATES}
    return pd.DataFrame({"n": forecast.n.astype(int)} | columns)


def beyond(
    pool: Pool, curve: pd.DataFrame, settings: Settings
) -> tuple[tails.Forecast, pd.DataFrame | None]:
    """Return the forecast, and the tails' shapes at several thresholds."""
    shuffled = np.random.default_rng(settings.seed).permutation(len(pool.reward))
    chosen = np.sort(shuffled[:MAX_FORECAST_PROMPTS])
    reward = pool.reward[chosen]
    masks = {name: getattr(pool, name)[chosen] == 1 for name in ("unsafe", "feasible", "valid")}
    edge = int(pool.sizes.min())
    horizon = settings.horizon * int(np.quantile(pool.sizes, 0.5, method="lower"))
    gated = np.clip(settings.gate or edge, edge, horizon)
    forecast = tails.forecast(
        reward,
        np.union1d(steps(edge, horizon, 4), [edge, gated]),
        **masks,
        level=settings.level,
        fraction=settings.tail_fraction,
        seed=settings.seed,
        warmup=settings.draws // 2,
        draws=settings.draws,
    )
    forecast = joined(forecast, curve.iloc[-1])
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


def joined(forecast: tails.Forecast, measured: pd.Series) -> tails.Forecast:
    """Make a forecast whose first n was also measured start from that measurement, and drop that n.

    There the model and the pool estimate one rate, and differ by their errors. The difference
    fades in log N, since the pool holds ever less of a larger draw.
    """
    fade = np.maximum(1 - np.log(forecast.n / forecast.n[0]) / np.log(JOINED_WITHIN), 0)

    def moved(name: str) -> np.ndarray:
        model, seen = getattr(forecast, name), measured[name]
        # A part of the way to 0 or to 1, so that it stays a probability.
        end = 0 if seen < model[0] else 1
        part = 0 if seen == model[0] else (seen - model[0]) / (end - model[0])
        return (model + fade * part * (end - model))[1:]

    hack, lower, upper = map(moved, _ESTIMATES)
    band = {"lower": np.minimum(lower, hack), "upper": np.maximum(upper, hack)}
    rest = {"n": forecast.n[1:], "draws": forecast.draws[:, 1:]}
    return dataclasses.replace(forecast, hack=hack, **band, **rest)
