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
_WEIGHTS = frozenset({"Q", "R", "QN", "RN", "final"})
"""Costs and covariances, of which a scalar stands for that multiple of the identity."""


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
        if name in _WEIGHTS and array.ndim == 0:
            array = array * jnp.eye(sizes[axes[0]][0], dtype=array.dtype)
        elif axes and array.shape in ((), (1,)):
            array = array.reshape(1, 1)
        if array.ndim < len(axes):
            advice = _for_a_vector(name, axes, len(array), {a: n for a, (n, _) in sizes.items()})
            raise ValueError(f"{shown(name)} but must be a matrix; {advice}")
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


def _for_a_vector(name: str, axes: str, length: int, sizes: dict[str, int]) -> str:
    """Say how to make of a vector the matrix that was probably meant."""
    rows, columns = (sizes.get(axis) for axis in axes)
    if axes[0] != axes[1]:
        row = rows != length and (columns == length or rows is None)
        return f"{name}[None, :] is a row" if row else f"{name}[:, None] is a column"
    if rows in (None, length):
        return f"np.diag({name}) has these entries on its diagonal"
    each = f"np.reshape({name}, (-1, 1, 1)) * np.eye({rows}) has one of them for each task"
    return f"np.diag takes {rows} entries for its diagonal, and {each}"
