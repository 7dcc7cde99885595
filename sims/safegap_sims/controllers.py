"""The published safe teacher for linear plants, and the H∞ norm that any gain really achieves."""

import jax
import jax.numpy as jnp
from jax import Array

import safegap as sg
from safegap._control.layout import DENSE as la
from safegap_sims.linear import Plant


def published_gain(plant: Plant, Q: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the gain of the code released with arXiv 2605.06992, and each task's status.

    That code finds γ for the full-information game, to within `tolerance`, and then applies the
    state-feedback formula `R⁻¹BᵀX F`. Nothing certifies the result, which may not even stabilize.
    In the authors' sample each γ is a multiple of half the tolerance. This takes the least one
    that is feasible, which gives 64% of their gains; for the rest their search stopped higher.
    """
    A, B, D, R = (x[(None,) * (Q.ndim - 2)] for x in plant)
    least = sg.hinf(A, B, D, Q, R, information="full")
    gamma = jnp.ceil(least.gamma / (tolerance / 2)) * (tolerance / 2)
    game = sg.hinf(A, B, D, Q, R, gamma=gamma, information="full")
    weighted = la.solve(R, B.mT)
    G = la.mm(B, weighted) - la.mm(D, D.mT) / la.each(gamma**2)
    F = la.solve(la.eye(A) + la.mm(G, game.X), A)
    return la.mm(weighted, game.X, F), jnp.where(least.ok, game.status, least.status)


def closed_loop_norm(plant: Plant, Q: Array, K: Array) -> sg.NormResult:
    """The gain from w to z, where `‖z‖² = xᵀ(Q + KᵀRK)x`. Q broadcasts against the stack K."""
    A, B, D, R, Q = (x[(None,) * (K.ndim - x.ndim)] for x in (*plant, Q))
    root = jnp.vectorize(_square_root, signature="(n,n)->(n,n)")(Q + la.mm(K.mT, R, K))
    return sg.hinf_norm(A - la.mm(B, K), D, root)


def _square_root(M: Array) -> Array:
    """Return C with `CᵀC = M`, or NaN if M is not positive semidefinite.

    Cholesky's steps, each on the largest diagonal entry that is left, so that M may be singular.
    """
    n = len(M)
    noise = 4 * n * jnp.finfo(M.dtype).eps * jnp.diagonal(M)

    def step(rest: Array, _: None) -> tuple[Array, Array]:
        left = jnp.where(jnp.diagonal(rest) > noise, jnp.diagonal(rest), 0)
        pivot = jnp.argmax(left)
        row = jnp.where(left[pivot] > 0, rest[pivot] * jax.lax.rsqrt(left[pivot]), 0)
        return rest - jnp.outer(row, row), row

    rest, C = jax.lax.scan(step, (M + M.T) / 2, length=n)
    definite = jnp.max(jnp.abs(rest)) <= jnp.finfo(M.dtype).eps ** 0.4 * jnp.max(jnp.abs(M))
    return jnp.where(definite, C, jnp.nan)
