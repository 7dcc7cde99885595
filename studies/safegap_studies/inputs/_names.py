"""Names of columns and keys, as people vary them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

_LISTED, _WIDTH = 12, 40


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


def shown(value: Any, width: int = _WIDTH) -> str:
    """Quote a user's value for a message: short, and on one line."""
    text = repr(value)
    return text if len(text) <= width else f"{text[: width - 4]}…{text[-1]}"


def listed(names: Iterable[str], most: int = _LISTED, width: int = _WIDTH) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return (", ".join(shown(name, width) for name in names[:most]) or "none") + more
