"""Frozen configs: checking their fields, and overriding them from a TOML file."""

import dataclasses
import itertools
import math
import typing
from pathlib import Path
from typing import Any, Literal, TypeVar

from safegap_studies.errors import InputError

C = TypeVar("C")


def require(
    config: Any, field: str, low: float, high: float = math.inf, *, exclusive: bool = False
) -> None:
    """Refuse a field, or any item of a tuple field, that is not finite and in [low, high].

    An optional field that is None passes.
    """
    value = getattr(config, field)
    for item in value if isinstance(value, tuple) else () if value is None else (value,):
        inside = low < item < high if exclusive else low <= item <= high
        if not (inside and math.isfinite(item)):
            lower, upper = ("above", "below") if exclusive else ("at least", "at most")
            limits = f"{lower} {low}" + (f" and {upper} {high}" if high < math.inf else "")
            raise InputError(f"{_flag(field)} must be {limits}, not {item}")


def require_distinct(config: Any, *fields: str) -> None:
    """Refuse tuples that are empty or repeat an item. Numbers that print alike count as equal."""
    for field in fields:
        items = getattr(config, field)
        labels = {f"{item:g}" if isinstance(item, float) else item for item in items}
        if not items or len(labels) < len(items):
            raise InputError(f"{_flag(field)} must be one or more different values, not {items}")


def require_rising(config: Any, *fields: str) -> None:
    for field in fields:
        items = getattr(config, field)
        if not items or any(a >= b for a, b in itertools.pairwise(items)):
            raise InputError(f"{_flag(field)} must be one or more rising numbers, not {items}")


def require_seeds(config: Any) -> None:
    require(config, "seeds", 0, 2**32 - 1)
    require_distinct(config, "seeds")


def _flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def with_file(config: C, path: Path) -> C:
    """Return `config` with the fields that the TOML file at `path` sets."""
    from safegap_studies.inputs import read_toml  # too slow to import for `--help`

    return _with_fields(config, read_toml(path), str(path))


def _with_fields(config: C, values: dict[str, Any], path: str) -> C:
    from safegap_studies.inputs import key as plain

    kinds = typing.get_type_hints(type(config))
    fields = {plain(field): field for field in kinds}
    changes = {}
    for key, value in values.items():
        field = key if key in kinds else fields.get(plain(key))
        if field is None:
            raise InputError(f"{path}: no field is called {key!r}; choose from {', '.join(kinds)}")
        if field in changes:
            raise InputError(f"{path}: sets {field} twice, the second time as {key!r}; keep one")
        if not dataclasses.is_dataclass(kinds[field]):
            changes[field] = _convert(value, kinds[field], f"{path}: {key}")
        elif isinstance(value, dict):
            changes[field] = _with_fields(getattr(config, field), value, f"{path}, [{key}]")
        else:
            raise InputError(f"{path}: {key} must be a table; write its fields under [{key}]")
    return dataclasses.replace(typing.cast(Any, config), **changes)


def _convert(value: Any, kind: Any, where: str) -> Any:
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin is tuple:
        items = value if isinstance(value, list) else [value]
        return tuple(_convert(item, options[0], where) for item in items)
    if origin is Literal:
        if value not in options:
            raise InputError(f"{where} must be one of {list(options)}, not {value!r}")
        return value
    if type(None) in options:  # TOML has no null, so an optional field that is named has a value
        return _convert(value, next(o for o in options if o is not type(None)), where)
    if type(value) is kind or (kind, type(value)) in ((float, int), (Path, str)):
        return kind(value)
    raise InputError(f"{where} must be of type {kind.__name__}, not {value!r}")
