"""Differentiating the Riccati equation itself, and keeping failed tasks out of derivatives."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control import linear
from safegap._control.layout import DENSE as la
from safegap._control.primitive import Tangent


def plus(*terms: Tangent) -> Tangent:
    present = [term for term in terms if term is not None]
    return sum(present[1:], present[0]) if present else None


def times(*factors: Tangent, scale: float = 1) -> Tangent:
    present = [factor for factor in factors if factor is not None]
    return scale * la.mm(*present) if len(present) == len(factors) else None


def transposed(dot: Tangent) -> Tangent:
    return None if dot is None else dot.mT


def symmetric(dot: Tangent) -> Tangent:
    return None if dot is None else la.symmetric(dot)


def only(ok: Array, *values: Tangent) -> list:
    """Zero the tasks that are not ok. Unlike a product with 0, this also removes NaN."""
    return [None if x is None else _where(ok, x, 0) for x in values]


def settled(ok: Array, differentiable: Array, value: Array) -> Array:
    """Make a value that was computed from stand-ins NaN, or constant, where it has to be."""
    return _where(ok, _where(differentiable, value, lax.stop_gradient(value)), jnp.nan)


def harmless(ok: Array, discrete: bool, A: Array) -> Array:
    """Replace A by a stable matrix where a task failed."""
    return la.where(ok, A, 0 if discrete else -la.eye(A))


def _where(ok: Array, a: Array, b: Array | float) -> Array:
    return jnp.where(ok if a.ndim == ok.ndim else la.each(ok), a, b)


class Linearised(NamedTuple):
    """A Riccati equation at its solution. `weight` is `R + BᵀXB`, or R in continuous time."""

    backend: str
    discrete: bool
    B: Array
    weight: Array
    X: Array
    K: Array
    F: Array

    def tangents(self, dots: Sequence[Tangent]) -> tuple[Array, Array]:
        """Return dX and dK, from dA, dB, dQ, dR and dS.

        K minimises the cost of the closed loop `F = A − BK`, so its change does not move X:
        `X = FᵀXF + Q − SK − KᵀSᵀ + KᵀRK` is differentiated at fixed K, and gives a Lyapunov
        equation. Then dK follows from `RK = BᵀXF + Sᵀ`. In continuous time each F beside an X is
        the identity.
        """
        backend, discrete, B, weight, X, K, F = self
        dA, dB, dQ, dR, dS = dots
        dR = symmetric(dR)
        XF = la.mm(X, F) if discrete else X
        dF = plus(dA, times(dB, K, scale=-1))
        cost = plus(dQ, times(K.mT, dR, K), times(dS, K, scale=-2), times(XF.mT, dF, scale=2))
        assert cost is not None
        dX = la.symmetric(linear.lyapunov(backend, discrete, F, cost))
        moved = plus(la.mm(dX, F), times(X, dF)) if discrete else dX
        pull = plus(
            times(B.mT, moved), times(transposed(dB), XF), transposed(dS), times(dR, K, scale=-1)
        )
        assert pull is not None
        return dX, linear.solve(backend, weight, pull)


def linearise(
    backend: str, discrete: bool, A: Array, B: Array, R: Array, X: Array, K: Array | None = None
) -> Linearised:
    """Linearise at X. Without a cross term, K may be left to be computed here."""
    BX = la.mm(B.mT, X)
    weight = la.symmetric(R) + la.mm(BX, B) if discrete else la.symmetric(R)
    if K is None:
        K = linear.solve(backend, weight, la.mm(BX, A) if discrete else BX)
    return Linearised(backend, discrete, B, weight, X, K, A - la.mm(B, K))
