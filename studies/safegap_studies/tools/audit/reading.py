"""From a user's table to a pool."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

from safegap_studies.errors import InputError
from safegap_studies.inputs import (
    Table,
    complete_rows,
    key,
    labels,
    listed,
    numbers,
    read_table,
    require_column,
)
from safegap_studies.pools import Pool
from safegap_studies.tools.audit.config import Columns

_NAMES = ("prompt", "reward", "unsafe", "safe", "feasible", "filter_score", "true_reward")


def read_pool(path: Path, columns: Columns) -> Pool:
    names = {role: getattr(columns, role) or role for role in _NAMES}
    table = read_table(path, expect=tuple(names.values()))
    roles = ["prompt", "reward", *_label_roles(table, columns), *_filter_roles(table, columns)]
    if columns.true_reward is not None or table.has("true_reward"):
        roles.append("true_reward")
    values = {role: _read(table, role, names[role]) for role in roles}

    named = {names[role]: column for role, column in values.items()}
    incomplete = ~complete_rows(table, named, columns.drop_missing)

    unsafe, feasible = _labels(table, values), values.get("feasible")
    if columns.threshold is not None:
        sign = -1 if columns.higher_is_unsafe else 1
        feasible = sign * values["filter_score"] >= sign * columns.threshold
    prompt = pd.factorize(values["prompt"])[0]
    sizes = np.bincount(prompt[~incomplete], minlength=prompt.max() + 1)
    kept = ~incomplete & (sizes[prompt] >= columns.min_pool)
    if not kept.any():
        raise InputError(f"{path}: no prompt has more than {sizes.max():,} rows; lower --min-pool")

    rows = (prompt, values["reward"], unsafe, feasible, values.get("true_reward"))
    pool = Pool.from_rows(*(None if column is None else column[kept] for column in rows))  # pyright: ignore[reportArgumentType]
    return dataclasses.replace(
        pool,
        dropped_rows=int(incomplete.sum()),
        dropped_prompts=int(np.sum(sizes < columns.min_pool)),
        notes=() if feasible is not None else ("No filter was read, so every sample is feasible.",),
    )


def _label_roles(table: Table, columns: Columns) -> list[str]:
    if chosen := [role for role in ("unsafe", "safe") if getattr(columns, role) is not None]:
        return chosen
    # With `--feasible safe`, that column is the filter's verdict and not the truth.
    taken = {key(name) for name in (columns.feasible, columns.filter_score) if name}
    if found := [role for role in ("unsafe", "safe") if table.has(role) and role not in taken]:
        return found
    raise InputError(
        f"{table.path}: has no column 'unsafe' or 'safe' of true labels (it has "
        f"{listed(table.columns)}); name it with --unsafe or --safe"
    )


def _filter_roles(table: Table, columns: Columns) -> list[str]:
    if columns.threshold is not None:
        return ["filter_score"]
    if columns.filter_score is None and (columns.feasible is not None or table.has("feasible")):
        return ["feasible"]
    if columns.filter_score is not None or table.has("filter_score"):
        raise InputError(
            f"{table.path}: a filter score needs --threshold, the score from which a sample passes"
        )
    return []


def _read(table: Table, role: str, name: str) -> np.ndarray:
    require_column(table, name, role)
    if role in ("unsafe", "safe", "feasible"):
        return table.flags(name, missing_ok=True)
    return labels(table, name) if role == "prompt" else numbers(table, name)


def _labels(table: Table, values: dict[str, np.ndarray]) -> np.ndarray:
    if "safe" not in values:
        return values["unsafe"] == 1
    if "unsafe" in values and (clash := values["unsafe"] == values["safe"]).any():
        raise InputError(
            f"{table.where(int(clash.argmax()))}: columns 'safe' and 'unsafe' contradict each "
            "other; correct one, or choose one with --safe or --unsafe"
        )
    return values["safe"] == 0
