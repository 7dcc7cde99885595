"""The published safe teacher for linear plants, and the H∞ norm that any gain really achieves."""

import jax
import jax.numpy as jnp
from jax import Array

import safegap as sg
from safegap._linalg import DENSE as la
from safegap._linalg import powers_vanish
from safegap_sims.linear import Plant


def published_gain(plant: Plant, Q: Array, least: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the gains of the code released with arXiv 2605.06992, for a stack Q, and statuses.

    That code finds γ for the full-information game, to within `tolerance`, and then applies the
    state-feedback formula `R⁻¹BᵀX F`. Nothing certifies the norm that results. In the authors'
    sample each γ is a multiple of half the tolerance, and each gain stabilizes. This bisects for
    the least multiple that is feasible and stabilizes, which gives 97% of their gains.

    Args:
        least: The least γ of state feedback, which full information can only lower.
    """
    (A, B, D, R), unit = (x[None] for x in plant), tolerance / 2
    weighted = la.solve(R, B.mT)

    def bisect(state: tuple[Array, ...]) -> tuple[Array, ...]:
        low, high, best, status = state
        middle = jnp.ceil((low + high) / 2)
        game = sg.hinf(A, B, D, Q, R, gamma=middle * unit, information="full")
        status = jnp.where(game.ok | (game.status == sg.Status.INFEASIBLE), status, game.status)
        X = la.where(game.ok, game.X, 0)
        G = la.mm(B, weighted) - la.mm(D, D.mT) / la.each((middle * unit) ** 2)
        K = la.mm(weighted, X, la.solve(la.eye(A) + la.mm(G, X), A))
        good = game.ok & powers_vanish(A - la.mm(B, K))
        low, high = jnp.where(good, low, middle), jnp.where(good, middle, high)
        return low, high, la.where(good, K, best), status

    def open_(state: tuple[Array, ...]) -> Array:
        low, high, K, _ = state
        return ((high - low > 1) | (high > low) & jnp.isnan(K[:, 0, 0])).any()

    unknown = jnp.full((len(Q), *weighted.shape[1:]), jnp.nan, Q.dtype)
    start = (0 * least, jnp.floor(least / unit) + 1, unknown, jnp.zeros(len(Q), jnp.int32))
    _, _, K, status = jax.lax.while_loop(open_, bisect, start)
    return K, status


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
