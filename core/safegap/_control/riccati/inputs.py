"""What can be wrong with a task's inputs."""

import jax.numpy as jnp
from jax import Array

from safegap._control.precision import precision
from safegap._control.status import Status
from safegap._linalg import Layout


def first_status(*causes: tuple[Array, Status | Array], otherwise: Status | Array) -> Array:
    """The status of the first cause that holds."""
    status = jnp.asarray(otherwise, jnp.int32)
    for holds, cause in reversed(causes):
        status = jnp.where(holds, jnp.asarray(cause, jnp.int32), status)
    return status


def finite(la: Layout, *matrices: Array) -> Array:
    return jnp.asarray(sum(la.total(0 * x) for x in matrices) == 0)


def skewed(la: Layout, Q: Array, R: Array) -> Array:
    return la.asymmetry(Q) + la.asymmetry(R) > precision(Q).asymmetry


def input_status(la: Layout, Q: Array, R: Array, *others: Array) -> Array:
    return first_status(
        (~finite(la, Q, R, *others), Status.NOT_FINITE),
        (skewed(la, Q, R), Status.NOT_SYMMETRIC),
        otherwise=Status.OK,
    )
