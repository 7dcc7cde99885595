"""JSON Lines, and a JSON list of objects: one object to a row."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from safegap_studies.errors import InputError
from safegap_studies.inputs._arrow import pc
from safegap_studies.inputs._documents import JSON, json_faults, parse_json
from safegap_studies.inputs._limits import MAX_NESTING, check_brackets, check_memory, check_rows
from safegap_studies.inputs._names import shown
from safegap_studies.inputs._tables.sheet import Sheet

_CONTENT = re.compile(r"[^\s\ufeff]")
_BYTES_PER_BYTE = 12
"""Python's objects against the text that they came from."""
_MAX_FAST_COLUMNS = 4096


def read_json_lines(data: bytes, path: Path) -> Sheet:
    check_rows(data.count(b"\n"), path)
    return _read_uniform(data) or _read_any(data, path)


def _read_uniform(data: bytes) -> Sheet | None:
    """Read at Arrow's speed, or return None unless each line is a shallow object of like types."""
    lines = pc.split_pattern(pa.array([data], pa.large_binary()).view(pa.large_string()), "\n")
    lines = pc.ascii_trim_whitespace(lines.flatten())
    rows = np.flatnonzero(pc.binary_length(lines).to_numpy())
    whole = pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}"))
    brackets = pc.add(pc.count_substring(lines, "{"), pc.count_substring(lines, "["))
    if pc.sum(whole).as_py() != len(rows) or pc.max(brackets).as_py() > MAX_NESTING:
        return None
    del lines
    try:
        # Keys that change from row to row would make a table of rows × rows cells.
        first = pyarrow.json.open_json(pa.BufferReader(data)).schema
        if len(first) > _MAX_FAST_COLUMNS:
            return None
        # Arrow would take text that looks like a date for a time, and spell it another way.
        text = [f.with_type(pa.string()) if pa.types.is_timestamp(f.type) else f for f in first]
        options = pyarrow.json.ParseOptions(pa.schema(text), unexpected_field_behavior="error")
        table = pyarrow.json.read_json(pa.BufferReader(data), parse_options=options)
    except pa.ArrowException:
        return None
    if table.num_rows != len(rows):
        return None
    return Sheet(table.column_names, len(rows), table.column, lambda i: f"row {rows[i] + 1}")


def read_values(data: bytes, path: Path, copies: int = 1) -> tuple[str, list[tuple[int, Any]]]:
    """Return what a place in the file is called, and each value with the number of its place.

    Args:
        copies: How many copies of the values must fit in memory.
    """
    check_memory(copies * _BYTES_PER_BYTE * len(data), path)
    if data.lstrip().startswith(b"["):
        return "item", list(enumerate(parse_json(data, path), 1))
    check_brackets(data, path)
    return "row", list(_values(data.decode(), path))


def _read_any(data: bytes, path: Path) -> Sheet:
    unit, numbered = read_values(data, path)
    check_rows(len(numbered), path)
    for number, value in numbered:
        if not isinstance(value, dict):
            raise InputError(
                f"{path}, {unit} {number}: {shown(value)} is not an object; "
                'write each row as {"name": value, ...}'
            )
    names = list(dict.fromkeys(name for _, value in numbered for name in value))

    def column(position: int) -> Any:
        cells = (_text(value.get(names[position])) for _, value in numbered)
        return pa.chunked_array([pa.array(cells, pa.large_string(), size=len(numbered))])

    return Sheet(names, len(numbered), column, lambda i: f"{unit} {numbered[i][0]}")


def _values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value with the line that it starts on."""
    line, start, end = 1, 0, 0

    class Here:
        def __str__(self) -> str:
            return f"{path}, row {line}"

    with json_faults(path, Here()):
        while found := _CONTENT.search(text, end):
            line += text.count("\n", start, found.start())
            start = found.start()
            value, end = JSON.raw_decode(text, start)
            yield line, value


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()  # JSON allows lone surrogates
    return None if value is None else json.dumps(value)
