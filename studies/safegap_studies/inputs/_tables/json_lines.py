"""JSON Lines, and a JSON list of objects: one object to a row."""

import functools
import io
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
from safegap_studies.inputs._nested import is_list
from safegap_studies.inputs._tables import inspect_log
from safegap_studies.inputs._tables.paths import outline_of_fields
from safegap_studies.inputs._tables.records import record_sheet
from safegap_studies.inputs._tables.sheet import Sheet

_CONTENT = re.compile(r"[^\s\ufeff]")
BYTES_PER_BYTE = 12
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
    if len(rows) == 1:  # a document, which may have another layout
        return None
    whole = pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}"))
    brackets = pc.add(pc.count_substring(lines, "{"), pc.count_substring(lines, "["))
    if pc.sum(whole).as_py() != len(rows) or pc.max(brackets).as_py() > MAX_NESTING:
        return None
    del lines
    try:
        # Keys that change from row to row would make a table of rows × rows cells.
        first = pyarrow.json.open_json(pa.BufferReader(data)).schema
        if len(outline_of_fields(first)) > _MAX_FAST_COLUMNS:
            return None
        schema = pa.schema(map(_without_times, first))
        options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
        table = pyarrow.json.read_json(pa.BufferReader(data), parse_options=options)
        table.validate()
    except pa.ArrowException:
        return None
    if table.num_rows != len(rows):
        return None
    outline = functools.partial(outline_of_fields, schema)
    return Sheet(
        schema.names, len(rows), table.column, lambda i: f"row {rows[i] + 1}", outline=outline
    )


def _without_times(field: Any) -> Any:
    """Arrow would take text that looks like a date for a time, and spell it another way."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct([_without_times(inner) for inner in field.type]))
    if is_list(field.type):
        return field.with_type(pa.list_(_without_times(field.type.value_field)))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def read_values(data: bytes, path: Path, copies: int = 1) -> tuple[str, list[tuple[int, Any]]]:
    """Return what a place in the file is called, and each value with the number of its place.

    Args:
        copies: How many copies of the values must fit in memory.
    """
    check_memory(copies * BYTES_PER_BYTE * len(data), path)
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
    records = [value for _, value in numbered]
    if unit == "row" and len(records) == 1:
        if inspect_log.KEYS <= records[0].keys():
            return inspect_log.read_inspect_log(io.BytesIO(data), "json", path)
        if index := _pandas_index(columns := records[0]):
            records = [{name: column[i] for name, column in columns.items()} for i in index]
            return record_sheet(records, lambda i: f"index {index[i]}")
    return record_sheet(records, lambda i: f"{unit} {numbered[i][0]}")


def _pandas_index(document: dict[str, Any]) -> list[str]:
    """The rows' numbers, if this is `{column: {row: value}}`, as pandas writes by default."""
    first = next(iter(document.values()), None)
    if not isinstance(first, dict) or not all(map(str.isdecimal, first)):
        return []
    alike = all(isinstance(c, dict) and c.keys() == first.keys() for c in document.values())
    return list(first) if alike else []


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
