"""Rows that are Python's dictionaries, and nested values written as text in a cell."""

import ast
import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from safegap_studies.inputs._cells import BadCell
from safegap_studies.inputs._tables.sheet import Sheet

_OUTLINED_ROWS = 1000
"""The outline only serves a message, which must come quickly."""


def record_sheet(records: Sequence[dict[str, Any]], place: Callable[[int], str]) -> Sheet:
    names = list(dict.fromkeys(name for record in records for name in record))

    def values(position: int) -> list[Any]:
        return [record.get(names[position]) for record in records]

    def outline() -> list[str]:
        paths = outline_of(list(records[:_OUTLINED_ROWS]))
        roots = {path.partition(".")[0] for path in paths}.union(paths)
        return paths + [name for name in names if name not in roots]

    return Sheet(
        names, len(records), lambda i: as_column(values(i)), place, outline=outline, values=values
    )


def outline_of(value: Any) -> list[str]:
    """Return the dotted path of each innermost value. Lists add no step.

    >>> outline_of([{"a": {"b": 1}, "c": [{"d": 2}]}, {"a": None, "e": [3]}])
    ['a.b', 'c.d', 'e']
    """

    def walk(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        yield path
        if isinstance(value, dict):
            for name, inner in value.items():
                yield from walk(inner, (*path, str(name)))
        elif isinstance(value, list):
            for inner in value:
                yield from walk(inner, path)

    paths = dict.fromkeys(walk(value, ()))
    parents = {path[:-1] for path in paths}
    return [".".join(path) for path in paths if path not in parents]


def as_column(values: Sequence[Any]) -> Any:
    """Return Arrow text. Equal nested values are spelled alike, whichever format held them."""
    return pa.chunked_array([pa.array(map(_text, values), pa.large_string(), size=len(values))])


def _text(value: Any) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        value = _ENCODER.encode(_without_nulls(value))
    return value.encode(errors="backslashreplace").decode()  # JSON allows lone surrogates


_ENCODER = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=str)


def _without_nulls(value: Any) -> Any:
    """Arrow gives a record every key that any other has."""
    if isinstance(value, dict):
        return {str(k): _without_nulls(inner) for k, inner in value.items() if inner is not None}
    return [_without_nulls(inner) for inner in value] if isinstance(value, list) else value


def parse_cells(text: Any) -> list[Any]:
    """Read lists and records from text, in JSON or as pandas writes them to CSV."""
    values = text.to_pylist()
    with warnings.catch_warnings(action="ignore"):  # Python remarks on odd escapes
        for i, cell in enumerate(values):
            cell = (cell or "").strip()
            values[i] = _parse(cell, i) if cell.startswith(("[", "{")) else cell or None
    return values


def _parse(cell: str, position: int) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            value = parse(cell)
            _without_nulls(value)  # so that what is too deep to walk is refused here
            return value
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise BadCell(position, 'is no list or record; write it as JSON, like [1, 2] or {"a": 1}')
