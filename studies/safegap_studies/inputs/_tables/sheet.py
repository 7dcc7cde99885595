"""What each table format hands to `Table`."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class Sheet:
    names: Sequence[str]
    length: int
    column: Callable[[int], Any]
    """The Arrow array of the column at a position."""
    place: Callable[[int], str]
    """Where a row is in the file, such as "row 7"."""
    delimiter: str | None = None
    """It hints at the decimal mark of numbers that are stored as text."""
    outline: Callable[[], Sequence[str]] | None = None
    """The dotted path of every value, if records can be nested."""
    values: Callable[[int], list[Any]] | None = None
    """The column at a position as Python's objects, if that is how it is held."""
