"""Arguments, checked once at the door.

What is wrong with a shape or a constant raises. What is wrong inside one pool makes that pool NaN.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

Numbers = jax.typing.ArrayLike | Sequence[Any]
"""An array, a scalar or nested lists."""


def as_floats(**values: Any) -> list[Array]:
    """Float arrays decide the precision. Lists, Python numbers and integers follow them."""
    arrays, narrowed = _in_one_precision(values)
    _warn_of(narrowed)
    return arrays


def as_float(value: ArrayLike) -> Float[Array, "..."]:
    """Convert an argument that comes to no harm if it is narrowed."""
    return jnp.asarray(_in_one_precision({"an argument": value})[0][0])


def _in_one_precision(values: dict[str, Any]) -> tuple[list[Any], list[str]]:
    """Return the arrays, and the names of those that JAX's settings narrow."""
    arrays, widths, wide = [], [], []
    for name, value in values.items():
        typed = hasattr(value, "dtype") and not getattr(value, "weak_type", False)
        try:
            traced = any(isinstance(leaf, Array) for leaf in jax.tree.leaves(value))
            array = jnp.asarray(value) if traced else np.asarray(value)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
        if jnp.issubdtype(array.dtype, jnp.floating):
            widths += [array.dtype.itemsize] * typed
            wide += [name] * (typed and array.dtype.itemsize > 4)
        elif array.dtype.kind not in "iub":
            raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
        arrays.append(array)
    dtype = jax.dtypes.canonicalize_dtype(np.float64 if max(widths, default=8) > 4 else np.float32)
    arrays = [a if a.dtype == dtype else a.astype(dtype) for a in arrays]
    return arrays, wide if dtype == np.float32 else []


def _warn_of(narrowed: list[str]) -> None:
    if narrowed:
        warnings.warn(
            f"JAX narrows float64 input ({', '.join(narrowed)}) to float32. For full precision, "
            'call jax.config.update("jax_enable_x64", True) first.',
            stacklevel=4,
        )


def scores(name: str, value: ArrayLike) -> Float[Array, "*pools candidates"]:
    """Convert a function's main argument. Narrowing it could merge distinct scores into ties."""
    (array,), narrowed = _in_one_precision({name: value})
    _warn_of(narrowed)
    if array.ndim == 0 or array.shape[-1] == 0:
        raise ValueError(f"{name} needs a last axis of one entry or more, not shape {array.shape}")
    return jnp.asarray(array)


def beside(name: str, first: Array, **others: ArrayLike | None) -> list[Any]:
    """Convert arrays that hold one entry per entry of `first`, whose leading axes broadcast."""
    arrays = [None if value is None else jnp.asarray(value) for value in others.values()]
    shape = first.shape
    for other, array in zip(others, arrays, strict=True):
        if array is not None:
            if array.shape[-1:] != shape[-1:]:
                raise ValueError(f"{other} has shape {array.shape}, but {name} has shape {shape}")
            shape = broadcast_shape(name, shape, other, array.shape)
    return arrays


def broadcast_shape(
    name: str, shape: tuple[int, ...], other: str, other_shape: tuple[int, ...]
) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(shape, other_shape)
    except ValueError:
        raise ValueError(f"{other} has shape {other_shape}, but {name} has shape {shape}") from None


def require(name: str, value: Any, holds: Callable[[np.ndarray], Any], must: str) -> None:
    """Refuse a constant that breaks a rule. A traced value is left to the kernel."""
    if any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(value)):
        return
    constant = np.asarray(value)
    broken = constant[~np.asarray(holds(constant))]
    if broken.size:
        raise ValueError(f"{name} must be {must}, not {broken[0]}")


def draw_counts(n: ArrayLike) -> Float[Array, "..."]:
    """Convert `n`, a count of draws or a list of them."""
    require(
        "n", n, lambda n: (n >= 1) & (n == np.floor(n)) & (n < np.inf), "a whole number, at least 1"
    )
    counts = jnp.asarray(n, dtype=float)
    if counts.ndim > 1:
        raise ValueError(f"n must be a number or a list of numbers, not shape {counts.shape}")
    return counts


def is_flag(flag: Any) -> Any:
    """Casting would read NaN, or a score of 0.3, as true."""
    return (flag == 0) | (flag == 1)
