"""Whether the spectral radius is below 1, without eigenvalues."""

import jax.numpy as jnp
from jax import Array, lax

from safegap._linalg.layout import DENSE as la

# Squaring stops this many bits short of the precision, where rounding would start to decide.
_GUARD_BITS = 5


def powers_vanish(F: Array) -> Array:
    """Whether `Fᵏ` tends to zero, which it does exactly when some power has a norm below 1."""

    def undecided(size: Array) -> Array:
        return (size > 0.5) & (size < jnp.inf)

    def square(state: tuple[Array, Array]) -> tuple[Array, Array]:
        k, F = state
        return k + 1, la.where(undecided(la.squared_norm(F)), la.mm(F, F), F)

    def unfinished(state: tuple[Array, Array]) -> Array:
        k, F = state
        return undecided(la.squared_norm(F)).any() & (k < jnp.finfo(F.dtype).nmant - _GUARD_BITS)

    return la.squared_norm(lax.while_loop(unfinished, square, (jnp.int32(0), F))[1]) <= 0.5
