"""The tangent map of a Riccati solution, as an operation whose transpose a back end fuses.

As separate XLA operations the transpose costs several solves, so reverse mode calls `pull_back`.
All other derivatives use the formula.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from safegap._control.transforms import linear
from safegap._control.transforms.primitive import Kernel, Operation, Output, Tangent
from safegap._control.transforms.tangents import (
    along,
    harmless,
    only,
    plus,
    symmetric,
    times,
    transposed,
)
from safegap._linalg import DENSE as la
from safegap._linalg import tiles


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


_FIXED = len(Point._fields)


def riccati_tangents(
    backend: str, discrete: bool, point: Point, dots: Sequence[Tangent]
) -> Sequence[Array]:
    """Return dX and dK from dA, dB, dQ, dR and dS, and zero where not differentiable."""
    moved = tuple(index for index, dot in enumerate(dots) if dot is not None)
    operation = _Forward(backend, discrete, moved)
    A = la.eye(point.Phi) + point.Phi + la.mm(point.B, point.K) if point.A is None else point.A
    stacks = [*point[:-1], A, *(dot for dot in dots if dot is not None)]
    return operation(*stacks) if backend == "native" else operation.formula(*stacks)


def loop_tangent(point: Point, dots: Sequence[Tangent], dK: Array) -> Array:
    """The tangent of `Φ = A − hI − BK`."""
    ok = point.differentiable[:, 0, 0]
    B, K = only(ok, point.B, point.K)
    return only(ok, plus(dots[0], times(dots[1], K, scale=-1), -la.mm(B, dK)))[0]


@dataclasses.dataclass(frozen=True)
class _Forward(Operation):
    kernel = "pull_back"
    discrete: bool
    moved: tuple[int, ...]
    """Which of A, B, Q, R and S have a tangent. Those follow the `Point` among the operands."""

    def formula(self, *stacks: Array) -> list[Array]:
        """K minimises the cost of the closed loop F, so its change does not move X.

        `ΦᵀX + XΦ + hΦᵀXΦ + Q − SK − KᵀSᵀ + KᵀRK = 0` is differentiated at fixed K, and gives a
        Stein equation. Then dK follows from `RK = BᵀXF + Sᵀ`.
        """
        point, dots = Point(*stacks[:_FIXED]), dict(zip(self.moved, stacks[_FIXED:], strict=True))
        ok, (dA, dB, dQ, dR, dS) = point.differentiable[:, 0, 0], map(dots.get, range(5))
        Phi, weight = harmless(ok, point.Phi), la.where(ok, la.symmetric(point.R), la.eye(point.R))
        (A, B, X, K), dR = only(ok, point.A, point.B, point.X, point.K), symmetric(dR)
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

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        return along(self.formula, stacks, dots)[1]

    def cotangents(self, stacks: Sequence[Tangent], bars: Sequence[Array]) -> Sequence[Array]:
        point = [x for x in stacks[:_FIXED] if x is not None]
        wanted = tuple(i for i, x in zip(self.moved, stacks[_FIXED:], strict=True) if x is None)
        return _Backward(self.backend, self.discrete, wanted)(*point, *bars)


@dataclasses.dataclass(frozen=True)
class _Backward(Operation):
    """From a `Point` and the cotangents of X and K."""

    kernel = "pull_back"
    discrete: bool
    wanted: tuple[int, ...]

    def formula(self, *stacks: Array) -> Sequence[Array]:
        bars = [tiles.spread(x, tiles.count(*stacks)) for x in stacks[_FIXED:]]
        shapes = self.outputs(*(x.shape[1:] for x in stacks))
        dots = [jnp.zeros_like(bars[0], shape=(len(bars[0]), *shape)) for shape, _ in shapes]
        forward = _Forward(self.backend, self.discrete, self.wanted).formula
        return jax.linear_transpose(lambda *dots: forward(*stacks[:_FIXED], *dots), *dots)(bars)

    def outputs(self, *shapes: tuple[int, ...]) -> Sequence[Output]:
        B, R, X = shapes[:3]
        return [((X, B, X, R, B)[index], None) for index in self.wanted]

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        *solution, A, Xbar, Kbar = stacks
        return kernel(self.discrete, self.wanted, *solution, Xbar, Kbar, A)

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        return along(self.formula, stacks, dots)[1]
