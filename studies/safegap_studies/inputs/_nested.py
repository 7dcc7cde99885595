"""Nested lists as rectangular arrays of numbers."""

import contextlib
import json
from typing import Any

import numpy as np
import pyarrow as pa

from safegap_studies.inputs._arrow import pc
from safegap_studies.inputs._cells import BadCell, refuse
from safegap_studies.inputs._names import shown

_MAX_AXES = 3


def as_array(value: Any) -> np.ndarray:
    """Convert lists from JSON or TOML, or raise a `ValueError` that names the entry at fault."""
    level, shape = [value], []

    def place(i: int) -> str:
        return "".join(f"[{k}]" for k in np.unravel_index(i, shape)) if shape else "the value"

    while level and isinstance(level[0], list) and len(shape) < _MAX_AXES:
        length = len(level[0])
        for i, item in enumerate(level):
            if not isinstance(item, list) or len(item) != length:
                what = f"has length {len(item)}" if isinstance(item, list) else f"is {_json(item)}"
                raise ValueError(
                    f"{place(i)} {what}, but {place(0)} is a list of {length}; make them alike"
                )
        level = [entry for item in level for entry in item]
        shape.append(length)
    numbers = np.empty(len(level))
    for i, entry in enumerate(level):
        try:
            if isinstance(entry, bool) or (isinstance(entry, str) and "_" in entry):
                raise TypeError
            numbers[i] = float(entry.replace("−", "-") if isinstance(entry, str) else entry)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(
                f"{place(i)} is {_json(entry)}, not a number; write a matrix like "
                "[[1, 0.5], [0, 2]]"
            ) from None
    return numbers.reshape(shape)


def _json(value: Any) -> str:
    return "missing" if value is None else shown(value)


def is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def stack_lists(column: Any) -> np.ndarray:
    """Stack an Arrow column of lists that has no null at its top."""
    shape = [len(column)]
    if not len(column):
        return np.empty(0)

    def check(bad: Any, fault: str) -> None:
        entries = np.asarray(bad.fill_null(True)).reshape(shape[0], -1)
        refuse(np.asarray(entries.any(axis=1)), fault)

    while is_list(column.type) and len(column):
        lengths = pc.list_value_length(column)
        length = lengths[0].as_py()
        check(pc.not_equal(lengths, length), "has another shape than the first; make them alike")
        column = pc.list_flatten(column)
        shape.append(length)
    if pa.types.is_string(column.type) or pa.types.is_decimal(column.type):
        with contextlib.suppress(pa.ArrowInvalid):
            column = column.cast(pa.float64())
    numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if not numeric or len(shape) > _MAX_AXES:
        raise BadCell(0, "is not a matrix of numbers; write one like [[1, 0.5], [0, 2]]")
    check(column.is_null(), "lacks an entry; fill it in")
    return np.array(column.cast(pa.float64(), safe=False)).reshape(shape)


def stack_text(column: Any) -> np.ndarray:
    """Stack an Arrow column of text that holds a list in JSON in each cell."""
    stacked = np.empty(0)
    for i, cell in enumerate(column):
        try:
            values = as_array(json.loads(cell.as_py()))
        except (ValueError, RecursionError):
            raise BadCell(i, "is not a matrix; write one like [[1, 0.5], [0, 2]]") from None
        if i == 0:
            stacked = np.empty((len(column), *values.shape))
        elif values.shape != stacked.shape[1:]:
            raise BadCell(i, "has another shape than the first; make them alike")
        stacked[i] = values
    return stacked
