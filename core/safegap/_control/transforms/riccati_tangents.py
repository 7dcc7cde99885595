"""The tangent map of a Riccati solution. Back ends fuse its transpose, as `pull_back`."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from jax import Array

from safegap._control.transforms import fused, linear
from safegap._control.transforms.primitive import Kernel, Output, Tangent
from safegap._control.transforms.tangents import (
    harmless,
    only,
    plus,
    symmetric,
    times,
    transposed,
)
from safegap._linalg import DENSE as la


class Point(NamedTuple):
    """A Riccati equation at its solution: the operands of `pull_back`, but for the cotangents."""

    B: Array
    R: Array
    X: Array
    K: Array
    Phi: Array
    differentiable: Array
    """`[tasks, 1, 1]`. Where it is False, the rest may be NaN."""
    A: Array | None = None
    """Φ implies it, but has lost its digits where a discrete A is nearly zero."""


def riccati_tangents(
    backend: str, discrete: bool, point: Point, dots: Sequence[Tangent]
) -> Sequence[Array]:
    """Return dX and dK from dA, dB, dQ, dR and dS, and zero where not differentiable."""
    moved = tuple(index for index, dot in enumerate(dots) if dot is not None)
    operation = _Forward(backend, moved, discrete)
    A = la.eye(point.Phi) + point.Phi + la.mm(point.B, point.K) if point.A is None else point.A
    stacks = [*point[:-1], A, *(dot for dot in dots if dot is not None)]
    return operation(*stacks) if backend == "native" else operation.formula(*stacks)


def loop_tangent(point: Point, dots: Sequence[Tangent], dK: Array) -> Array:
    """The tangent of `Φ = A − hI − BK`."""
    ok = point.differentiable[:, 0, 0]
    B, K = only(ok, point.B, point.K)
    return only(ok, plus(dots[0], times(dots[1], K, scale=-1), -la.mm(B, dK)))[0]


@dataclasses.dataclass(frozen=True)
class _Forward(fused.Forward):
    """The fixed operands are a `Point`, and A, B, Q, R and S can move."""

    kernel = "pull_back"
    fixed = len(Point._fields)
    discrete: bool

    def rule(self, point: Sequence[Array], dots: dict[int, Array]) -> list[Array]:
        """K minimises the cost of the closed loop F, so its change does not move X.

        `ΦᵀX + XΦ + hΦᵀXΦ + Q − SK − KᵀSᵀ + KᵀRK = 0` is differentiated at fixed K, and gives a
        Stein equation. Then dK follows from `RK = BᵀXF + Sᵀ`.
        """
        at = Point(*point)
        ok, (dA, dB, dQ, dR, dS) = at.differentiable[:, 0, 0], map(dots.get, range(5))
        Phi, weight = harmless(ok, at.Phi), la.where(ok, la.symmetric(at.R), la.eye(at.R))
        (A, B, X, K), dR = only(ok, at.A, at.B, at.X, at.K), symmetric(dR)
        F = A - la.mm(B, K)
        XF = la.mm(X, F) if self.discrete else X
        dPhi = plus(dA, times(dB, K, scale=-1))
        cost = plus(dQ, times(K.mT, dR, K), times(dS, K, scale=-2), times(XF.mT, dPhi, scale=2))
        assert cost is not None
        moved = dX = la.symmetric(linear.stein(self.backend, self.discrete, Phi, cost))
        if self.discrete:
            moved, weight = plus(la.mm(dX, F), times(X, dPhi)), weight + la.mm(B.mT, X, B)
        pull = plus(
            times(B.mT, moved), times(transposed(dB), XF), transposed(dS), times(dR, K, scale=-1)
        )
        assert pull is not None
        return only(ok, dX, linear.solve(self.backend, weight, pull))

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [(shapes[2], None), (shapes[3], None)]

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        return self.formula(*stacks)

    def transposed(self, wanted: tuple[int, ...]) -> fused.Backward:
        return _Backward(self.backend, dataclasses.replace(self, moved=wanted), self.discrete)


@dataclasses.dataclass(frozen=True)
class _Backward(fused.Backward):
    kernel = "pull_back"
    discrete: bool

    def outputs(self, *shapes: tuple[int, ...]) -> Sequence[Output]:
        B, R, X = shapes[:3]
        return [((X, B, X, R, B)[index], None) for index in self.forward.moved]

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        *solution, A, Xbar, Kbar = stacks
        return kernel(self.discrete, self.forward.moved, *solution, Xbar, Kbar, A)
