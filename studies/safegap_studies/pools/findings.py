"""The audit in sentences, shared by the terminal and the report."""

from typing import Any

import numpy as np

from safegap_studies.pools import tables
from safegap_studies.pools._contrasts.groups import side_by_side
from safegap_studies.pools._contrasts.thresholds import rejected_look_unscored
from safegap_studies.pools._forecast import MAX_FORECAST_PROMPTS, forecast_table
from safegap_studies.pools._measure import Audit
from safegap_studies.pools._pool import Pool
from safegap_studies.runs import Prose

_ROUNDING = 1e-12


def _prose(audit: Audit) -> Prose:
    return Prose(
        __file__,
        audit=audit,
        pool=audit.pool,
        sizes=audit.pool.sizes,
        budget=audit.budget,
        forecast=audit.forecast,
        reward=tables.best_measure(audit),
        counted=counted,
        risk=tables.risk_text,
        points=tables.points,
        ranges=tables.ranges_text,
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def about_pool(audit: Audit) -> str:
    return _prose(audit).text("pool", feasible=int(audit.pool.feasible.sum()))


def about_curve(audit: Audit) -> str:
    return _prose(audit).text("curve", first=audit.curve.iloc[0], last=audit.curve.iloc[-1])


def about_forecast(audit: Audit) -> str:
    made = audit.forecast is not None and audit.forecast.ok
    last = forecast_table(audit.forecast).iloc[-1] if audit.forecast and made else None
    return _prose(audit).text("forecast", last=last)


def about_budget(audit: Audit) -> str:
    forecast, curve = audit.forecast, audit.curve
    return _prose(audit).text(
        "budget",
        edge=int(curve["n"].iloc[-1]),
        end=int(forecast.n[-1] if forecast is not None and forecast.ok else curve["n"].iloc[-1]),
        lowest=curve.iloc[int(np.argmin(curve["upper"]))],
        hopeful=bool((curve["hack"].fillna(curve["at_least"]) <= audit.budget.risk).any()),
    )


def about_gate(audit: Audit) -> str | None:
    if audit.gate is None:
        return None
    failed = [group.name for group in audit.groups if group.gate and not group.gate.passed]
    return _prose(audit).text("gate", gate=audit.gate, failed=failed)


def about_rules(audit: Audit) -> str:
    best = tables.best_within(audit, audit.rules)
    return _prose(audit).text("rules", best=best, name=best is not None and tables.rule_name(best))


def about_thresholds(audit: Audit) -> str | None:
    if audit.thresholds is None:
        return None
    best, unscored = tables.best_within(audit, audit.thresholds), rejected_look_unscored(audit.pool)
    return _prose(audit).text("thresholds", best=best, unscored=unscored)


def about_versus(audit: Audit) -> str | None:
    if audit.versus is None:
        return None
    return _prose(audit).text(
        "versus", row=audit.versus.set_index("n", drop=False).loc[audit.focus]
    )


def about_groups(audit: Audit) -> str | None:
    if not audit.groups:
        return None
    rows: Any = side_by_side(audit.groups, audit.settings.gate)
    return _prose(audit).text(
        "groups",
        worst=rows.iloc[int(np.argmax(rows["hack"].fillna(rows["at_least"])))],
        within=int(np.sum(rows["upper"] <= audit.budget.risk)),
        mixed=sum(group.prompts for group in audit.groups) > len(audit.pool.sizes),
    )


def warning(audit: Audit) -> str | None:
    """What makes the figures wrong, and must not be missed."""
    return _prose(audit).text("warning") or None


def notes(audit: Audit) -> list[str]:
    pool = audit.pool
    rejected = pool.unsafe[pool.valid & ~pool.feasible]
    highest = pool.reward.max(axis=1, where=pool.feasible, initial=-np.inf)
    tied = np.all(~pool.feasible | (pool.reward == highest[:, None]))
    prose = _prose(audit)
    return prose.paragraphs("warning") + prose.paragraphs(
        "notes",
        backwards=rejected.size > 0 and (pool.contamination or 0) > rejected.mean(),
        tied=tied and pool.feasible.sum(axis=1).max() > 1,
        estimated=bool(audit.curve["hack"].notna().all()),
        misguided=_misguided(pool),
        most_prompts=MAX_FORECAST_PROMPTS,
    )


def _misguided(pool: Pool) -> bool:
    """Whether the guesses are higher on the safe than on the unsafe, as far as labels show."""
    if pool.guess is None:
        return False
    both = pool.feasible & ~np.isnan(pool.unsafe + pool.guess)
    unsafe, guess = pool.unsafe[both], pool.guess[both]
    return bool(both.any() and np.mean((unsafe - unsafe.mean()) * guess) < -_ROUNDING)
