"""The device's ceilings, as far as JAX reaches them: arithmetic, and traffic to memory."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from safegap_studies.tools.bench import device
from safegap_studies.tools.bench.config import Effort
from safegap_studies.tools.bench.timing import timed

_SMALLEST_PRODUCT = 128
_PATIENCE = 10  # everything is measured against a peak, so it gets this many times a row's repeats


def operations_per_second(dtype: str, effort: Effort) -> float:
    """Return the best rate of products of square matrices, which grow until one takes long."""
    product = jax.jit(functools.partial(jnp.matmul, precision="highest"))
    best, seconds, n = 0.0, 0.0, _SMALLEST_PRODUCT
    room = min(effort.largest_bytes, device.device_room(), device.host_room())
    while not best or (seconds < effort.call_seconds and 3 * n * n * 8 <= room):
        M = jax.device_put(np.random.default_rng(0).random((n, n), np.float32).astype(dtype))
        seconds = timed(functools.partial(product, M, M), _PATIENCE * effort.repeat_seconds).fastest
        best, n = max(best, 2 * n**3 / seconds), 2 * n
    return best


def bytes_per_second(effort: Effort) -> float:
    """Return the best rate at which a large array is read and written back in place."""
    add_one = jax.jit(lambda x: x + 1, donate_argnums=0)
    x = jnp.zeros(min(effort.largest_bytes, device.device_room()) // 4, jnp.float32)

    def update() -> jax.Array:
        nonlocal x
        x = add_one(x)
        return x

    return 2 * x.nbytes / timed(update, _PATIENCE * effort.repeat_seconds).fastest
