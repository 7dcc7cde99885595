"""Arithmetic on tangents that may be absent, and keeping failed tasks out of derivatives."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from safegap._control.transforms.primitive import Tangent
from safegap._linalg import DENSE as la

T = TypeVar("T")


def plus(*terms: Tangent) -> Tangent:
    present = [term for term in terms if term is not None]
    return sum(present[1:], present[0]) if present else None


def times(*factors: Tangent, scale: float = 1) -> Tangent:
    present = [factor for factor in factors if factor is not None]
    return scale * la.mm(*present) if len(present) == len(factors) else None


def transposed(dot: Tangent) -> Tangent:
    return None if dot is None else dot.mT


def symmetric(dot: Tangent) -> Tangent:
    return None if dot is None else la.symmetric(dot)


def only(ok: Array, *values: Tangent) -> list:
    """Zero the tasks that are not ok. Unlike a product with 0, this also removes NaN."""
    return [None if x is None else _where(ok, x, 0) for x in values]


def harmless(ok: Array, Phi: Array) -> Array:
    """Replace a loop by one that is stable in either kind of time, where a task failed."""
    return la.where(ok, Phi, -la.eye(Phi))


def _where(ok: Array, a: Array, b: Array | float) -> Array:
    return jnp.where(ok if a.ndim == ok.ndim else la.each(ok), a, b)


def along(
    function: Callable[..., T], point: Sequence[Array], dots: Sequence[Tangent]
) -> tuple[T, T]:
    """`jax.jvp`, in only the operands that have a tangent."""
    moved = {index: dot for index, dot in enumerate(dots) if dot is not None}

    def of_moved(values: dict[int, Array]) -> T:
        return function(*(values.get(index, x) for index, x in enumerate(point)))

    # Masking gives a shared operand all the tasks, and its tangent must follow.
    moved = {index: dot + jnp.zeros_like(point[index]) for index, dot in moved.items()}
    values = {index: point[index] + jnp.zeros_like(dot) for index, dot in moved.items()}
    return jax.jvp(of_moved, (values,), (moved,))
