"""Columns that a flag names, read in the same way by every command."""

import unicodedata
from collections.abc import Mapping

import numpy as np
import pandas as pd

from safegap_studies.errors import InputError
from safegap_studies.inputs._tables.table import Table

_LARGEST = 1e100


def require_column(table: Table, name: str, flag: str) -> None:
    if not table.has(name):
        fault, close = table.lacks(name)
        perhaps = f", perhaps as {close!r}" if close else ""
        raise InputError(f"{fault}; name it with --{flag.replace('_', '-')}{perhaps}")


def numbers(table: Table, name: str) -> np.ndarray:
    """Return numbers whose squares can be summed, and NaN for missing ones."""
    values = table.numbers(name, missing_ok=True)
    if (huge := np.abs(values) > _LARGEST).any():
        raise InputError(
            f"{table.where(int(huge.argmax()))}: column {name!r} is beyond ±{_LARGEST:g}, "
            "too large to average; correct or rescale it"
        )
    return values


def labels(table: Table, name: str, *, verbatim: bool = False) -> np.ndarray:
    """Return text, or None. Labels that look the same are equal, however they are encoded."""
    codes, distinct = pd.factorize(table.text(name, missing_ok=True, verbatim=verbatim))
    looks = [unicodedata.normalize("NFC", label).replace("\xa0", " ") for label in distinct]
    return np.array([*looks, None], object)[codes]


def complete_rows(table: Table, columns: Mapping[str, np.ndarray], drop: bool) -> np.ndarray:
    """Return the mask of rows with every value. Without `drop`, any other row is refused."""
    missing = {name: pd.isna(column) for name, column in columns.items()}
    incomplete = np.any(list(missing.values()), axis=0)
    if incomplete.any() and not drop:
        row, count = int(incomplete.argmax()), int(incomplete.sum())
        name = next(name for name, mask in missing.items() if mask[row])
        raise InputError(
            f"{table.where(row)}: column {name!r} has no value; fill it in, or pass --drop-missing "
            f"to drop such rows ({count:,} in all)"
        )
    if incomplete.all():
        raise InputError(
            f"{table.path}: every row lacks a value, so none is left; fill the values in"
        )
    return ~incomplete
