"""A pytest plugin that holds functions to their jaxtyping annotations, and to those alone.

Arguments and results are checked, and the fields of any record among them. A general checker would
also refuse tracers for floats, and the bad input that a function must refuse in its own words.
"""

import dataclasses
import functools
import inspect
import types
import typing
from pathlib import Path

import jaxtyping

ROOT = Path(__file__).parents[1]
RETURN_RECORDS = ["safegap._control.solvers", "safegap._control.synthesis"]
"""These have no shapes of their own, but what they return does."""


def annotated_modules():
    return [
        ".".join(file.relative_to(ROOT / home).with_suffix("").parts)
        for home in ("core", "sims", "studies")
        for file in (ROOT / home).rglob("*.py")
        if "from jaxtyping import" in file.read_text("utf-8")
    ]


def checked(function):
    """jaxtyping calls this with a stand-in for each function, and explains any error itself."""
    signature = inspect.signature(function)
    if function.__name__ == "__init__":  # JAX builds pytrees from placeholders, and from masks
        return function

    def wrapper(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            if (parameter := signature.parameters[name]).kind is not parameter.VAR_POSITIONAL:
                check(value, parameter.annotation, name)
        result = function(*args, **kwargs)
        check(result, signature.return_annotation, "the result")
        return result

    return wrapper


def check(value, annotation, name):
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    options = parts if origin in (typing.Union, types.UnionType) else (annotation,)
    kinds = tuple(option for option in options if isinstance(option, type))
    if any(issubclass(kind, jaxtyping.AbstractArray) for kind in kinds):
        if not isinstance(value, kinds):
            found = f"{getattr(value, 'dtype', '')}{getattr(value, 'shape', '')}"
            raise TypeError(f"{name} is {type(value).__name__} {found}, not {annotation}")
    elif type(value) in kinds and fields(type(value)):
        with jaxtyping.jaxtyped("context"):  # a record's names for its axes are its own
            for field, kind in fields(type(value)).items():
                check(getattr(value, field), kind, f"{name}.{field}")
    elif origin is tuple and isinstance(value, tuple) and ... not in parts:
        for item, part in zip(value, parts, strict=True):
            check(item, part, name)


@functools.cache
def fields(record):
    if dataclasses.is_dataclass(record):
        return {field.name: field.type for field in dataclasses.fields(record)}
    return record.__annotations__ if hasattr(record, "_fields") else {}


jaxtyping.install_import_hook([*annotated_modules(), *RETURN_RECORDS], "shapes.checked")
