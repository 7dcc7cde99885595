"""A user's table, whatever its format, with columns read as numbers, flags, text or arrays."""

import collections
import contextlib
import difflib
import functools
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from safegap_studies.errors import InputError
from safegap_studies.inputs import _cells as cells
from safegap_studies.inputs import _nested as nested
from safegap_studies.inputs._arrow import pc
from safegap_studies.inputs._limits import check_memory, check_rows
from safegap_studies.inputs._names import key, listed, shown
from safegap_studies.inputs._tables import paths
from safegap_studies.inputs._tables.lists import as_lists
from safegap_studies.inputs._tables.records import as_column, outline_of, parse_cells
from safegap_studies.inputs._tables.sheet import Sheet

_EVIDENCE_ROWS = 10_000
_LISTED_COLUMNS, _NAME_WIDTH = 40, 80
_BYTES_PER_ENTRY = 24
"""An entry's row, and its place and value in the column being read."""


class Table:
    """Columns are found without regard to case, spaces, hyphens and underscores.

    A dotted name, such as `scores.safety.value`, is a path into nested records.
    """

    lists: np.ndarray | None = None
    """After `spread`: the row, counted from 0, whose lists each entry came from."""

    def __init__(self, path: Path, sheet: Sheet) -> None:
        self.path, self._sheet = path, sheet
        self.columns = tuple(name for name in sheet.names if name)
        self._positions = collections.defaultdict(list)
        for position, name in enumerate(sheet.names):
            self._positions[key(name)].append(position)
        self._nested: dict[str, Any] = {}

    def __len__(self) -> int:
        return self._sheet.length

    def has(self, name: str) -> bool:
        return key(name) in self._positions or self._follow(name) is not None

    def outline(self, near: str = "") -> Sequence[str]:
        """Every name that can be read. Text is searched for records only on the way to `near`."""
        names = list(self._sheet.outline() if self._sheet.outline else self.columns)
        for name, rest in paths.splits(tuple(near.split("."))):
            if rest and self._position(name) is not None and name in names:
                with contextlib.suppress(cells.BadCell):
                    head = self._find(name)[1][:_EVIDENCE_ROWS]
                    at, inner = names.index(name), parse_cells(_as_text(head))
                    names[at : at + 1] = outline_of({name: inner})
        return names

    def lacks(self, name: str) -> tuple[str, str | None]:
        """Say that a column is missing, and what there is. Also give the likeliest one meant."""
        names = self.outline(name)
        close = [n for n in names if key(n).startswith(f"{key(name)}.")]
        close += difflib.get_close_matches(name, names, n=_LISTED_COLUMNS)
        if len(names) > _LISTED_COLUMNS:
            names = list(dict.fromkeys([*close, *names]))
        there = listed(names, _LISTED_COLUMNS, _NAME_WIDTH)
        return f"{self.path}: has no column {name!r} (it has {there})", next(iter(close), None)

    def where(self, i: int) -> str:
        """Name the file and the row of data `i`, counted from 0, as an editor numbers it."""
        return f"{self.path}, {self._sheet.place(int(i))}"

    def spread(self, lead: str, each: Sequence[str] = (), either: Sequence[str] = ()) -> "Table":
        """Give a row to each entry of the lists in `lead`, or return this table if it has none.

        Args:
            each: Columns whose lists must be as long as those of `lead`, or empty.
            either: Columns that are spread if they are like that, and otherwise repeated, as all
                other columns are.
        """
        if not self.has(lead):
            return self
        with self._column(lead) as column:
            if (first := as_lists(column)) is None:
                return self
        lengths = np.maximum(first.lengths, 1)  # an empty list is a missing value, not a lost row
        check_rows(int(lengths.sum()), self.path)
        check_memory(_BYTES_PER_ENTRY * lengths.sum(), self.path)
        entries = {key(lead): first.padded(lengths)}
        for name in filter(self.has, each):
            with self._column(name) as column:
                if (found := as_lists(column)) is None:
                    fault = f"is not a list, as {shown(lead)} is; give a value for each entry"
                    cells.refuse(_filled(column), fault)
                    continue
                fault = f"is not as long as the list in {shown(lead)}; write null for a gap"
                cells.refuse((found.lengths > 0) & (found.lengths != first.lengths), fault)
                entries[key(name)] = found.padded(lengths)
        for name in filter(self.has, either):
            with self._column(name) as column, contextlib.suppress(cells.BadCell):
                found = as_lists(column)
                if found and np.all((found.lengths == 0) | (found.lengths == first.lengths)):
                    entries[key(name)] = found.padded(lengths)
        return _Entries(self, lengths, entries)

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

    def shares(self, name: str, missing_ok: bool = False) -> np.ndarray:
        """Return values from 0 to 1, written as numbers or as flags, and NaN as `numbers` does."""
        with self._column(name) as column:
            if _is_numeric(column.type):
                values = np.array(column.cast(pa.float64(), safe=False))
            else:
                values = cells.parse_shares(_as_text(column))
            cells.refuse((values < 0) | (values > 1), cells.NO_SHARE)
            _require(np.isnan(values), missing_ok)
            return values

    def cell(self, name: str, i: int) -> Any:
        """Return one value as it is stored, to be shown."""
        return self._find(name)[1][i].as_py()

    def text(self, name: str, missing_ok: bool = False, verbatim: bool = False) -> np.ndarray:
        """Return strings without outer spaces, and None for empty ones where they are allowed.

        Replacement characters are taken for a wrong encoding, unless the text is `verbatim`.
        """
        with self._column(name) as column:
            if pa.types.is_floating(column.type):
                size = np.abs(np.asarray(column))
                cells.refuse(size >= 2.0**53, "is a name that has lost digits; store it as text")
                column = pc.if_else(np.isnan(size), pa.scalar(None, column.type), column)
            column = _encoded(column)
            encoded = column.combine_chunks()
            words = pc.utf8_trim_whitespace(_as_text(encoded.dictionary))
            words = pa.concat_arrays([words, pa.array([""], words.type)])
            codes = encoded.indices.cast(pa.int64()).fill_null(len(words) - 1).to_numpy()
            cells.refuse(
                np.asarray(pc.match_substring(words, "\ufffd"))[codes] & (not verbatim),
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
                present, stack = _filled(column), nested.stack_text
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

    def _position(self, name: str) -> int | None:
        positions: list[int] = self._positions.get(key(name), [])
        if len(positions) > 1:
            same = listed(self._sheet.names[position] for position in positions)
            raise InputError(f"{self.path}: the columns {same} all name {name!r}; keep one")
        return next(iter(positions), None)

    def _follow(self, path: str) -> Any | None:
        """The values at a dotted path, if any record has one."""
        if path not in self._nested:
            self._nested[path] = None
            for name, rest in paths.splits(tuple(path.split("."))):
                if not rest or (position := self._position(name)) is None:
                    continue
                if self._sheet.values is not None:
                    self._nested[path] = paths.in_values(self._sheet.values(position), rest)
                else:
                    with self._column(name) as column:
                        self._nested[path] = paths.in_column(column, rest)
                break
        return self._nested[path]

    def _find(self, name: str) -> tuple[str, Any]:
        """The file's spelling of a name, and its column."""
        if (position := self._position(name)) is not None:
            return self._sheet.names[position], self._sheet.column(position)
        if (column := self._follow(name)) is None:
            raise self._missing(name)
        return name, column

    def _missing(self, name: str) -> InputError:
        fault, close = self.lacks(name)
        remedy = f"rename {shown(close)} if that is it" if close else "add or rename one"
        return InputError(f"{fault}; {remedy}")

    @contextlib.contextmanager
    def _column(self, name: str) -> Generator[Any]:
        """Yield a column, and say where a bad cell in it is."""
        spelling, column = self._find(name)
        try:
            yield column
        except cells.BadCell as bad:
            value, fault = column[bad.position].as_py(), bad.fault
            if isinstance(value, str) and key(value) == key(name):
                fault = "repeats the header; delete this row"
            elif inner := [n for n in self.outline() if n.startswith(f"{spelling}.")]:
                fault = f"is a record; name one of {listed(inner, width=_NAME_WIDTH)}"
            cell = "the cell" if value is None or not str(value).strip() else shown(value)
            where = f"{self.where(bad.position)}, column {shown(spelling, _NAME_WIDTH)}"
            raise InputError(f"{where}: {cell} {fault}") from None


class _Entries(Table):
    """A table with a row for each entry of another's lists."""

    def __init__(self, table: Table, lengths: np.ndarray, entries: dict[str, Any]) -> None:
        super().__init__(table.path, table._sheet)
        self._table, self._entries = table, entries
        self._rows = self.lists = np.repeat(np.arange(len(lengths)), lengths)

    def __len__(self) -> int:
        return len(self._rows)

    def has(self, name: str) -> bool:
        return self._table.has(name)

    def outline(self, near: str = "") -> Sequence[str]:
        return self._table.outline(near)

    def where(self, i: int) -> str:
        row = self._rows[i]
        return f"{self._table.where(row)}, entry {i - np.searchsorted(self._rows, row) + 1}"

    def _find(self, name: str) -> tuple[str, Any]:
        if key(name) in self._entries:
            return name, self._entries[key(name)]
        spelling, column = self._table._find(name)
        # As a dictionary, a long text is held once however many entries its row has.
        return spelling, (column if _is_numeric(column.type) else _encoded(column)).take(self._rows)


def _encoded(column: Any) -> Any:
    """A dictionary of text. A list or a record, such as a conversation, is spelled as JSON."""
    if pa.types.is_dictionary(column.type):
        return column
    spelled = as_column(column.to_pylist()) if pa.types.is_nested(column.type) else column
    return pc.dictionary_encode(_as_text(spelled))


def _filled(column: Any) -> np.ndarray:
    text = pc.utf8_trim_whitespace(_as_text(column))
    return np.asarray(pc.not_equal(text, "").fill_null(False))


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
        raise cells.BadCell(position, cells.NOT_SINGLE) from None
