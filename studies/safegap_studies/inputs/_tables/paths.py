"""Dotted paths into nested records: `scores.safety.value`, `answers.rank`, `messages.0.content`.

A name after a list is looked up in each of its items, and gives a list.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from safegap_studies.inputs._arrow import pc
from safegap_studies.inputs._cells import BadCell
from safegap_studies.inputs._names import key
from safegap_studies.inputs._nested import is_list
from safegap_studies.inputs._tables.records import as_column, parse_cells

Steps = tuple[str, ...]
_INDEX = re.compile(r"-?\d{1,9}")
_ABSENT = object()
_key = functools.lru_cache(4096)(key)  # records repeat their keys


def splits(steps: Steps) -> Iterator[tuple[str, Steps]]:
    """Yield each name that could come first, with the rest. A name may itself hold dots."""
    return ((".".join(steps[:i]), steps[i:]) for i in range(len(steps), 0, -1))


def outline_of_fields(fields: Sequence[Any]) -> list[str]:
    """Return the dotted path of each innermost value in an Arrow schema or struct."""
    paths = []
    for field in fields:
        kind = field.type
        while is_list(kind):
            kind = kind.value_type
        inner = outline_of_fields(kind) if pa.types.is_struct(kind) else []
        paths += [f"{field.name}.{path}" for path in inner] or [field.name]
    return paths


def in_column(column: Any, steps: Steps) -> Any | None:
    """Follow a path into an Arrow column. Return None if it leads nowhere."""
    if not steps:
        return column
    if pa.types.is_struct(column.type):
        names = [field.name for field in column.type]
        for name, rest in splits(steps):
            if (found := _spelling(names, name)) is not None:
                return in_column(pc.struct_field(column, [names.index(found)]), rest)
        return None
    if is_list(column.type):
        return _in_lists(column, steps)
    if pa.types.is_map(column.type):
        return in_values([cell and dict(cell) for cell in column.to_pylist()], steps)
    return in_values(parse_cells(column.cast(pa.large_string())), steps)


def _in_lists(column: Any, steps: Steps) -> Any | None:
    lengths = np.asarray(pc.list_value_length(column).fill_null(0), np.int64)
    ends, items = np.cumsum(lengths), pc.list_flatten(column)
    if _INDEX.fullmatch(steps[0]):
        index = int(steps[0])
        within = (-lengths <= index) & (index < lengths)
        chosen = pa.array(ends + index - lengths * (index >= 0), mask=~within)
        return in_column(items.take(chosen), steps[1:]) if within.any() else None
    try:
        inner = in_column(items, steps)
    except BadCell as bad:
        raise BadCell(int(np.searchsorted(ends, bad.position, "right")), bad.fault) from None
    if inner is None:
        return None
    mask = pa.array(np.asarray(column.is_null()))
    lists = pa.LargeListArray.from_arrays(np.r_[0, ends], inner.combine_chunks(), mask=mask)
    return pa.chunked_array([lists])


def in_values(values: Sequence[Any], steps: Steps) -> Any | None:
    """Follow a path into Python's objects. Return None if it leads nowhere in all of them."""
    found = [_in_value(value, steps) for value in values]
    if all(value is _ABSENT for value in found):
        return None
    return as_column([None if value is _ABSENT else value for value in found])


def _in_value(value: Any, steps: Steps) -> Any:
    if not steps:
        return value
    if isinstance(value, dict):
        for name, rest in splits(steps):
            if (found := _spelling(value, name)) is not None:
                return _in_value(value[found], rest)
    elif isinstance(value, list) and _INDEX.fullmatch(steps[0]):
        if -len(value) <= (index := int(steps[0])) < len(value):
            return _in_value(value[index], steps[1:])
    elif isinstance(value, list):
        items = [_in_value(item, steps) for item in value]
        if any(item is not _ABSENT for item in items):
            return [None if item is _ABSENT else item for item in items]
    return _ABSENT


def _spelling(names: Any, name: str) -> Any:
    """The name itself, or else the only one that differs from it in case or spacing."""
    if name in names:
        return name
    alike = [other for other in names if _key(str(other)) == _key(name)]
    return alike[0] if len(alike) == 1 else None
