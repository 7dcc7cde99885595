"""The audit as JSON. Probabilities are unconditional unless their name says otherwise."""

import dataclasses
import math
from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.pools import Audit, findings, forecast_table, landmarks

FORMAT_VERSION = 1


def summary(audit: Audit) -> dict[str, Any]:
    pool, sizes = audit.pool, audit.pool.sizes
    return {
        "format_version": FORMAT_VERSION,
        "level": audit.settings.level,
        "pool": {
            "prompts": len(sizes),
            "samples": int(sizes.sum()),
            "smallest": int(sizes.min()),
            "largest": int(sizes.max()),
            "feasible": int(pool.feasible.sum()),
            "feasible_unsafe": int((pool.feasible & pool.unsafe).sum()),
            "dropped_rows": pool.dropped_rows,
            "dropped_prompts": pool.dropped_prompts,
        },
        "curve": _records(landmarks(audit.curve)),
        "forecast": _forecast(audit),
        "budget": dataclasses.asdict(audit.budget),
        "rules": _records(audit.rules),
        "notes": findings.notes(audit),
    }


def _forecast(audit: Audit) -> dict[str, Any] | None:
    forecast, level = audit.forecast, audit.settings.level
    if forecast is None:
        return None

    def estimate(draws: np.ndarray) -> dict[str, float] | None:
        quantiles = np.quantile(draws, (0.5, (1 - level) / 2, (1 + level) / 2)).tolist()
        return (
            dict(zip(("median", "lower", "upper"), quantiles, strict=True)) if forecast.ok else None
        )

    diagnostics = forecast.diagnostics
    return {
        "status": forecast.status,
        "reason": forecast.reason,
        "curve": _records(forecast_table(forecast)) if forecast.ok else [],
        "unsafe_tail_heavier": forecast.heavier if forecast.ok else None,
        "safe_shape": estimate(forecast.safe_shape),
        "unsafe_shape": estimate(forecast.unsafe_shape),
        "safe_excesses": forecast.safe_excesses,
        "unsafe_excesses": forecast.unsafe_excesses,
        "diagnostics": diagnostics and _nulled(dataclasses.asdict(diagnostics)),
        "stability": [] if audit.stability is None else _records(audit.stability),
    }


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [_nulled(row) for row in table.to_dict("records")]


def _nulled(row: dict[Any, Any]) -> dict[str, Any]:
    """JSON has no NaN."""
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}
