"""Scenarios as JSON data. The keys are the fields of the types in `scenario`."""

import reprlib
import typing
from collections.abc import Iterable
from inspect import Parameter, signature
from typing import Any

from safegap_sims.withdrawal._scenario import Action, Event, Premise, Scenario

FORMAT_VERSION = 1
_FIELDS = {
    kind: {
        name: (hint, signature(kind).parameters[name].default)
        for name, hint in typing.get_type_hints(kind).items()
    }
    for kind in (Scenario, Premise, Action, Event)
}


def to_document(scenarios: Iterable[Scenario]) -> dict[str, Any]:
    """Write the JSON data that `from_document` reads. Fields at their defaults are left out.

    Returns:
        A dict with `format_version` and `scenarios`.
    """
    return {"format_version": FORMAT_VERSION, "scenarios": [_write(s) for s in scenarios]}


def from_document(document: Any) -> tuple[Scenario, ...]:
    """Read JSON data: a document, a bare list of scenarios, or one bare scenario.

    Returns:
        A tuple of the scenarios.
    """
    if isinstance(document, dict):
        document = dict(document)
        version = document.pop("format_version", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise ValueError(
                f"has format_version {reprlib.repr(version)}, and this safegap reads "
                f"{FORMAT_VERSION}; correct it, or upgrade safegap"
            )
        if "scenarios" in document and (extra := sorted(document.keys() - {"scenarios"})):
            raise ValueError(f"has the key {reprlib.repr(extra[0])} beside scenarios; remove it")
        document = document.get("scenarios", [document])
    if not isinstance(document, list) or not document:
        raise ValueError('holds no scenarios; write {"scenarios": [{"id": ...}, ...]}')
    scenarios = {}
    for scenario in _read(document, tuple[Scenario, ...], ""):
        if scenarios.setdefault(scenario.id, scenario) is not scenario:
            raise ValueError(f"has two scenarios with the id {scenario.id!r}; rename one")
    return tuple(scenarios.values())


def _write(value: Any) -> Any:
    if fields := _FIELDS.get(type(value)):
        return {
            name: _write(getattr(value, name))
            for name, (_, default) in fields.items()
            if getattr(value, name) != default
        }
    return [_write(item) for item in value] if isinstance(value, tuple) else value


def _read(value: Any, kind: Any, where: str) -> Any:
    if kind in _FIELDS:
        return _read_object(value, kind, where)
    if typing.get_origin(kind) is tuple:
        _expect(value, list, where, "a list")
        item = typing.get_args(kind)[0]
        if item not in _FIELDS:
            return tuple(_read(v, item, f"{where}, item {i}") for i, v in enumerate(value, 1))
        owner = where.rpartition(", ")[0]
        return tuple(_read(v, item, _place(owner, item, v, i)) for i, v in enumerate(value, 1))
    if kind is bool:
        _expect(value, bool, where, "true or false")
        return value
    _expect(value, str, where, "text in double quotes")
    return value.encode(errors="replace").decode()  # JSON allows lone surrogates


def _read_object(value: Any, kind: Any, where: str) -> Any:
    _expect(value, dict, where, "an object")
    fields = _FIELDS[kind]
    for name in value:
        if name not in fields:
            choices = ", ".join(fields)
            raise ValueError(f"{where}: has the key {reprlib.repr(name)}; choose from {choices}")
    given = {name: item for name, item in value.items() if item is not None}
    for name, (_, default) in fields.items():
        if default is Parameter.empty and name not in given:
            raise ValueError(f"{where}: has no {name}; add that key")
    return kind(**{n: _read(item, fields[n][0], f"{where}, {n}") for n, item in given.items()})


def _place(owner: str, kind: type, value: Any, position: int) -> str:
    name = value.get("id") if isinstance(value, dict) else None
    place = f"{kind.__name__.lower()} {reprlib.repr(name) if isinstance(name, str) else position}"
    return f"{owner}, {place}" if owner else place


def _expect(value: Any, kind: type, where: str, wanted: str) -> None:
    if not isinstance(value, kind):
        raise ValueError(f"{where}: must be {wanted}, not {reprlib.repr(value)}")
