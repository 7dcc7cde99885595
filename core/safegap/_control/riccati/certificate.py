"""What is measured of an answer, and what the measures must be for it to stand."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from safegap._control.precision import precision
from safegap._control.status import Status
from safegap._linalg import DENSE, Layout


class Evidence(NamedTuple):
    """Measures of a Riccati solution, one per task."""

    residual: Array
    scaled_residual: Array
    """The mean residual once X has a unit diagonal, so that small states count as well."""
    amplification: Array
    """Of the closed loop: see `doubling.amplification`."""
    asymmetry: Array

    @property
    def easy(self) -> Array:
        """The loop is stable, and the estimated error is so small that more care adds nothing."""
        limits = precision(self.residual)
        error = (self.scaled_residual + limits.eps) * self.amplification
        return (error <= limits.easy) & (self.asymmetry <= limits.asymmetry)


class GameEvidence(NamedTuple):
    """Measures of a game's solution. `control` has the amplification of `A − BK`."""

    control: Evidence
    worst_case_stable: Array
    definite: Array
    """`Q ⪰ 0`, `R ≻ 0`, `X ⪰ 0` and `γ²I − DᵀXD ≻ 0`."""

    @property
    def easy(self) -> Array:
        return self.control.easy & self.worst_case_stable & self.definite


def residuals(la: Layout, error: Array, size: Array, diagonal: Array) -> tuple[Array, Array]:
    """Return `Evidence`'s two residuals, given the terms' size and a matrix with their diagonal."""
    tiny = precision(error).tiny
    entries = jnp.where(la.eye(error) > 0, diagonal, 0).sum(la.rows, keepdims=True)
    scale = 1 / jnp.sqrt(entries + tiny)
    scaled = la.size(error * scale * la.t(scale)) / error.shape[la.rows] ** 2
    return la.size(error) / (size + tiny), scaled


def close_loop(
    la: Layout, A: Array, B: Array, Q: Array, R: Array, S: Array | None, X: Array
) -> tuple[Array, Array, tuple[Array, Array]]:
    """Return the discrete-time gain K and loop F that belong to X, and X's `residuals`."""
    BX = la.mm(la.t(B), X)
    K = la.solve(R + la.mm(BX, B), la.mm(BX, A) if S is None else la.mm(BX, A) + la.t(S))
    F = A - la.mm(B, K)
    ahead = la.mm(la.t(A), la.mm(X, F))
    ahead = ahead if S is None else ahead - la.mm(S, K)
    size = la.size(ahead) + la.size(Q) + la.size(X)
    return K, F, residuals(la, ahead + (Q - X), size, abs(X) + abs(Q))


def game_inputs(la: Layout, B: Array, D: Array, R: Array, mu: Array) -> tuple[Array, Array]:
    """The game at `μ = 1/γ²` has the inputs `[B, √μ D]`, at the cost `diag(R, −I)`."""
    corner = jnp.zeros_like(la.mm(la.t(B), D))
    inputs = la.block([[B, la.each(jnp.sqrt(mu)) * D]])
    return inputs, la.block([[R, corner], [la.t(corner), -la.eye(D)]])


def first_status(*causes: tuple[Array, Status | Array], otherwise: Status | Array) -> Array:
    """The status of the first cause that holds."""
    status = jnp.asarray(otherwise, jnp.int32)
    for holds, cause in reversed(causes):
        status = jnp.where(holds, jnp.asarray(cause, jnp.int32), status)
    return status


def finite(*matrices: Array) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*(jnp.isfinite(x).all((-2, -1)) for x in matrices))).all(
        0
    )


def input_status(Q: Array, R: Array, *others: Array, game: bool = False) -> Array:
    """What is wrong with a task's inputs, if anything."""
    skew = DENSE.asymmetry(Q) + DENSE.asymmetry(R) > precision(Q).asymmetry
    causes = [(~finite(Q, R, *others), Status.NOT_FINITE), (skew, Status.NOT_SYMMETRIC)]
    if game:
        definite = DENSE.semidefinite(DENSE.symmetric(Q)) & DENSE.positive(DENSE.symmetric(R))
        causes.append((~definite, Status.NOT_DEFINITE))
    return first_status(*causes, otherwise=Status.OK)
