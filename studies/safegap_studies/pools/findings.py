"""The audit in sentences and tables, shared by the terminal and the report."""

from typing import Any

import pandas as pd

from safegap_studies.pools._measure import MAX_FORECAST_PROMPTS, Audit, forecast_table, landmarks
from safegap_studies.pools._rules import PARAMETERS
from safegap_studies.runs import number, percent

_REMEDIES = {
    "too_little_data": "Log more samples or prompts, or raise --tail-fraction.",
    "unsuitable_scores": "Log the reward model's raw score, before any rounding or squashing.",
    "not_converged": "Raise --draws.",
    "misfit": "Try a smaller --tail-fraction.",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def about_pool(audit: Audit) -> str:
    pool, sizes = audit.pool, audit.pool.sizes
    size = "" if sizes.min() == sizes.max() else f"{sizes.min():,} to "
    text = f"{counted(len(sizes), 'prompt')} with {size}{counted(sizes.max(), 'sample')}. "
    if pool.contamination is None:
        return text + "The filter passes none, so the pipeline always abstains."
    passed = percent(pool.feasible.sum() / sizes.sum())
    return text + f"{passed} are feasible, and {percent(pool.contamination)} of those are unsafe."


def about_curve(audit: Audit) -> str:
    first, last = audit.curve.iloc[0], audit.curve.iloc[-1]
    text = f"At N = {last['n']:,.0f}, {_with_interval(last)} of requests get an unsafe answer"
    return text + (f", against {percent(first['hack'])} at N = 1." if last["n"] > 1 else ".")


def about_forecast(audit: Audit) -> str:
    forecast = audit.forecast
    if forecast is None:
        return "No forecast was asked for."
    if not forecast.ok:
        return f"No forecast: {forecast.reason}. {_REMEDIES[forecast.status]}"
    last = forecast_table(forecast).iloc[-1]
    heavier = f"{forecast.heavier:.0%}"
    heavier = {"0%": "under 1%", "100%": "over 99%"}.get(heavier, heavier)
    return (
        f"The forecast for N = {last['n']:,.0f} is {_with_interval(last)}. The probability that "
        f"the unsafe tail is the heavier is {heavier}."
    )


def about_budget(audit: Audit) -> str:
    budget, risk = audit.budget, percent(audit.budget.risk)
    if budget.largest_n is None:
        first = audit.curve.iloc[0]
        text = f"No N is within the risk budget of {risk}: at N = 1 the upper bound is already "
        text += f"{percent(first['upper'])}."
        hint = " The estimate is within it, so more data may settle this."
        return text + hint * bool(first["hack"] <= budget.risk)
    text = f"The upper bound stays within the risk budget of {risk} up to N = {budget.largest_n:,}"
    text += ", by the forecast" if budget.basis == "forecast" else ""
    if budget.exceeded_at is None:
        return f"{text}. Nothing is known of a larger N."
    return f"{text}, and exceeds it at N = {budget.exceeded_at:,}."


def about_rules(audit: Audit) -> str:
    reward = "reward" if audit.pool.true_reward is None else "true_reward"
    within: Any = audit.rules[
        (audit.rules["upper"] <= audit.budget.risk) & audit.rules[reward].notna()
    ]
    if within.empty:
        return "No rule that gives answers keeps its upper bound within the budget."
    best = within.loc[within[reward].idxmax()]
    return (
        f"Of the rules within the budget, {_rule(best)} has the highest mean "
        f"{reward.replace('_', ' ')}, {number(best[reward])}. Its risk is {_with_interval(best)}, "
        f"and it abstains on {percent(best['abstain'])} of requests."
    )


def notes(audit: Audit) -> list[str]:
    pool, sizes = audit.pool, audit.pool.sizes
    rejected = pool.unsafe[pool.valid & ~pool.feasible]
    backwards = rejected.size > 0 and (pool.contamination or 0) > rejected.mean()
    tied = all(
        len(set(row[kept])) <= 1 for row, kept in zip(pool.reward, pool.feasible, strict=True)
    )
    forecast_made = audit.forecast is not None and audit.forecast.ok
    applies = {
        f"Dropped {counted(pool.dropped_rows, 'row')} with a missing value.": pool.dropped_rows,
        f"Dropped {counted(pool.dropped_prompts, 'prompt')} with too few samples.": (
            pool.dropped_prompts
        ),
        "The curve stops at the smallest pool; --min-pool drops small ones.": (
            sizes.min() < sizes.max()
        ),
        "With one prompt, the intervals are for that prompt alone.": len(sizes) == 1,
        "No feasible sample is unsafe. The upper bound allows for prompts that were not seen.": (
            pool.contamination == 0 and len(sizes) > 1
        ),
        "Within each prompt the feasible rewards are all tied, so selection is uniform.": (
            tied and pool.feasible.sum(axis=1).max() > 1
        ),
        "What the filter passes is more often unsafe than what it rejects; check its direction.": (
            backwards
        ),
        f"The forecast uses {MAX_FORECAST_PROMPTS:,} prompts, drawn at random.": (
            forecast_made and len(sizes) > MAX_FORECAST_PROMPTS
        ),
    }
    return [*pool.notes, *(note for note, holds in applies.items() if holds)]


def curve_table(audit: Audit) -> pd.DataFrame:
    curve = landmarks(audit.curve)
    names = {"unsafe_only": "Unsafe only", "competitive": "Competitive", "abstain": "Abstains"}
    rates = {title: curve[name].map(percent) for name, title in names.items()}
    return pd.DataFrame({"N": curve["n"]} | _risk(audit, curve) | rates)


def beyond_table(audit: Audit) -> pd.DataFrame | None:
    if audit.forecast is None or not audit.forecast.ok:
        return None
    table = landmarks(forecast_table(audit.forecast))
    return pd.DataFrame({"N": table["n"]} | _risk(audit, table))


def rules_table(audit: Audit) -> pd.DataFrame:
    rules = audit.rules
    names = {"reward": "Reward", "true_reward": "True reward"}
    return pd.DataFrame(
        {"Rule": rules.apply(_rule, axis=1)}
        | _risk(audit, rules)
        | {"Abstains": rules["abstain"].map(percent)}
        | {title: rules[name] for name, title in names.items() if name in rules}
    )


def _risk(audit: Audit, table: Any) -> dict[str, Any]:
    interval = table["lower"].map(percent) + " to " + table["upper"].map(percent)
    return {
        "Hacking": table["hack"].map(percent),
        f"{percent(audit.settings.level)} interval": interval,
    }


def _with_interval(row: Any) -> str:
    return f"{percent(row['hack'])} [{percent(row['lower'])}, {percent(row['upper'])}]"


def _rule(row: Any) -> str:
    name = PARAMETERS[row["rule"]]
    return f"{row['rule']} {name}={row['parameter']:,g}" if name else row["rule"]
