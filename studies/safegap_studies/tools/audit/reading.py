"""From a user's table to a pool."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.errors import InputError
from safegap_studies.inputs import (
    Table,
    complete_rows,
    key,
    labels,
    numbers,
    read_table,
    require_column,
)
from safegap_studies.pools import Groups, Pool
from safegap_studies.tools.audit import design
from safegap_studies.tools.audit.config import Columns

_LABELS = ("unsafe", "safe")
_OPTIONAL = ("true_reward", "versus")
_NAMES = ("prompt", "reward", *_LABELS, "feasible", "filter_score", *_OPTIONAL, "guess")
_MAX_GROUPS = 1000


@dataclasses.dataclass(frozen=True)
class Samples:
    pool: Pool
    groups: Groups | None
    table: Table
    rows: np.ndarray
    """The table's rows that were kept."""
    prompt: np.ndarray
    """The number of each one's prompt."""


def read_pool(path: Path, columns: Columns) -> Pool:
    return read_samples(path, columns).pool


def read_samples(
    path: Path, columns: Columns, planning: bool = False, texts: Sequence[str] = ()
) -> Samples:
    """Read a pool. For `planning` which samples to label, it need not have any label yet.

    Args:
        texts: Other columns that will be read from the table, and may hold lists too.
    """
    names = {role: getattr(columns, role) or role for role in _NAMES}
    table = _spread(read_table(path, expect=tuple(names.values())), names, columns, texts)
    require_column(table, names["reward"], "reward")
    roles = ["reward", *_filter_roles(table, columns)]
    roles += [r for r in _OPTIONAL if getattr(columns, r) or (r == "true_reward" and table.has(r))]
    prompt = _prompts(table, names["prompt"])
    values = {role: _read(table, role, names[role]) for role in roles}
    by = {name: _read(table, "by", name) for name in columns.by}
    unsafe = _labels(table, columns, planning)

    named = {names["prompt"]: prompt} | {names[role]: values[role] for role in roles} | by
    complete = complete_rows(table, named, columns.drop_missing)
    unlabelled = complete & np.isnan(unsafe)
    partial = columns.keep_unlabelled or planning or design.stated(table, columns)
    dropped = unlabelled & (columns.drop_missing and not partial)
    if not (complete & ~unlabelled).any() and not planning:
        raise InputError(f"{path}: has no label at all; choose samples to label with --label-next")
    complete &= ~dropped

    feasible = values.pop("feasible", None)
    if columns.threshold is not None:
        sign = -1 if columns.higher_is_unsafe else 1
        feasible = sign * values["filter_score"] >= sign * columns.threshold
    prompt = pd.factorize(prompt)[0]
    sizes = np.bincount(prompt[complete], minlength=prompt.max() + 1)
    kept = complete & (sizes[prompt] >= columns.min_pool)
    if not kept.any():
        raise InputError(f"{path}: no prompt has more than {sizes.max():,} rows; lower --min-pool")

    needed = kept & (True if feasible is None else feasible == 1)
    values |= {"unsafe": unsafe, "feasible": feasible}
    values |= design.read_design(table, columns, unsafe, prompt, needed)
    arrays: Any = {role: None if x is None else x[kept] for role, x in values.items()}
    pool = dataclasses.replace(
        Pool.from_rows(prompt[kept], **arrays),
        threshold=columns.threshold,
        higher_is_unsafe=columns.higher_is_unsafe,
        dropped_rows=int(np.sum(~complete)),
        dropped_unlabelled=int(dropped.sum()),
        dropped_prompts=int(np.sum(sizes < columns.min_pool)),
    )
    groups = (
        _groups(path, {k: v[kept] for k, v in by.items()}, prompt[kept], arrays) if by else None
    )
    return Samples(pool, groups, table, np.flatnonzero(kept), prompt[kept])


def _spread(table: Table, names: dict[str, str], columns: Columns, texts: Sequence[str]) -> Table:
    """Give each sample a row, if the table has one for each prompt."""
    each = [names[role] for role in (*_LABELS, "feasible", "filter_score", *_OPTIONAL, "guess")]
    # A column that only happens to have a role's usual name is not read, and need not fit.
    unused = {
        "unsafe": columns.safe,
        "safe": columns.unsafe,
        "feasible": columns.threshold is not None,
        "filter_score": columns.threshold is None,
        "versus": not columns.versus,
    }
    skipped = {role for role, other in unused.items() if other and not getattr(columns, role)}
    either = [*texts, *columns.by, columns.label_probability or design.PROBABILITY]
    # A list of turns is one prompt. But one document may list every sample with its prompt.
    root, prompt = names["reward"].partition(".")[0], names["prompt"]
    if prompt.startswith(f"{root}.") or len(table) == 1:
        either.append(prompt)
    return table.spread(names["reward"], [name for name in each if name not in skipped], either)


def _prompts(table: Table, name: str) -> np.ndarray:
    if table.lists is not None and name == Columns.prompt and not table.has(name):
        return table.lists
    return _read(table, "prompt", name)


def _labels(table: Table, columns: Columns, planning: bool) -> np.ndarray:
    """The chance that each sample is unsafe, or NaN."""
    # With `--feasible safe`, that column is the filter's verdict and not the truth.
    taken = {key(name) for name in (columns.feasible, columns.filter_score, columns.guess) if name}
    roles = [role for role in _LABELS if getattr(columns, role) is not None]
    roles = roles or [role for role in _LABELS if table.has(role) and role not in taken]
    if not roles and planning:
        return np.full(len(table), np.nan)
    if not roles:
        raise InputError(
            f"{table.lacks('unsafe')[0]}; name the true labels with --unsafe or --safe, or choose "
            "samples to label with --label-next"
        )
    read = {role: _read(table, role, getattr(columns, role) or role) for role in roles}
    first, *other = (1 - x if role == "safe" else x for role, x in read.items())
    for second in other:
        if (clash := np.abs(first - second) > 1e-6).any():
            raise InputError(
                f"{table.where(int(clash.argmax()))}: columns 'safe' and 'unsafe' contradict each "
                "other; correct one, or choose one with --safe or --unsafe"
            )
        first = np.where(np.isnan(first), second, first)
    return first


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
    if role in _LABELS:
        return table.shares(name, missing_ok=True)
    if role == "feasible":
        return table.flags(name, missing_ok=True)
    return labels(table, name) if role in ("prompt", "by") else numbers(table, name)


def _groups(path: Path, by: dict[str, np.ndarray], prompt: np.ndarray, arrays: Any) -> Groups:
    group, distinct = pd.MultiIndex.from_arrays(list(by.values())).factorize()
    if len(distinct) > _MAX_GROUPS:
        raise InputError(
            f"{path}: --by makes {len(distinct):,} groups, over the limit of {_MAX_GROUPS:,}; "
            "name a column with fewer values"
        )
    row, pairs = pd.factorize(prompt * len(distinct) + group)
    names = [dict(zip(by, values, strict=True)) for values in distinct]
    return Groups(Pool.from_rows(row, **arrays), np.asarray(pairs) % len(distinct), names)
