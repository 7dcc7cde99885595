"""The Jacobian's spectral norm."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from safegap._linalg import DENSE, lapack, tiles
from safegap.lipschitz._samples import Map, evaluate, read, require_square

_ENTRIES_AT_ONCE = 2**18  # of Jacobians


def local(f: Map, x: Any, *, symmetric: bool = False) -> Float[Array, " samples"]:
    """Return the spectral norm of f's Jacobian at each sample, and NaN where it has none.

    Args:
        f: Takes one sample, and returns an array, a pytree or `(either, differentiable)`. It may
            also return a solver's result, which stands for its gain (X for a Lyapunov equation,
            the value for a norm) and its `differentiable`.
        x: `[samples, ...]`, or a pytree of such arrays. A list or tuple of arrays counts as one
            array, so put a model's parameters in a dict, a named tuple or a dataclass.
        symmetric: Allow only symmetric directions. The solvers ignore the others anyway.

    Returns:
        The norms, `[samples]`.

    >>> from safegap import lipschitz
    >>> lipschitz.local(lambda x: x**2, [1.0, -3.0]).tolist()
    [2.0, 6.0]
    >>> lipschitz.local(lambda p: p["k"] / p["m"], {"k": [0.0], "m": [0.25]}).tolist()
    [4.0]
    """
    (samples,) = read(x=x)
    if len(samples.array) == 0:
        return jnp.zeros(0, samples.array.dtype)
    if symmetric:
        require_square(samples)
    of_array = functools.partial(linearised, lambda z: f(samples.restore(z)), symmetric)
    return jax.jit(of_array)(samples.array)[0]


def linearised(f: Map, symmetric: bool, x: Array) -> tuple[Array, Array, Array]:
    """Return each sample's norm, the direction that attains it, and f's value."""
    inputs, outputs = x[0].size, jax.eval_shape(lambda z: evaluate(f, z)[0], x[0]).size
    differentiate = jax.jacfwd if inputs < outputs else jax.jacrev

    def with_value(sample: Array) -> tuple[Array, tuple[Array, Array]]:
        value, usable = evaluate(f, sample)
        return value, (value, usable)

    def one(sample: Array) -> tuple[Array, Array, Array]:
        J, (value, usable) = differentiate(with_value, has_aux=True)(sample)
        J = (DENSE.symmetric(J) if symmetric else J).reshape(outputs, inputs)
        usable &= jnp.isfinite(J).all()
        return jnp.where(usable, J, 0), usable, value

    def tile(samples: Array) -> tuple[Array, Array, Array]:
        J, usable, values = jax.vmap(one)(samples)
        _, gains, directions = lapack.svd(J)
        return (
            jnp.where(usable, gains[:, 0], jnp.nan),
            directions[:, 0].reshape(samples.shape),
            values,
        )

    return tiles.over_all(tile, [x], max(2, _ENTRIES_AT_ONCE // (inputs * outputs)))
