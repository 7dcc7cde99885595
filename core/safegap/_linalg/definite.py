"""Whether matrices are positive definite, without LAPACK, which `vmap` would hand a whole batch."""

from jax import Array, lax

from safegap._linalg.layout import CPU_LANES


def positive(matrices: Array) -> Array:
    """Of symmetric matrices `[..., n, n]`."""
    stack = lax.stop_gradient(matrices).reshape(-1, *matrices.shape[-2:])
    return CPU_LANES.positive(CPU_LANES.enter(stack)).reshape(matrices.shape[:-2])
