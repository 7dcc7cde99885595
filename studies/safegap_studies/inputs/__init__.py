"""The one reader of users' files. Every fault in a file is an `InputError` of one line."""

from safegap_studies.inputs.tables import Table, read_table

__all__ = ["Table", "read_table"]
