"""The one reader of users' files. Every fault in a file is an `InputError` of one line."""

from safegap_studies.inputs.arrays import Arrays, read_arrays
from safegap_studies.inputs.documents import read_toml
from safegap_studies.inputs.tables import Table, read_table

__all__ = ["Arrays", "Table", "read_arrays", "read_table", "read_toml"]
