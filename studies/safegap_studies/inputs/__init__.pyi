from ._arrays import ARRAY_SUFFIXES, UNNAMED, read_arrays
from ._documents import read_json, read_toml
from ._limits import MAX_STATES, check_memory, check_rows
from ._names import key, listed, shown
from ._source import as_utf8, read_bytes
from ._tables.columns import complete_rows, labels, numbers, require_column
from ._tables.formats import read_table
from ._tables.json_lines import read_values
from ._tables.table import Table
from ._user_code import load_object

__all__ = [
    "ARRAY_SUFFIXES",
    "MAX_STATES",
    "UNNAMED",
    "Table",
    "as_utf8",
    "check_memory",
    "check_rows",
    "complete_rows",
    "key",
    "labels",
    "listed",
    "load_object",
    "numbers",
    "read_arrays",
    "read_bytes",
    "read_json",
    "read_table",
    "read_toml",
    "read_values",
    "require_column",
    "shown",
]
