"""The largest difference quotient over all pairs of samples."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int32

from safegap._arguments import Numbers
from safegap._control.kernels.backend import backend
from safegap._linalg import ieee, precise
from safegap.lipschitz._samples import as_rows, read
from safegap.lipschitz._steepest_operation import Steepest


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pairwise:
    """The result of `pairwise`."""

    value: Float[Array, ""]
    """Infinite if two samples have the same x and different y. NaN if no two samples differ."""
    pair: Int32[Array, "2"]
    """The indices of a pair that gives the value, the smaller first; −1 if there is none."""
    skipped: Int32[Array, ""]
    """How many samples were masked out or not finite."""


def pairwise(x: Any, y: Any, valid: Numbers | None = None) -> Pairwise:
    """Return the largest `‖yᵢ − yⱼ‖/‖xᵢ − xⱼ‖`, with memory linear in the number of samples.

    A matrix product screens each tile of pairs, with a bound on its own rounding error. Every pair
    that might be the steepest is then measured directly, so the result is exact for the values
    given.

    Args:
        x: `[samples, ...]`, or a pytree of such arrays.
        y: The same, or a solver's result, as for `local`. A sample that is not finite, such as a
            failed solve, is left out.
        valid: `[samples]`, False for a sample to leave out.

    Returns:
        A `Pairwise`: the slope, and the indices of the pair that has it.

    >>> from safegap import lipschitz
    >>> result = lipschitz.pairwise([0.0, 1.0, 3.0], [0.0, 1.0, 9.0])
    >>> float(result.value), result.pair.tolist()
    (4.0, [1, 2])
    """
    inputs, outputs = (samples.array for samples in read(x=x, y=y))
    mask = jnp.ones(len(inputs), bool) if valid is None else jnp.asarray(valid, bool)
    if mask.shape != (len(inputs),):
        raise ValueError(f"valid has shape {mask.shape} but x has shape {inputs.shape}")
    return _pairwise(inputs, outputs, mask, backend())


@functools.partial(jax.jit, static_argnums=3)
def _pairwise(x: Array, y: Array, valid: Array, backend: str) -> Pairwise:
    x, y = as_rows(x), as_rows(y)
    valid &= jnp.isfinite(x).all(1) & jnp.isfinite(y).all(1)
    skipped = (~valid).sum(dtype=jnp.int32)
    if len(x) < 2:
        return Pairwise(jnp.array(jnp.nan, x.dtype), jnp.full(2, -1, jnp.int32), skipped)
    (x, x_unit), (y, y_unit) = _scaled(x, valid), _scaled(y, valid)
    (pair,) = Steepest(backend)(*lax.stop_gradient((x, y)), valid[:, None])
    rise, run = (jnp.linalg.norm(z[pair[0]] - z[pair[1]]) for z in (y, x))
    return Pairwise(jnp.where(pair[0] < 0, jnp.nan, rise / run * (y_unit / x_unit)), pair, skipped)


def _scaled(z: Array, valid: Array) -> tuple[Array, Array]:
    """Bring the entries near 1 without rounding, so that their squares stay in range."""
    z = jnp.where(valid[:, None], ieee.required(z), 0)
    unit = precise.power_of_two(lax.stop_gradient(abs(z).max(initial=0)))
    unit = jnp.where(unit > 0, unit, 1)
    return z / unit, unit
