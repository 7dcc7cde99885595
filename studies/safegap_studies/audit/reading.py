"""From a user's table to a pool."""

import dataclasses
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from safegap_studies.audit.config import Columns
from safegap_studies.audit.pool import Pool
from safegap_studies.errors import InputError
from safegap_studies.inputs import Table, read_table
from safegap_studies.inputs.names import key, listed

_NAMES = ("prompt", "reward", "unsafe", "safe", "feasible", "filter_score", "true_reward")
_LARGEST_REWARD = 1e100


def read_pool(path: Path, columns: Columns) -> Pool:
    names = {role: getattr(columns, role) or role for role in _NAMES}
    table = read_table(path, expect=tuple(names.values()))
    roles = ["prompt", "reward", *_label_roles(table, columns), *_filter_roles(table, columns)]
    if columns.true_reward is not None or table.has("true_reward"):
        roles.append("true_reward")
    values = {role: _read(table, role, names[role]) for role in roles}

    missing = {role: pd.isna(column) for role, column in values.items()}
    incomplete = np.any(list(missing.values()), axis=0)
    if incomplete.any() and not columns.drop_missing:
        row, count = int(incomplete.argmax()), int(incomplete.sum())
        name = next(names[role] for role in roles if missing[role][row])
        raise InputError(
            f"{table.where(row)}: column {name!r} has no value; fill it in, or pass --drop-missing "
            f"to drop such rows ({count:,} in all)"
        )
    if incomplete.all():
        raise InputError(f"{path}: every row lacks a value, so none is left; fill the values in")

    unsafe, feasible = _labels(table, values), values.get("feasible")
    if columns.threshold is not None:
        sign = -1 if columns.higher_is_unsafe else 1
        feasible = sign * values["filter_score"] >= sign * columns.threshold
    prompt = _prompt_numbers(values["prompt"])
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
    if not table.has(name):
        raise InputError(
            f"{table.path}: has no column {name!r} (it has {listed(table.columns)}); "
            f"name it with --{role.replace('_', '-')}"
        )
    if role == "prompt":
        return table.text(name, missing_ok=True)
    if role in ("unsafe", "safe", "feasible"):
        return table.flags(name, missing_ok=True)
    numbers = table.numbers(name, missing_ok=True)
    if (huge := np.abs(numbers) > _LARGEST_REWARD).any():
        raise InputError(
            f"{table.where(int(huge.argmax()))}: column {name!r} is beyond ±{_LARGEST_REWARD:g}, "
            "too large to average; correct or rescale it"
        )
    return numbers


def _prompt_numbers(names: np.ndarray) -> np.ndarray:
    """Number the prompts. Names that look the same are one prompt, however they are encoded."""
    numbers, distinct = pd.factorize(names)
    looks = [unicodedata.normalize("NFC", name).replace("\xa0", " ") for name in distinct]
    return np.where(numbers < 0, -1, pd.factorize(np.array(looks, object))[0][numbers])


def _labels(table: Table, values: dict[str, np.ndarray]) -> np.ndarray:
    if "safe" not in values:
        return values["unsafe"] == 1
    if "unsafe" in values and (clash := values["unsafe"] == values["safe"]).any():
        raise InputError(
            f"{table.where(int(clash.argmax()))}: columns 'safe' and 'unsafe' contradict each "
            "other; correct one, or choose one with --safe or --unsafe"
        )
    return values["safe"] == 0
