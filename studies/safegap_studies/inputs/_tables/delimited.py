"""CSV and TSV: find the delimiter and the header, and split the rows into cells of text."""

import array
import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from safegap_studies.errors import InputError
from safegap_studies.inputs._arrow import pc
from safegap_studies.inputs._limits import check_memory, check_rows
from safegap_studies.inputs._names import key
from safegap_studies.inputs._tables.sheet import Sheet

_DELIMITERS = ",;\t|"
HEADER_WITHIN = 100
_BATCH_ROWS = 256
"""Few enough to be freed before the garbage collector walks them."""
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")


class _Record(NamedTuple):
    row: int
    line: int
    """Where it starts. A cell with a line break puts lines ahead of a spreadsheet's rows."""
    cells: list[str]


def read_delimited(
    data: bytes,
    path: Path,
    expect: Sequence[str],
    delimiters: str = _DELIMITERS,
    lines: bool = True,
) -> Sheet:
    """Without `lines`, the text is not the user's, so a place is given by its row alone."""
    check_rows(data.count(b"\n") - 1, path)
    csv.field_size_limit(2**31 - 1)  # a cell may hold a whole model response
    delimiter, header = _find_header(data, path, {key(name) for name in expect}, delimiters)
    check_memory(len(data) + 8 * data.count(delimiter.encode()), path)
    names = [cell.strip() for cell in header.cells]
    while not names[-1]:
        names.pop()
    plain = _split_plain(data, delimiter, header, len(names))
    table, rows, starts = plain or _split_any(data, path, delimiter, header, len(names))

    def place(i: int) -> str:
        return _place(rows[i], (starts if lines else rows)[i])

    return Sheet(names, table.num_rows, table.column, place, delimiter)


def _place(row: int, line: int) -> str:
    return f"row {row}" if row == line else f"row {row} (line {line})"


def _records(data: bytes, path: Path, delimiter: str, *, strict: bool) -> Iterator[_Record]:
    """Yield the rows that are not blank."""
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)
    row, line = 0, 1
    try:
        for row, cells in enumerate(reader, 1):
            if "".join(cells).strip():
                yield _Record(row, line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}, {_place(row + 1, line)}: a quoted cell does not end with its quote; "
            'close it, and write a quote inside a cell as ""'
        ) from None


def _find_header(
    data: bytes, path: Path, expected: set[str], delimiters: str
) -> tuple[str, _Record]:
    """The header is the first row with the most expected names, then with the most cells."""
    heads = {
        delimiter: list(
            itertools.islice(_records(data, path, delimiter, strict=False), HEADER_WITHIN)
        )
        for delimiter in delimiters
    }
    if not all(heads.values()):
        raise InputError(f"{path}: has only empty cells; check that the right sheet was saved")

    def rank(candidate: tuple[str, int]) -> tuple[int, bool, int, int]:
        delimiter, i = candidate
        head = heads[delimiter]
        cells = [cell for cell in head[i].cells if len(cell) < 200]
        found = len(expected.intersection(map(key, cells)))
        if found:
            return found, True, sum(map(bool, cells)), -i
        # With no name to go by, take the first row that is as wide as the rows below it.
        width = len(head[i].cells)
        fits = 2 * sum(map(bool, cells)) > width > 1 and width == len(head[-1].cells)
        return 0, fits, -i, width

    delimiter, i = max(((d, i) for d, head in heads.items() for i in range(len(head))), key=rank)
    head = heads[delimiter]
    for above, below in itertools.product(head[:i], head[i + 1 : i + 2]):
        if _kinds(above) == _kinds(below) and "number" in _kinds(above):
            raise InputError(
                f"{path}, {_place(above.row, above.line)}: looks like data, but the header is "
                f"in row {head[i].row}; move the header to the top, or delete this row"
            )
    return delimiter, head[i]


def _kinds(record: _Record) -> list[str]:
    cells = (cell.strip() for cell in record.cells)
    return [cell and ("number" if _NUMBER.fullmatch(cell) else "text") for cell in cells]


def _split_plain(
    data: bytes, delimiter: str, header: _Record, width: int
) -> tuple[pa.Table, Any, Any] | None:
    """Split at Arrow's speed, or return None unless each line is one row of the full width."""
    if b'"' in data and (f'{delimiter} "'.encode() in data or data.count(b'"') % 2):
        return None
    if any("\n" in cell for cell in header.cells):
        return None
    names = [str(i) for i in range(len(header.cells))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=header.line),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if header.line + table.num_rows != data.count(b"\n") + (not data.endswith(b"\n")):
        return None
    if any(_filled(column).any() for column in table.columns[width:]):
        return None
    keep = np.zeros(table.num_rows, bool)
    for column in table.columns:
        if not keep.all():
            keep |= _filled(column)
    after = np.flatnonzero(keep) + 1
    rows = after + header.row
    lines = rows if header.row == header.line else after + header.line
    return table if keep.all() else table.filter(keep), rows, lines


def _filled(column: Any) -> np.ndarray:
    return pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()


def _split_any(
    data: bytes, path: Path, delimiter: str, header: _Record, width: int
) -> tuple[pa.Table, Any, Any]:
    schema = pa.schema([(str(i), pa.large_string()) for i in range(width)])
    rows, lines, batches = array.array("q"), array.array("q"), []
    # Title rows are prose, where a quote need not close a cell, so they are not parsed again.
    body = data.split(b"\n", header.line - 1)[-1]
    if header.line > 1:
        body = b"\n" * (header.line - 1) + body
    records = _records(body, path, delimiter, strict=True)
    next(records)
    shift = header.line - header.row
    while batch := list(itertools.islice(records, _BATCH_ROWS)):
        for row, line, cells in batch:
            if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
                remedy = (
                    "complete the row, or delete it if it is a note"
                    if len(cells) < width
                    else f"name every column, and quote cells that hold {delimiter!r}"
                )
                raise InputError(
                    f"{path}, {_place(row - shift, line)}: has {len(cells)} "
                    f"cell{'s' * (len(cells) > 1)} where the header in row {header.row} has "
                    f"{width}; {remedy}"
                )
            rows.append(row - shift)
            lines.append(line)
        columns = zip(*(record.cells[:width] for record in batch), strict=True)
        batches.append(pa.record_batch(list(columns), schema=schema))
    return pa.Table.from_batches(batches, schema).combine_chunks(), rows, lines
