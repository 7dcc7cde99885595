"""The tangent map of a Riccati solution, as an operation whose transpose the kernel can fuse.

`tangents.Linearised` defines the map. As separate XLA operations its transpose costs several
solves, so the gradient of a DARE runs in the native kernel. All other derivatives use the formula.
"""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array

from safegap._control import native, tiles
from safegap._control.layout import DENSE as la
from safegap._control.portable import Kernels
from safegap._control.primitive import Operation, Output, Tangent
from safegap._control.tangents import harmless, linearise, only


def riccati_tangents(
    backend: str, discrete: bool, ok: Array, point: Sequence[Array], dots: Sequence[Tangent]
) -> Sequence[Array]:
    """Return dX and dK from dA, dB, dQ, dR and dS, and zero where not `ok`.

    `point` holds A, B, R and X, then K unless it follows from those.
    """
    moved = tuple(index for index, dot in enumerate(dots) if dot is not None)
    operation = _Forward(backend, discrete, moved)
    stacks = [*point[:4], la.each(ok).astype(point[0].dtype), *point[4:]]
    stacks += [dot for dot in dots if dot is not None]
    return operation(*stacks) if discrete and backend == "native" else operation.formula(*stacks)


@dataclasses.dataclass(frozen=True)
class _Forward(Operation):
    discrete: bool
    moved: tuple[int, ...]
    """Which of A, B, Q, R and S have a tangent. Those come last among the operands."""

    def formula(
        self, A: Array, B: Array, R: Array, X: Array, flag: Array, *rest: Array
    ) -> list[Array]:
        ok, split = flag[:, 0, 0] > 0, len(rest) - len(self.moved)
        A, R = harmless(ok, self.discrete, A), la.where(ok, R, la.eye(R))
        B, X, *K = only(ok, B, X, *rest[:split])
        dots = dict(zip(self.moved, rest[split:], strict=True))
        equation = linearise(self.backend, self.discrete, A, B, R, X, *K)
        return only(ok, *equation.tangents([dots.get(index) for index in range(5)]))

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [(shapes[0], None), (shapes[1][::-1], None)]

    def evaluate(self, kernels: Kernels, *stacks: Array) -> Sequence[Array]:
        return self.formula(*stacks)

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        return _along(self.formula, stacks, dots)

    def cotangents(self, stacks: Sequence[Tangent], bars: Sequence[Array]) -> Sequence[Array]:
        split = len(stacks) - len(self.moved)
        point = [x for x in stacks[:split] if x is not None]
        wanted = tuple(i for i, x in zip(self.moved, stacks[split:], strict=True) if x is None)
        return _Backward(self.backend, wanted)(*point[:5], *bars, *point[5:])


@dataclasses.dataclass(frozen=True)
class _Backward(Operation):
    """From A, B, R, X, the flag, the cotangents of X and K, and perhaps K."""

    wanted: tuple[int, ...]

    def formula(self, *stacks: Array) -> Sequence[Array]:
        point, bars = (
            [*stacks[:5], *stacks[7:]],
            [tiles.spread(x, tiles.count(*stacks)) for x in stacks[5:7]],
        )
        shapes = self.outputs(*(x.shape[1:] for x in stacks))
        dots = [jnp.zeros_like(bars[0], shape=(len(bars[0]), *shape)) for shape, _ in shapes]
        forward = _Forward(self.backend, True, self.wanted).formula
        return jax.linear_transpose(lambda *dots: forward(*point, *dots), *dots)(bars)

    def outputs(self, *shapes: tuple[int, ...]) -> Sequence[Output]:
        A, B, R = shapes[:3]
        return [((A, B, A, R, B)[index], None) for index in self.wanted]

    def evaluate(self, kernels: Kernels, *stacks: Array) -> Sequence[Array]:
        if not isinstance(kernels, native.Kernels):
            return self.formula(*stacks)
        shapes = [shape for shape, _ in self.outputs(*(x.shape[1:] for x in stacks))]
        return kernels.pull_back(stacks, self.wanted, shapes)

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        return _along(self.formula, stacks, dots)


def _along(
    function: Callable[..., Sequence[Array]], stacks: Sequence[Array], dots: Sequence[Tangent]
) -> Sequence[Array]:
    """Differentiate in the operands that have a tangent."""
    moved = {index: dot for index, dot in enumerate(dots) if dot is not None}

    def of_moved(values: dict[int, Array]) -> Sequence[Array]:
        return function(*(values.get(index, x) for index, x in enumerate(stacks)))

    return jax.jvp(of_moved, ({index: stacks[index] for index in moved},), (moved,))[1]
