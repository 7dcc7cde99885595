"""Numbers and flags as people and spreadsheets spell them."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from safegap_studies.inputs._arrow import pc

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
NOT_SINGLE = "is not a single number or text; store one"
NO_SHARE = "is neither true, false nor a number from 0 to 1; write one of those"
# Spreadsheets write their booleans in the user's language.
_TRUE = ("true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro")
_FALSE = ("false", "f", "no", "n", "0", "falsch", "faux", "falso", "onwaar")
_SPACES = " \u00a0\u202f\u2009'’"
_OTHER = {".": ",", ",": "."}


class BadCell(Exception):
    """The cell at `position` is wrong. `fault` follows its value in the message."""

    def __init__(self, position: int, fault: str) -> None:
        self.position, self.fault = position, fault


def refuse(bad: np.ndarray, fault: str) -> None:
    if bad.any():
        raise BadCell(int(bad.argmax()), fault)


def parse_flags(text: Any) -> np.ndarray:
    """Return 0, 1 or NaN for each cell of text."""
    values = _flags(text)
    refuse(values == -1, "is neither true nor false; write 1 or 0, true or false, yes or no")
    return values


def parse_shares(text: Any) -> np.ndarray:
    """Return a flag's 0 or 1, a number, or NaN for each cell of text.

    Nothing below 1 has thousands, so a comma can only be a decimal mark.
    """
    values = _flags(text)
    if (others := np.flatnonzero(values == -1)).size:
        try:
            values[others] = parse_numbers(
                pc.replace_substring(text.take(others), ",", "."), ",", set
            )
        except BadCell as bad:
            raise BadCell(int(others[bad.position]), NO_SHARE) from None
    return values


def _flags(text: Any) -> np.ndarray:
    """Return 0, 1 or NaN, and -1 for what is no flag."""
    encoded = pc.dictionary_encode(text.fill_null("")).combine_chunks()
    words = pc.utf8_lower(pc.utf8_trim_whitespace(encoded.dictionary))
    words = pc.replace_substring_regex(words, r"^([01])[.,]0*(e[-+]?0+)?$", r"\1")
    values = np.select([_among(words, w) for w in (_TRUE, _FALSE, MISSING)], [1, 0, np.nan], -1)
    return values[encoded.indices.to_numpy()]


def parse_numbers(
    text: Any, delimiter: str | None, marks_elsewhere: Callable[[], set[str]]
) -> np.ndarray:
    """Return the value of each cell of text, and NaN where it is missing.

    A column has one decimal mark. Where each cell could have either, as 1,234 could, the file's
    other columns decide, and then its delimiter.
    """
    if delimiter in (",", None):
        with contextlib.suppress(pa.ArrowInvalid):
            return _cast(text)
    text = pc.utf8_trim_whitespace(text.fill_null(""))
    text = pc.replace_substring(text, "−", "-")
    missing = _among(pc.utf8_lower(text), MISSING)
    text = pc.if_else(missing, pa.scalar(None, text.type), text)
    fits = {mark: _fits(text, mark) | missing for mark in _OTHER}
    if (unfit := ~(fits["."] | fits[","])).any():
        refuse(unfit & _matches(text, r"^[\[{]"), NOT_SINGLE)
        refuse(
            unfit,
            "is not a finite number; write it like 0.25 or 1e-3, with no unit or percent sign",
        )
    marks = {mark for mark in _OTHER if fits[mark].all()}
    if not marks:
        position = max(int(fit.argmin()) for fit in fits.values())
        raise BadCell(position, "has another decimal mark than the rows above; use one throughout")
    if len(marks) == 2:
        has = {mark: _matches(text, f"[{mark}]") for mark in _OTHER}
        marks = {"."}
        if has[","].any() or (has["."].any() and delimiter not in (",", None)):
            usual = "," if delimiter == ";" else "."
            marks = marks_elsewhere() or ({usual} if not has[_OTHER[usual]].any() else set())
        if len(marks) != 1:
            refuse(
                has["."] | has[","],
                "could be a decimal or a number of thousands; save numbers without thousands "
                "separators, in a comma-separated file with decimal points",
            )
    mark = marks.pop()
    with contextlib.suppress(pa.ArrowInvalid):
        if not pc.any(pc.match_substring(text, _OTHER[mark])).as_py():
            return _cast(pc.replace_substring(text, mark, "."))
    text = pc.replace_substring_regex(text, f"[{_OTHER[mark]}{_SPACES}]", "")
    return _cast(pc.replace_substring(text, mark, "."))


def decimal_marks(text: Any) -> set[str]:
    """Return the mark that a column of numbers must have, or nothing if it does not tell."""
    text = pc.utf8_trim_whitespace(text.fill_null(""))
    missing = _among(pc.utf8_lower(text), MISSING)
    marks = {mark for mark in _OTHER if (_fits(text, mark) | missing).all()}
    return marks if len(marks) == 1 else set()


def _fits(text: Any, mark: str) -> np.ndarray:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER[mark]}{_SPACES}]\d{{3}})+)"
    return _matches(text, rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$")


def _matches(text: Any, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


def _among(text: Any, words: Iterable[str]) -> np.ndarray:
    return np.asarray(pc.is_in(text, pa.array(words, text.type)))


def _cast(text: Any) -> np.ndarray:
    return np.array(text.cast(pa.float64()))
