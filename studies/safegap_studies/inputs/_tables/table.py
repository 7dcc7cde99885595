"""A user's table, whatever its format, with columns read as numbers, flags, text or arrays."""

import collections
import contextlib
import difflib
import functools
import os
import re
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from safegap_studies.errors import InputError
from safegap_studies.inputs import _cells as cells
from safegap_studies.inputs import _nested as nested
from safegap_studies.inputs._arrow import pc
from safegap_studies.inputs._names import key, listed, shown
from safegap_studies.inputs._source import NotTextError, as_utf8, read_bytes
from safegap_studies.inputs._tables import parquet
from safegap_studies.inputs._tables.delimited import read_delimited
from safegap_studies.inputs._tables.json_lines import read_json_lines
from safegap_studies.inputs._tables.sheet import Sheet

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')
_EVIDENCE_ROWS = 10_000


def read_table(path: str | os.PathLike[str], expect: Sequence[str] = ()) -> "Table":
    """Read CSV, TSV, JSON Lines or Parquet. The content tells which.

    `expect` names columns that the table may have, to tell its header from title rows above it.
    """
    path = Path(path)
    sheet = parquet.read_parquet(path) or _read_text(path, expect)
    if sheet.length == 0:
        raise InputError(f"{path}: has no rows of data; it needs a header and a row below it")
    return Table(path, sheet)


def _read_text(path: Path, expect: Sequence[str]) -> Sheet:
    try:
        data = as_utf8(read_bytes(path), path)
    except NotTextError:
        if path.suffix.lower() in parquet.SUFFIXES:
            raise parquet.damaged(path) from None
        raise
    if path.suffix.lower() in _JSON_SUFFIXES or _JSON_START.match(data):
        return read_json_lines(data, path)
    return read_delimited(data, path, expect)


class Table:
    """Columns are found without regard to case, spaces, hyphens and underscores."""

    def __init__(self, path: Path, sheet: Sheet) -> None:
        self.path, self._sheet = path, sheet
        self.columns = tuple(name for name in sheet.names if name)
        self._positions = collections.defaultdict(list)
        for position, name in enumerate(sheet.names):
            self._positions[key(name)].append(position)

    def __len__(self) -> int:
        return self._sheet.length

    def has(self, name: str) -> bool:
        return key(name) in self._positions

    def where(self, i: int) -> str:
        """Name the file and the row of data `i`, counted from 0, as an editor numbers it."""
        return f"{self.path}, {self._sheet.place(int(i))}"

    def numbers(self, name: str, missing_ok: bool = False) -> np.ndarray:
        """Return finite float64 values, and NaN for missing ones where they are allowed."""
        with self._column(name) as column:
            if _is_numeric(column.type):
                values = np.array(column.cast(pa.float64(), safe=False))
            else:
                delimiter = self._sheet.delimiter
                values = cells.parse_numbers(_as_text(column), delimiter, lambda: set(self._marks))
            cells.refuse(np.isinf(values), "is not a finite number; correct it")
            _require(np.isnan(values), missing_ok)
            return values

    def flags(self, name: str, missing_ok: bool = False) -> np.ndarray:
        """Return float64 values of 0 or 1, and NaN for missing ones where they are allowed."""
        with self._column(name) as column:
            values = cells.parse_flags(_as_text(column))
            _require(np.isnan(values), missing_ok)
            return values

    def text(self, name: str, missing_ok: bool = False) -> np.ndarray:
        """Return strings without outer spaces, and None for empty ones where they are allowed."""
        with self._column(name) as column:
            if pa.types.is_floating(column.type):
                size = np.abs(np.asarray(column))
                cells.refuse(size >= 2.0**53, "is a name that has lost digits; store it as text")
                column = pc.if_else(np.isnan(size), pa.scalar(None, column.type), column)
            if not pa.types.is_dictionary(column.type):
                column = pc.dictionary_encode(_as_text(column))
            encoded = column.combine_chunks()
            words = pc.utf8_trim_whitespace(_as_text(encoded.dictionary))
            words = pa.concat_arrays([words, pa.array([""], words.type)])
            codes = encoded.indices.cast(pa.int64()).fill_null(len(words) - 1).to_numpy()
            cells.refuse(
                np.asarray(pc.match_substring(words, "\ufffd"))[codes],
                "has a character that is not UTF-8; save the file as UTF-8",
            )
            empty = np.asarray(pc.equal(words, ""))
            _require(empty[codes], missing_ok)
            return np.where(empty, np.array(None), words.to_numpy(zero_copy_only=False))[codes]

    def arrays(self, name: str, missing_ok: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Stack a column whose cells are numbers or lists of one shape.

        Return the float64 values of the cells that have one, and a mask of those rows.
        """
        with self._column(name) as column:
            if nested.is_list(column.type):
                present, stack = np.asarray(column.is_valid()), nested.stack_lists
            elif _is_numeric(column.type) or not _has_lists(column := _as_text(column)):
                values = self.numbers(name, missing_ok)
                return values[~np.isnan(values)], ~np.isnan(values)
            else:
                filled = pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False)
                present, stack = np.asarray(filled), nested.stack_text
            _require(~present, missing_ok)
            try:
                return stack(column if present.all() else column.filter(present)), present
            except cells.BadCell as bad:
                raise cells.BadCell(int(np.flatnonzero(present)[bad.position]), bad.fault) from None

    @functools.cached_property
    def _marks(self) -> set[str]:
        if self._sheet.delimiter is None:
            return set()
        columns = map(self._sheet.column, range(len(self._sheet.names)))
        return set().union(*(cells.decimal_marks(c[:_EVIDENCE_ROWS]) for c in columns))

    @contextlib.contextmanager
    def _column(self, name: str) -> Generator[Any]:
        """Yield a column, and say where a bad cell in it is."""
        positions: list[int] = self._positions.get(key(name), [])
        if not positions:
            close = difflib.get_close_matches(name, self.columns, n=1)
            remedy = f"rename {shown(close[0])} if that is it" if close else "add or rename one"
            raise InputError(
                f"{self.path}: has no column {name!r} (it has {listed(self.columns)}); {remedy}"
            )
        if len(positions) > 1:
            same = listed(self._sheet.names[position] for position in positions)
            raise InputError(f"{self.path}: the columns {same} all name {name!r}; keep one")
        column = self._sheet.column(positions[0])
        try:
            yield column
        except cells.BadCell as bad:
            value, fault = column[bad.position].as_py(), bad.fault
            if isinstance(value, str) and key(value) == key(name):
                fault = "repeats the header; delete this row"
            cell = "the cell" if value is None or not str(value).strip() else shown(value)
            where = f"{self.where(bad.position)}, column {shown(self._sheet.names[positions[0]])}"
            raise InputError(f"{where}: {cell} {fault}") from None


def _require(missing: np.ndarray, missing_ok: bool) -> None:
    if not missing_ok:
        cells.refuse(missing, "has no value; fill it in or delete the row")


def _has_lists(text: Any) -> bool:
    return bool(pc.any(pc.match_substring(text, "[")).as_py())


def _is_numeric(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _as_text(column: Any) -> Any:
    try:
        return column.cast(pa.large_string())
    except pa.ArrowException:
        position = int(np.asarray(column.is_valid()).argmax())
        raise cells.BadCell(position, "is not a single number or text; store one") from None
