"""The shapes of a solver's matrices are settled here, once. Inner code trusts them."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap._arguments import Numbers as Numbers
from safegap._arguments import as_floats as as_floats

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def admitted(names: str, *values: Numbers | None) -> Sequence[Any]:
    """Return arguments that `jit` takes as they are meant, so that `checked` can run as it traces.

    Arrays and Python floats pass untouched, which keeps a plain call as cheap as a jitted one.
    """
    wide = jax.config.jax_enable_x64  # pyright: ignore[reportAttributeAccessIssue]
    for value in values:
        if type(value) is np.ndarray:
            if not (value.dtype is _FLOAT32 or (wide and value.dtype is _FLOAT64)):
                break
        elif not (value is None or type(value) is float or isinstance(value, Array)):
            break
    else:
        return values
    given = {name: x for name, x in zip(names.split(), values, strict=True) if x is not None}
    arrays = iter(as_floats(**given))
    return [None if value is None else next(arrays) for value in values]


def kind_of_time(discrete: bool) -> bool:
    if not isinstance(discrete, bool | np.bool_):
        raise ValueError(f"discrete must be True or False, not {discrete!r}")
    return bool(discrete)


def checked(**arguments: tuple[Numbers | None, str]) -> list[Any]:
    """Return the arguments with one float type and equally many task axes, and None as None.

    Each comes with its own axes, a letter each: "nm" for a matrix, "" for one number per task.
    """
    given = {name: value for name, (value, _) in arguments.items() if value is not None}
    arrays = dict(zip(given, as_floats(**given), strict=True))
    sizes: dict[str, tuple[int, str]] = {}
    batches: dict[str, tuple[int, ...]] = {}

    def shown(name: str) -> str:
        return f"{name} has shape {arrays[name].shape}"

    for name, array in arrays.items():
        axes = arguments[name][1]
        if name == "R" and array.ndim == 0:
            array = array * jnp.eye(sizes["m"][0], dtype=array.dtype)
        elif axes and array.shape in ((), (1,)):
            array = array.reshape(1, 1)
        if array.ndim < len(axes):
            raise ValueError(f"{shown(name)} but must be a matrix; {name}[:, None] is a column")
        split = array.ndim - len(axes)
        for axis, size in zip(axes, array.shape[split:], strict=True):
            known, source = sizes.setdefault(axis, (size, name))
            if size == 0:
                raise ValueError(f"{shown(name)} but needs at least one row and one column")
            if size != known and source == name:
                raise ValueError(f"{shown(name)} but must be square, such as {(known, known)}")
            if size != known:
                wanted = ", ".join(str(sizes[a][0]) if a in sizes else a for a in axes)
                raise ValueError(f"{shown(name)} but must end in ({wanted}), as {shown(source)}")
        for other, batch in batches.items():
            pairs = zip(batch[::-1], array.shape[:split][::-1], strict=False)
            if any(a != b and 1 not in (a, b) for a, b in pairs):
                raise ValueError(f"{shown(name)} and {shown(other)}: their tasks do not broadcast")
        batches[name], arrays[name] = array.shape[:split], array
    rank = max(map(len, batches.values()))
    for name, batch in batches.items():
        if len(batch) < rank:
            arrays[name] = arrays[name][(None,) * (rank - len(batch))]
    return [arrays.get(name) for name in arguments]
