"""Parquet, read a column at a time."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from safegap_studies.errors import InputError
from safegap_studies.inputs._limits import check_depth, check_memory, check_rows
from safegap_studies.inputs._names import shown
from safegap_studies.inputs._tables.sheet import Sheet

MAGIC = b"PAR1"


def read_parquet(path: Path) -> Sheet:
    damaged = InputError(f"{path}: is a damaged or unfinished Parquet file; write or copy it again")
    try:
        metadata = pq.read_metadata(path)
        schema = metadata.schema.to_arrow_schema()
    except (pa.ArrowException, OSError, ValueError) as error:
        if "nest" in str(error) or "depth" in str(error):
            check_depth(2**31, path)
        raise damaged from None
    check_rows(metadata.num_rows, path)
    leaves = [metadata.schema.column(i) for i in range(metadata.num_columns)]
    check_depth(max((_depth(field.type) for field in schema), default=0), path)
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]

    def column(position: int) -> Any:
        name = schema.names[position]
        own = [i for i, leaf in enumerate(leaves) if f"{leaf.path}.".startswith(f"{name}.")]
        chunks = [group.column(i) for group in groups for i in own]
        size = sum(16 * chunk.num_values + chunk.total_uncompressed_size for chunk in chunks)
        check_memory(size, f"{path}, column {shown(name)}")
        try:
            # As a dictionary, a long text that repeats is held once.
            flat = [leaves[i].path for i in own if leaves[i].path == name]
            with pq.ParquetFile(path, read_dictionary=flat) as file:
                return file.read([name]).column(name)
        except (pa.ArrowException, OSError, ValueError):
            raise damaged from None

    return Sheet(schema.names, metadata.num_rows, column, lambda i: f"row {i + 1}")


def _depth(kind: Any) -> int:
    return 1 + max((_depth(kind.field(i).type) for i in range(kind.num_fields)), default=0)
