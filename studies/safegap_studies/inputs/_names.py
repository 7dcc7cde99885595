"""Names of columns and keys, as people vary them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

_LISTED = 12


def key(name: str) -> str:
    """Return what is left of a name without its case, spacing and comment mark.

    >>> key(" Task ID") == key("task_id") == key("# taskId")
    True
    >>> key("Q_1_11") == key("Q_11_1")
    False
    """
    name = unicodedata.normalize("NFKC", name).casefold().lstrip("#\ufeff ")
    name = re.sub(r"[\s_\-\u200b]+", " ", name)
    return re.sub(r"(?<!\d) | (?!\d)", "", name)


def shown(value: Any) -> str:
    """Quote a user's value for a message: short, and on one line."""
    text = repr(value)
    return text if len(text) <= 40 else f"{text[:36]}…{text[-1]}"


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return (", ".join(map(shown, names[:_LISTED])) or "none") + more
