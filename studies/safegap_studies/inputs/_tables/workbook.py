"""Excel's `.xlsx`. A worksheet is rewritten as CSV, so that both are read by the same rules."""

import csv
import dataclasses
import io
import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from safegap_studies.errors import InputError
from safegap_studies.inputs._limits import check_memory
from safegap_studies.inputs._names import key, listed, shown
from safegap_studies.inputs._tables.delimited import HEADER_WITHIN, read_delimited
from safegap_studies.inputs._tables.sheet import Sheet

MARK = "xl/workbook.xml"
"""The member by which an archive is known for a workbook."""
_MAX_ROWS = 2**20
"""Excel's own limit."""
_BATCH_ROWS = 1024
_COPIES = 4


def read_workbook(file: Path | BinaryIO, unpacked: int, path: Path, expect: Sequence[str]) -> Sheet:
    import openpyxl

    check_memory(_COPIES * unpacked, path)
    stream = io.BytesIO(file.read_bytes()) if isinstance(file, Path) else file  # under any suffix
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it skips
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            worksheet = _choose(book.worksheets, path, {key(name) for name in expect})
            data = _as_csv(worksheet, path)
    except (InputError, MemoryError):
        raise
    except Exception:  # openpyxl passes on whatever its parsers raise
        raise InputError(f"{path}: is a damaged workbook; save it again, or as CSV") from None
    sheet = read_delimited(data, path, expect, delimiters=",", lines=False)
    prefix = f"sheet {shown(worksheet.title)}, " * (len(book.worksheets) > 1)
    return dataclasses.replace(sheet, place=lambda i: prefix + sheet.place(i))


def _choose(worksheets: Sequence[Any], path: Path, expected: set[str]) -> Any:
    """The sheet whose header has the most expected names. Hidden sheets come last."""

    def rank(worksheet: Any) -> tuple[bool, int, bool]:
        worksheet.reset_dimensions()  # other programs often write wrong ones
        rows = (row for row in _rows(worksheet) if row)
        head = [{key(str(cell)) for cell in row} for row in itertools.islice(rows, HEADER_WITHIN)]
        found = max((len(expected & row) for row in head), default=0)
        return bool(head), found, worksheet.sheet_state == "visible"

    ranks = [rank(worksheet) for worksheet in worksheets]
    if not max(ranks)[0]:
        raise InputError(f"{path}: has only empty cells; check that it was saved")
    best = [sheet for sheet, rank in zip(worksheets, ranks, strict=True) if rank == max(ranks)]
    if len(best) > 1:
        raise InputError(
            f"{path}: the sheets {listed(sheet.title for sheet in best)} could each be the table; "
            "hide all but one, or save each as a file in one folder"
        )
    return best[0]


def _rows(worksheet: Any) -> Any:
    """Yield each row without the empty cells at its end."""
    for number, row in enumerate(worksheet.iter_rows(values_only=True)):
        if number == _MAX_ROWS:
            raise ValueError("more rows than a worksheet can have")
        row = list(row)
        while row and row[-1] is None:
            row.pop()
        yield row


def _as_csv(worksheet: Any, path: Path) -> bytes:
    rows, source, size, width = [], _rows(worksheet), 0, 1
    while batch := list(itertools.islice(source, _BATCH_ROWS)):
        rows += batch
        # A workbook holds a repeated text once, and an empty cell not at all.
        size += sum(len(cell) for row in batch for cell in row if isinstance(cell, str))
        width = max(width, *map(len, batch))
        check_memory(_COPIES * (size + 8 * width * len(rows)), path)
    text = io.StringIO(newline=None)
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue().encode(errors="replace")
