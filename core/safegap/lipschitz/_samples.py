"""Samples, and the maps that are applied to them."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from safegap._control.results import HinfResult, LyapunovResult, NormResult, RiccatiResult

Map = Callable[[Array], Any]
"""Takes one sample. Returns an array, a solver's result, or `(array, differentiable)`."""


def counted(name: str, samples: Array) -> int:
    if samples.ndim == 0:
        raise ValueError(f"{name} has shape () but needs a leading axis that counts samples")
    return len(samples)


def require_square(x: Array) -> None:
    if x.ndim < 3 or x.shape[-1] != x.shape[-2]:
        raise ValueError(f"symmetric=True needs square samples, but x has shape {x.shape}")


def evaluate(f: Map, sample: Array) -> tuple[Array, Array]:
    """Return f's value as a vector, and whether it has a derivative there."""
    result = f(sample)
    if isinstance(result, RiccatiResult | HinfResult):
        result = result.K, result.differentiable
    elif isinstance(result, LyapunovResult):
        result = result.X, result.differentiable
    elif isinstance(result, NormResult):
        result = result.value, result.differentiable
    value, usable = result if isinstance(result, tuple) and len(result) == 2 else (result, True)
    if jnp.result_type(usable) != jnp.bool_:
        raise ValueError("f returned a pair whose second item is not a boolean flag")
    value = jnp.ravel(jnp.asarray(value))
    return value, jnp.all(usable) & jnp.isfinite(value).all()
