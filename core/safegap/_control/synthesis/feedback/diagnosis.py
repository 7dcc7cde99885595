"""Why a plant has no controller, if that can be shown."""

import jax.numpy as jnp
from jax import Array

from safegap._control.status import Status
from safegap._control.synthesis import batch
from safegap._control.synthesis.feedback import h2_start, plant
from safegap._control.synthesis.feedback.doubling import LOOSEST
from safegap._control.synthesis.feedback.game import Side
from safegap._control.synthesis.feedback.plant import Shape
from safegap._linalg import DENSE as la

_BOUNDARY = 1e-6  # a mapped pole that is this near the circle counts as on it


def cause(shape: Shape, P: Array, eps: Array) -> Array:
    """With a cost on every state and input, a side has a solution unless a mode is out of reach."""
    mapped, (*_, n, r, m) = plant.mapped(shape, P, eps), shape
    mapped = jnp.concatenate(
        [mapped, plant.hastened(n, True, mapped, -_BOUNDARY + 0 * eps[:, 0, 0])]
    )
    A, solved = mapped[:, :n, :n], []
    for dynamics, inputs in ((A, mapped[:, :n, -m:]), (A.mT, mapped[:, -r:, :n].mT)):
        eye, size = la.eye(A) + jnp.zeros_like(A), la.column_sums(inputs * inputs)
        unused = la.zeros(A, n, 1)  # stands for w
        system = la.block([[dynamics, unused, inputs], [eye, unused, jnp.zeros_like(inputs)]])
        side = Side(eye, system, jnp.where(size > 0, size, 1))
        noise = h2_start.solve(shape.backend, side, jnp.ones_like(A[:, 0, 0], bool)).noise
        solved.append(jnp.split(noise < LOOSEST, 2))
    (moved, moved_inside), (seen, seen_inside) = solved
    return batch.first_cause(
        (~moved & ~moved_inside, Status.UNSTABILIZABLE),
        (~seen & ~seen_inside, Status.UNDETECTABLE),
        (~moved | ~seen, Status.BOUNDARY_POLE),
        otherwise=Status.INACCURATE,
    )
