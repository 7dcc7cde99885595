"""The steepest pair on each back end. `cpu/steepest.cc` is the native kernel."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._control.transforms.primitive import Kernel, Operation, Output
from safegap._linalg import tiles
from safegap.lipschitz._steepest import UNSCREENED, steepest_pair

_MOST_ENTRIES = 2**31 - 2**16
"""The kernel counts a matrix's entries in 32 bits."""


@dataclasses.dataclass(frozen=True)
class Steepest(Operation):
    """`steepest_pair` of x, y and a column of flags."""

    kernel = "steepest"

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [((2,), jnp.int32)]

    def suits_native(self, exported: bool, *shapes: tuple[int, ...]) -> bool:
        # An exported program stays plain XLA, which runs without safegap.
        fits = all(0 < math.prod(shape) < _MOST_ENTRIES for shape in shapes)
        return not exported and fits and shapes[0][0] > UNSCREENED

    def formula(self, *stacks: Array) -> Sequence[Array]:
        x, y, valid = _spread(stacks)
        if len(x) == 1:  # `vmap` would turn the search's slices into gathers
            return [steepest_pair(x[0], y[0], valid[0, :, 0])[None]]
        return [jax.vmap(steepest_pair)(x, y, valid[..., 0])]

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        def one(samples: Sequence[Array]) -> Array:
            x, y, valid = samples
            slopes, *ends = kernel(*(jnp.where(valid, z, jnp.nan).T[None] for z in (x, y)))
            pair = jnp.stack(ends)[:, slopes.argmax()]
            return jnp.where(slopes.max() < 0, -1, jnp.stack([pair.min(), pair.max()]))

        return [lax.map(one, _spread(stacks))]


def _spread(stacks: Sequence[Array]) -> list[Array]:
    return [tiles.spread(x, tiles.count(*stacks)) for x in stacks]
