"""JSON and TOML documents."""

import collections
import contextlib
import json
import re
import tomllib
from collections.abc import Generator
from pathlib import Path
from typing import Any

from safegap_studies.errors import InputError
from safegap_studies.inputs._limits import MAX_NESTING, TOML_STRINGS, check_brackets, check_depth
from safegap_studies.inputs._names import shown
from safegap_studies.inputs._source import as_utf8, read_bytes

_LONG_DOTTED_KEY = re.compile(rb"(?:\.[\w \t-]*+){%d}" % MAX_NESTING)


class _RepeatedKey(ValueError):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        raise _RepeatedKey(collections.Counter(name for name, _ in pairs).most_common(1)[0][0])
    return content


JSON = json.JSONDecoder(object_pairs_hook=_object)


@contextlib.contextmanager
def json_faults(path: Path, where: object = None) -> Generator[None]:
    """Turn what `JSON` raises into one line. `where` places the faults that have no position."""
    try:
        yield
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: is not valid JSON "
            f"({error.msg.removesuffix(' at')}); JSON needs double quotes and closed brackets, "
            "and allows no comment or trailing comma"
        ) from None
    except _RepeatedKey as error:
        raise InputError(
            f"{where or path}: has the key {shown(str(error))} twice; keep one"
        ) from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{where or path}: holds a number too long to read; shorten it") from None


def read_json(path: Path) -> Any:
    return parse_json(as_utf8(read_bytes(path), path), path)


def parse_json(data: bytes, path: Path) -> Any:
    check_brackets(data, path)
    with json_faults(path):
        return JSON.decode(data.decode())


def read_toml(path: Path) -> dict[str, Any]:
    data = read_bytes(path)
    data = data.strip() and as_utf8(data, path)  # TOML with nothing in it is valid
    check_brackets(data, path, TOML_STRINGS)
    if _LONG_DOTTED_KEY.search(TOML_STRINGS.sub(b"", data)):
        check_depth(MAX_NESTING + 1, path)
    try:
        return tomllib.loads(data.decode())
    except ValueError as error:
        raise InputError(
            f"{path}: is not valid TOML: {error}; write `name = value`, with text in straight "
            "quotes, true and false in lower case, and a point in decimals"
        ) from None
