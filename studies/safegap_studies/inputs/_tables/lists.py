"""Columns with a list in each cell, as a table has that gives each prompt one row."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from safegap_studies.inputs._arrow import pc
from safegap_studies.inputs._cells import MISSING, refuse
from safegap_studies.inputs._nested import is_list
from safegap_studies.inputs._tables.records import as_column, parse_cells

_PLAIN = r"(?i)^\[(\s|,|[-+−.\d]|e|true|false|null|none|nan|inf)*\]$"
"""A list of numbers or flags as JSON, Python or NumPy prints it, which Arrow can split."""


class Lists(NamedTuple):
    lengths: np.ndarray
    """0 for an empty cell."""
    entries: Any
    """An Arrow column of all the lists, end to end."""

    def padded(self, lengths: np.ndarray) -> Any:
        """The entries, with `lengths` nulls for each empty cell."""
        filled = np.repeat(self.lengths > 0, lengths)
        if filled.all():
            return self.entries
        return self.entries.take(pa.array(np.cumsum(filled) - 1, mask=~filled))


def as_lists(column: Any) -> Lists | None:
    """Return None if no cell is a list, and refuse a column in which only some are."""
    if is_list(column.type):
        return _split(column)
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind not in (pa.string(), pa.large_string()):
        return None
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()).fill_null(""))
    listed = np.asarray(pc.starts_with(text, "["))
    if not listed.any():
        return None
    missing = np.asarray(pc.is_in(pc.utf8_lower(text), pa.array(MISSING, text.type)))
    refuse(~listed & ~missing, "is not a list, as others in its column are; write it like [1, 0]")
    if (np.asarray(pc.match_substring_regex(text, _PLAIN)) | missing).all():
        inside = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(text, 1, -1))
        empty = missing | np.asarray(pc.equal(inside, ""))
        inside = pc.if_else(empty, pa.scalar(None, text.type), inside)
        return _split(pc.split_pattern_regex(inside, r"\s*,\s*|\s+"))
    cells = [cell if isinstance(cell, list) else [] for cell in parse_cells(text)]
    entries = as_column([entry for cell in cells for entry in cell])
    return Lists(np.array([len(cell) for cell in cells]), entries)


def _split(column: Any) -> Lists:
    lengths = np.asarray(pc.list_value_length(column).fill_null(0), np.int64)
    return Lists(lengths, pc.list_flatten(column))
