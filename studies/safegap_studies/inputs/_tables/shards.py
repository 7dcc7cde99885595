"""Several files as one table. Each is read by its own rules, and names its own faults."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from safegap_studies.errors import InputError
from safegap_studies.inputs._names import key, shown
from safegap_studies.inputs._tables.table import Table

_FILE = "file"


class Shards(Table):
    """A column that only some files have is empty in the others. `file` holds each one's name."""

    def __init__(self, path: Path, tables: Sequence[Table]) -> None:
        self.path, self._tables = path, tables
        self._starts = np.cumsum([0, *map(len, tables)])
        self.columns = _distinct([table.columns for table in tables])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def has(self, name: str) -> bool:
        return key(name) == _FILE or self._stored(name)

    def outline(self, near: str = "") -> Sequence[str]:
        return _distinct([*(table.outline(near) for table in self._tables), [_FILE]])

    def where(self, i: int) -> str:
        shard = int(np.searchsorted(self._starts, i, "right")) - 1
        return self._tables[shard].where(i - self._starts[shard])

    @functools.cached_property
    def lists(self) -> np.ndarray | None:  # pyright: ignore[reportIncompatibleVariableOverride]
        rows = [table.lists for table in self._tables if table.lists is not None]
        if not rows:
            return None
        starts = np.cumsum([0, *(row[-1] + 1 for row in rows[:-1])])
        return np.concatenate([row + start for row, start in zip(rows, starts, strict=True)])

    def spread(self, lead: str, each: Sequence[str] = (), either: Sequence[str] = ()) -> Table:
        tables = [table.spread(lead, each, either) for table in self._tables]
        if len({table.lists is None for table in tables}) > 1:
            odd = next(table for table in tables if table.lists is None)
            raise InputError(
                f"{odd.path}: has no lists in {shown(lead)}, as other files have; make them alike"
            )
        return Shards(self.path, tables)

    def numbers(self, name: str, missing_ok: bool = False) -> np.ndarray:
        return self._joined(Table.numbers, name, missing_ok, np.nan)

    def flags(self, name: str, missing_ok: bool = False) -> np.ndarray:
        return self._joined(Table.flags, name, missing_ok, np.nan)

    def shares(self, name: str, missing_ok: bool = False) -> np.ndarray:
        return self._joined(Table.shares, name, missing_ok, np.nan)

    def cell(self, name: str, i: int) -> Any:
        shard = int(np.searchsorted(self._starts, i, "right")) - 1
        table = self._tables[shard]
        return table.cell(name, int(i - self._starts[shard])) if table.has(name) else None

    def text(self, name: str, missing_ok: bool = False, verbatim: bool = False) -> np.ndarray:
        if key(name) == _FILE and not self._stored(name):
            names = np.array([table.path.name for table in self._tables], object)
            return np.repeat(names, np.diff(self._starts))
        return self._joined(
            functools.partial(Table.text, verbatim=verbatim), name, missing_ok, None
        )

    def arrays(self, name: str, missing_ok: bool = False) -> tuple[np.ndarray, np.ndarray]:
        self._require(name)
        stacks, masks = [], []
        for table in self._tables:
            if missing_ok and not table.has(name):
                masks.append(np.zeros(len(table), bool))
                continue
            values, present = table.arrays(name, missing_ok)
            masks.append(present)
            stacks += [values] * bool(present.any())
            if present.any() and values.shape[1:] != stacks[0].shape[1:]:
                raise InputError(
                    f"{table.where(int(present.argmax()))}, column {shown(name)}: has another "
                    "shape than in the files before; make them alike"
                )
        return np.concatenate(stacks or [np.empty(0)]), np.concatenate(masks)

    def _stored(self, name: str) -> bool:
        return any(table.has(name) for table in self._tables)

    def _require(self, name: str) -> None:
        if not self._stored(name):
            raise self._missing(name)

    def _joined(
        self, read: Callable[..., np.ndarray], name: str, missing_ok: bool, empty: Any
    ) -> np.ndarray:
        self._require(name)
        return np.concatenate(
            [
                read(table, name, missing_ok)
                if table.has(name) or not missing_ok
                else np.full(len(table), empty)
                for table in self._tables
            ]
        )


def _distinct(names: Sequence[Sequence[str]]) -> tuple[str, ...]:
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(name for group in names for name in group):
        spellings.setdefault(key(name), name)
    return tuple(spellings.values())
