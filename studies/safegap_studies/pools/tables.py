"""The audit in tables, shared by the terminal and the report."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from safegap_studies.pools._budget import Budget
from safegap_studies.pools._contrasts.groups import side_by_side
from safegap_studies.pools._contrasts.rules import PARAMETERS
from safegap_studies.pools._forecast import forecast_table
from safegap_studies.pools._measure import Audit
from safegap_studies.pools._outcomes import landmarks
from safegap_studies.runs import percent, with_interval

_REWARDS = {"reward": "Reward", "true_reward": "True reward"}
_ROUNDING = 1e-12


def curve(audit: Audit) -> pd.DataFrame:
    rows = landmarks(audit.curve, [audit.settings.gate])
    names = (
        {"unsafe_only": "Unsafe only", "competitive": "Competitive"} if audit.pool.binary else {}
    )
    rates = {title: rows[name].map(percent) for name, title in names.items()}
    abstains = {"Abstains": rows["abstain"].map(percent)}
    return pd.DataFrame({"N": rows["n"]} | _risk(audit, rows) | rates | abstains)


def beyond(audit: Audit) -> pd.DataFrame | None:
    if audit.forecast is None or not audit.forecast.ok:
        return None
    rows = landmarks(forecast_table(audit.forecast), [audit.settings.gate])
    return pd.DataFrame({"N": rows["n"]} | _risk(audit, rows))


def rules(audit: Audit) -> pd.DataFrame:
    rows = audit.rules
    return pd.DataFrame({"Rule": rows.apply(rule_name, axis=1)} | _outcome(audit, rows))


def thresholds(audit: Audit) -> pd.DataFrame | None:
    """For each threshold, its best N within the budget, or else its safest."""
    if audit.thresholds is None:
        return None
    rows = best_of_each(audit, audit.thresholds, "threshold")
    names = [threshold_name(audit, cut) for cut in rows["threshold"]]
    within = (rows["upper"] <= audit.budget.risk).map({True: "yes", False: "no"})
    first = {"Threshold": names, "Passes": rows["passed"].map(percent), "Within budget": within}
    return pd.DataFrame(first | {"Best N": rows["n"]} | _outcome(audit, rows))


def versus(audit: Audit) -> pd.DataFrame | None:
    rows: Any = audit.versus
    if rows is None:
        return None
    table: dict[str, Any] = {"N": rows["n"]}
    if rows["hack"].notna().any():
        table |= {"First": rows["hack"].map(percent), "Second": rows["versus_hack"].map(percent)}
    table["Second less first, points"] = rows.apply(risk_text, axis=1, shown=points)
    if "true_reward_difference" in rows:
        ends = rows[["true_reward_difference", "true_reward_lower", "true_reward_upper"]].to_numpy()
        table["Change in true reward"] = [with_interval(x, (low, high)) for x, low, high in ends]
    return pd.DataFrame(table)


def groups(audit: Audit) -> pd.DataFrame | None:
    if not audit.groups:
        return None
    rows = side_by_side(audit.groups, audit.settings.gate)
    first = {"Group": rows["group"], "Prompts": [group.prompts for group in audit.groups]}
    within = [ranges_text(group.budget) or "none" for group in audit.groups]
    return pd.DataFrame(first | {"N": rows["n"]} | _risk(audit, rows) | {"N within budget": within})


def best_measure(audit: Audit) -> str:
    """The reward that choices are judged by."""
    return list(audit.pool.rewards)[-1]


def best_within(audit: Audit, rows: Any) -> Any | None:
    """The row of highest reward among those that give answers and are within the budget."""
    reward = best_measure(audit)
    within = rows[(rows["upper"] <= audit.budget.risk) & rows[reward].notna()]
    return None if within.empty else within.loc[within[reward].idxmax()]


def best_of_each(audit: Audit, rows: Any, column: str) -> Any:
    """For each value of a column, its `best_within`, or else its row of lowest upper bound."""
    chosen = []
    for _, own in rows.groupby(column, sort=False):
        best = best_within(audit, own)
        chosen.append(own["upper"].idxmin() if best is None else best.name)
    return rows.loc[chosen]


def rule_name(row: Any) -> str:
    name = PARAMETERS[row["rule"]]
    return f"{row['rule']} {name}={row['parameter']:,.12g}" if name else row["rule"]


def threshold_name(audit: Audit, cut: float) -> str:
    return f"{cut:.12g}{' (yours)' if cut == audit.pool.threshold else ''}"


def points(difference: float) -> str:
    return "0" if abs(difference) < _ROUNDING else f"{100 * difference:+.3g}"


def risk_text(row: Any, interval: bool = True, shown: Callable[[float], str] = percent) -> str:
    """The estimate, or else the bounds, with the interval."""
    value = row["difference" if "difference" in row else "hack"]
    text = (
        f"{shown(row['at_least'])} to {shown(row['at_most'])}"
        if math.isnan(value)
        else shown(value)
    )
    return f"{text} [{shown(row['lower'])}, {shown(row['upper'])}]" if interval else text


def ranges_text(budget: Budget) -> str:
    spans = [f"{r.first:,}" + f" to {r.last:,}" * (r.last > r.first) for r in budget.ranges]
    return " and ".join(filter(None, [", ".join(spans[:-1]), *spans[-1:]]))


def _outcome(audit: Audit, rows: Any) -> dict[str, Any]:
    rewards = {title: rows[name] for name, title in _REWARDS.items() if name in rows}
    return _risk(audit, rows) | {"Abstains": rows["abstain"].map(percent)} | rewards


def _risk(audit: Audit, rows: Any) -> dict[str, Any]:
    columns = {"Hacking": rows["hack"].map(percent)} if rows["hack"].notna().any() else {}
    if "at_most" in rows and (rows["at_most"] > rows["at_least"]).any():
        columns |= {
            "At least": rows["at_least"].map(percent),
            "At most": rows["at_most"].map(percent),
        }
    interval = rows["lower"].map(percent) + " to " + rows["upper"].map(percent)
    return columns | {f"{percent(audit.settings.level)} interval": interval}
