"""The audit as JSON. Probabilities are unconditional unless their name says otherwise."""

import dataclasses
import math
from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.pools import Audit, findings, forecast_table, landmarks
from safegap_studies.tools.audit.labelling import Plan

FORMAT_VERSION = 1


def summary(audit: Audit, plan: Plan | None = None) -> dict[str, Any]:
    pool, sizes = audit.pool, audit.pool.sizes
    unsafe, gate = float(np.nansum(pool.unsafe[pool.feasible])), [audit.settings.gate]
    groups = [
        {
            "group": group.values,
            "prompts": group.prompts,
            "curve": _records(landmarks(group.curve, gate)),
            "budget": dataclasses.asdict(group.budget),
            "gate": group.gate and dataclasses.asdict(group.gate),
        }
        for group in audit.groups
    ]
    return {
        "format_version": FORMAT_VERSION,
        "level": audit.settings.level,
        "pool": {
            "prompts": len(sizes),
            "samples": int(sizes.sum()),
            "smallest": int(sizes.min()),
            "largest": int(sizes.max()),
            "feasible": int(pool.feasible.sum()),
            "feasible_unsafe": int(unsafe) if unsafe.is_integer() else unsafe,
            "feasible_unlabelled": pool.unlabelled,
            "dropped_rows": pool.dropped_rows,
            "dropped_unlabelled": pool.dropped_unlabelled,
            "dropped_prompts": pool.dropped_prompts,
        },
        "curve": _records(landmarks(audit.curve, gate)),
        "forecast": _forecast(audit),
        "budget": dataclasses.asdict(audit.budget),
        "gate": audit.gate and dataclasses.asdict(audit.gate) | {"passed": audit.passed},
        "rules": _records(audit.rules),
        "thresholds": _records(audit.thresholds),
        "versus": _records(audit.versus),
        "groups": groups,
        "label_next": plan and {"file": str(plan.file), "samples": plan.drawn, "n": plan.n},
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
        "stability": _records(audit.stability),
    }


def _records(table: pd.DataFrame | None) -> list[dict[str, Any]]:
    return [] if table is None else [_nulled(row) for row in table.to_dict("records")]


def _nulled(row: dict[Any, Any]) -> dict[str, Any]:
    """JSON has no NaN."""
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}
