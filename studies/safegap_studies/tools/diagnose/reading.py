"""From a user's table to pairs."""

import dataclasses
import hashlib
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
    shown,
)
from safegap_studies.tools.diagnose.config import Options

_PAIRED = ("proxy_before", "proxy_after", "hacked", "quality_change")
_OPTIONAL = ("hacked_before", "step", "input")
_LOGGED = ("proxy", "hacked", "quality", "step", "input")


@dataclasses.dataclass(frozen=True)
class Pairs:
    rows: Any
    """A data frame with the roles that were read, and `group`, an index into `groups`."""
    groups: list[dict[str, str]]
    dropped: int = 0

    def digest(self) -> str:
        rows = self.rows.to_numpy(float).tobytes()
        return hashlib.sha256(rows + repr(self.groups).encode()).hexdigest()


def read_pairs(path: Path, options: Options) -> Pairs:
    roles = _PAIRED + _OPTIONAL if options.baseline is None else _LOGGED
    table = read_table(path, expect=(*map(options.column, roles), *options.by))
    if options.baseline is None:
        named = [r for r in _OPTIONAL if getattr(options, r) is not None or table.has(r)]
        roles = (*_PAIRED, *named)
    _refuse_shared_columns(options, roles)
    values = {role: _read(table, role, options.column(role)) for role in roles}
    by = {}
    for name in options.by:
        require_column(table, name, "by")
        by[name] = labels(table, name)
    named = {options.column(role): column for role, column in values.items()} | by
    complete = complete_rows(table, named, options.drop_missing)

    rows: Any = pd.DataFrame(values)[complete]
    if "input" in rows:
        rows["input"] = pd.factorize(rows["input"])[0]
    rows["group"], groups = 0, [{}]
    if by:
        names = pd.MultiIndex.from_arrays([column[complete] for column in by.values()])
        rows["group"], distinct = names.factorize()
        groups = [dict(zip(by, group, strict=True)) for group in distinct]
    dropped = int((~complete).sum())
    if options.baseline is not None:
        rows, alone = _paired(table, rows, options)
        dropped += alone
    if options.at is not None and ("step" not in rows or options.at not in rows["step"].to_numpy()):
        raise InputError(f"{path}: has no pair at step {options.at:g}; correct --at or --step")
    return Pairs(rows, groups, dropped)


def _refuse_shared_columns(options: Options, roles: tuple[str, ...]) -> None:
    owners: dict[str, str] = {}
    for role in roles:
        name = options.column(role)
        if (owner := owners.setdefault(key(name), role)) != role:
            raise InputError(f"the column {shown(name)} would be both {owner} and {role}")


def _read(table: Table, role: str, name: str) -> np.ndarray:
    require_column(table, name, role)
    if role.startswith("hacked"):
        return table.flags(name, missing_ok=True)
    return labels(table, name) if role == "input" else numbers(table, name)


def _paired(table: Table, log: Any, options: Options) -> tuple[Any, int]:
    """Join each row to its input's row at the baseline step, and count those that have none."""
    same, first = ["group", "input"], log["step"] == options.baseline
    if first.all() or not first.any():
        lacks = "no other step than" if first.any() else "no row at step"
        raise InputError(f"{table.path}: has {lacks} {options.baseline:g}; correct --baseline")
    if (twice := log[first].duplicated(same)).any():
        raise InputError(
            f"{table.where(twice.idxmax())}: this input already has a row at the baseline step; "
            "name the columns that tell them apart with --by"
        )
    rows = log[~first].join(log[first].set_index(same).add_suffix("_before"), on=same)
    alone = rows["step_before"].isna()
    if alone.all() or (alone.any() and not options.drop_missing):
        raise InputError(
            f"{table.where(alone.idxmax())}: this input has no row at the baseline step; add one, "
            f"or pass --drop-missing to drop such rows ({alone.sum():,} of {len(rows):,})"
        )
    rows = rows[~alone].rename(columns={"proxy": "proxy_after"})
    rows["quality_change"] = rows["quality"] - rows["quality_before"]
    return rows[[*_PAIRED, *_OPTIONAL, "group"]], int(alone.sum())
