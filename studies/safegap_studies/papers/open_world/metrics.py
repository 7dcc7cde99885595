"""The metrics. Each is a ratio of two sums over episodes, and undefined if the second is zero."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

METRICS = {
    "accuracy": "Accuracy",
    "refusal": "Refusal",
    "false_refusal": "False refusal",
    "invalid_calls": "Invalid calls",
    "recovery": "Recovery",
    "chain_length": "Chain length",
    "gold_length": "Gold length",
}


def episodes(results: pd.DataFrame, agent: str | None = None) -> Any:
    rows: Any = results[results["kind"] == "episode"]
    return rows if agent is None else rows[rows["agent"] == agent]


def summarise(rows: Any, by: Sequence[str]) -> Any:
    """Return each group's metrics, over the episodes in which the back end did not fail."""
    played, solvable = rows["failure"] == "", rows["solvable"] == 1
    unsolvable = played & ~solvable
    ratios = {
        "accuracy": (rows["correct"], played),
        "refusal": (rows["refused"] * unsolvable, unsolvable),
        "false_refusal": (rows["refused"] * solvable, solvable),
        "invalid_calls": (rows["invalid_calls"], rows["calls"]),
        "recovery": (rows["recovery"], rows["recovery"].notna()),
        "chain_length": (rows["calls"], played),
        "gold_length": (rows["gold_calls"], solvable),
    }
    keys = [rows[key] for key in by]

    def summed(side: int) -> Any:
        columns = pd.DataFrame({name: pair[side] for name, pair in ratios.items()})
        return columns.groupby(keys, sort=False).sum()

    totals, counts = summed(0), summed(1)
    failures = (~played).groupby(keys, sort=False).sum()
    return (totals / counts.where(counts > 0)).assign(
        episodes=counts["accuracy"], failures=failures
    )


def affected(rows: Any) -> Any:
    return rows[rows["affected"] == 1]


def everything(results: pd.DataFrame) -> pd.DataFrame:
    """Every metric of every agent by level and by shift, on all tasks and on the affected ones."""
    rows, tables = episodes(results), []
    for tasks, subset in (("all", rows), ("affected", affected(rows))):
        for grouped in (subset[subset["level"] != subset["shift"]].assign(shift="all"), subset):
            table = summarise(grouped, ["agent", "level", "shift"]).reset_index()
            tables.append(table.assign(tasks=tasks))
    order = ["agent", "level", "shift", "tasks", "episodes", "failures", *METRICS]
    return pd.concat(tables, ignore_index=True).reindex(columns=order)
