"""The stated limits on users' files. Each is checked before the memory is taken."""

import re

import numpy as np

from safegap_studies.errors import InputError

MAX_STATES = 1024
MAX_ROWS = 100_000_000
MAX_NESTING = 64
_NEGLIGIBLE_BYTES = 2**24

JSON_STRINGS = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"?')
TOML_STRINGS = re.compile(
    rb'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}|\'\'\'(?:[^\']++|\'(?!\'\'))*+\'{0,5}|'
    rb"'[^'\n]*+'?|#.*|" + JSON_STRINGS.pattern
)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def check_memory(size: float, where: object, *, more: bool = False) -> None:
    """Refuse what needs `size` bytes, or with `more` at least so many, unless they are free."""
    if size < _NEGLIGIBLE_BYTES:
        return
    from safegap.sweep import available_memory  # loads JAX, which `--help` must not

    if size > (room := available_memory()).size:
        need = f"needs {'over' if more else 'about'} {size / 1e9:,.2f} GB of memory once unpacked"
        raise InputError(f"{where}: {need}, and {room}; {_remedy(room.limit)}")


def out_of_memory(where: object) -> InputError:
    """The refusal for an allocation that failed although `check_memory` had let it pass."""
    from safegap.sweep import available_memory

    room = available_memory()
    return InputError(f"{where}: does not fit in memory, of which {room}; {_remedy(room.limit)}")


def _remedy(limit: str | None) -> str:
    return "split the file" + ", or raise that limit" * bool(limit)


def check_rows(rows: int, where: object) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{where}: has {rows:,} rows, over the limit of {MAX_ROWS:,}; split it")


def check_depth(depth: int, where: object) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"{where}: is nested more than {MAX_NESTING} levels deep; flatten it")


def check_brackets(data: bytes, where: object, strings: re.Pattern[bytes] = JSON_STRINGS) -> None:
    """Check the nesting of a document before a parser recurses into it."""
    brackets = np.frombuffer(strings.sub(b"", data).translate(None, _NOT_BRACKETS), np.uint8)
    steps = (brackets & 2).astype(np.int8) - 1  # bit 1 is set in [ and {, and clear in ] and }
    check_depth(int(steps.cumsum(dtype=np.int32).max(initial=0)), where)
