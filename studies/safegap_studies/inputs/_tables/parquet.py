"""Parquet, read a column at a time."""

import functools
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from safegap_studies.errors import InputError
from safegap_studies.inputs._limits import check_depth, check_memory, check_rows, out_of_memory
from safegap_studies.inputs._names import shown
from safegap_studies.inputs._tables.paths import outline_of_fields
from safegap_studies.inputs._tables.sheet import Sheet

SUFFIXES = (".parquet", ".pq")


def damaged(path: Path) -> InputError:
    return InputError(f"{path}: is a damaged or unfinished Parquet file; write or copy it again")


def read_parquet(source: Path | BinaryIO, path: Path) -> Sheet | None:
    """Return None unless Arrow finds Parquet's metadata in the file, whatever it is called."""
    try:
        metadata = pq.read_metadata(source)
        schema = metadata.schema.to_arrow_schema()
    except (pa.ArrowException, OSError, ValueError) as error:
        cause = str(error).replace(str(path), "")
        if "nest" in cause or "depth" in cause:
            check_depth(2**31, path)
        return None
    check_rows(metadata.num_rows, path)
    leaves = [metadata.schema.column(i) for i in range(metadata.num_columns)]
    check_depth(max((_depth(field.type) for field in schema), default=0), path)
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]

    def column(position: int) -> Any:
        name = schema.names[position]
        own = [i for i, leaf in enumerate(leaves) if f"{leaf.path}.".startswith(f"{name}.")]
        chunks = [group.column(i) for group in groups for i in own]
        size = sum(16 * chunk.num_values + chunk.total_uncompressed_size for chunk in chunks)
        check_memory(size, where := f"{path}, column {shown(name)}")
        try:
            # As a dictionary, a long text that repeats is held once.
            flat = [leaves[i].path for i in own if leaves[i].path == name]
            with pq.ParquetFile(source, read_dictionary=flat) as file:
                return file.read([name]).column(name)
        except MemoryError:
            raise out_of_memory(where) from None
        except (pa.ArrowException, OSError, ValueError):
            raise damaged(path) from None

    outline = functools.partial(outline_of_fields, schema)
    return Sheet(schema.names, metadata.num_rows, column, lambda i: f"row {i + 1}", outline=outline)


def _depth(kind: Any) -> int:
    return 1 + max((_depth(kind.field(i).type) for i in range(kind.num_fields)), default=0)
