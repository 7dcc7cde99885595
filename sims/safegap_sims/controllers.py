"""The published safe teacher for linear plants, and the H∞ norm that any gain really achieves."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

import safegap as sg
from safegap.internal import linalg
from safegap_sims.linear import Plant

la = linalg.DENSE

_STRIDE_GROWTH = 4


class _Bracket(NamedTuple):
    """Where each task's γ lies, counted in halves of the tolerance."""

    low: Array
    """This level is infeasible, or its gain does not stabilize."""
    high: Array
    stride: Array
    """The next level to try is at most this far below `high`."""
    K: Array
    """The gain at `high`, or NaN until that level has been tried."""
    status: Array

    @property
    def open(self) -> Array:
        width = self.high - self.low
        return (width > 1) | (width > 0) & jnp.isnan(self.K[:, 0, 0])


def published_gain(plant: Plant, Q: Array, least: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the gains of the code released with arXiv 2605.06992, for a stack Q, and statuses.

    That code finds γ for the full-information game, to within `tolerance`, and then applies the
    state-feedback formula `R⁻¹BᵀX F`. Nothing certifies the norm that results. In the authors'
    sample each γ is a multiple of half the tolerance, and each gain stabilizes. This finds the
    least multiple that is feasible and stabilizes, which gives 97% of their gains.

    That multiple is seldom far below `least`. So the search steps down from there, in strides that
    grow, and bisects once a step has failed.

    Args:
        least: The least γ of state feedback, which full information can only lower.
    """
    chex.assert_shape(Q, (None, *plant.A.shape))
    chex.assert_shape(least, (len(Q),))
    (A, B, D, R), unit = (x[None] for x in plant), tolerance / 2
    weighted = la.solve(R, B.mT)

    def narrow(bracket: _Bracket) -> _Bracket:
        low, high, stride, best, status = bracket
        middle = jnp.maximum(jnp.ceil((low + high) / 2), high - stride)
        # The solver turns a NaN away at once, so a task that has finished costs little.
        idle = ~bracket.open & jnp.isfinite(least)
        gamma = jnp.where(idle, jnp.nan, middle * unit)
        game = sg.hinf(A, B, D, Q, R, gamma=gamma, information="full")
        answered = idle | game.ok | (game.status == sg.Status.INFEASIBLE)
        status = jnp.where(answered, status, game.status)
        X = la.where(game.ok, game.X, 0)
        G = la.mm(B, weighted) - la.mm(D, D.mT) / la.each((middle * unit) ** 2)
        K = la.mm(weighted, X, la.solve(la.eye(A) + la.mm(G, X), A))
        good = game.ok & linalg.powers_vanish(A - la.mm(B, K))
        low, high = jnp.where(good, low, middle), jnp.where(good, middle, high)
        return _Bracket(low, high, _STRIDE_GROWTH * stride, la.where(good, K, best), status)

    unknown = jnp.full((len(Q), *weighted.shape[1:]), jnp.nan, Q.dtype)
    high, status = jnp.floor(least / unit) + 1, jnp.zeros(len(Q), jnp.int32)
    # To prove a level infeasible takes a whole search, so one search settles them all.
    floor: Any = sg.hinf(A, B, D, Q, R, information="full").gamma_lower
    low = jnp.clip(jnp.ceil(jnp.nan_to_num(floor) / unit) - 1, 0, high - 1)
    start = _Bracket(low, high, jnp.ones((), high.dtype), unknown, status)
    end = jax.lax.while_loop(lambda bracket: bracket.open.any(), narrow, start)
    return end.K, end.status


def gain_error(controller: str, precision: str = "float64", slack: float = 0.0) -> float:
    """The relative error of the "safe" (H∞) or the "unsafe" (LQR) gain.

    At the least γ it is the square root of the error in γ.
    """
    if precision == "float32":
        return 1e-4
    return 1e-5 if controller == "safe" and slack < 1e-4 else 1e-8


def closed_loop_norm(plant: Plant, Q: Array, K: Array, *, discrete: bool = True) -> sg.NormResult:
    """The gain from w to z, where `‖z‖² = xᵀ(Q + KᵀRK)x`. Q broadcasts against the stack K."""
    chex.assert_shape(K, (..., *plant.B.shape[::-1]))
    A, B, D, R, Q = (x[(None,) * (K.ndim - x.ndim)] for x in (*plant, Q))
    root = jnp.vectorize(_square_root, signature="(n,n)->(n,n)")(Q + la.mm(K.mT, R, K))
    return sg.hinf_norm(A - la.mm(B, K), D, root, discrete=discrete)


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
