"""Derivatives of float32 results, worked out in float64 whatever `jax_enable_x64` says.

A rule starts from the solution, and float32 keeps too few of its digits for a plant that is sampled
fast, or next to the least γ. So a derivative is one operation, which solves again as it is lowered.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array

from safegap._control.transforms.primitive import Kernel, Operation, Output, Tangent
from safegap._linalg import DENSE as la
from safegap._linalg import tiles


class Smooth(Protocol):
    """A hashable function from stacks to stacks of matrices, in any one float type."""

    def __call__(self, *stacks: Array) -> Sequence[Array]: ...

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]: ...


@dataclasses.dataclass(frozen=True)
class Solver(Operation):
    trusting: bool = dataclasses.field(default=False, kw_only=True)
    """Differentiate every task that is solved. The caller knows which have a derivative."""

    def widens(self, like: Array) -> bool:
        """A TPU has no float64, and the portable back end judges derivatives as it stores them."""
        native = self.backend == "native" and like.dtype == jnp.float32
        return native and jax.default_backend() != "tpu"

    def again(self, like: Array) -> Self:
        """Operands are still in float32 when lowered for a device that has nothing wider."""
        backend = "portable" if like.dtype == jnp.float32 else "native"
        return dataclasses.replace(self, backend=backend, trusting=True)


def tangents(function: Smooth, stacks: Sequence[Array], dots: Sequence[Tangent]) -> list[Array]:
    moved = tuple(index for index, dot in enumerate(dots) if dot is not None)
    forward = _Linear("native", _Derivative(function, len(stacks), moved, transposed=False))
    return forward(*stacks, *(dot for dot in dots if dot is not None))


def watched(
    function: Callable[..., tuple[Sequence[Array], Array]],
    stacks: Sequence[Array],
    masks: Sequence[Array],
) -> list[Array]:
    """Each result of `function`, with a derivative only under its mask. The first is the widest.

    `function` also says where it succeeded. Should a task that float32 solved fail in float64, its
    derivative is NaN, and not a zero that looks right.
    """
    stacks = [jnp.where(masks[0], x, jax.lax.stop_gradient(x)) for x in stacks]
    results, solved = function(*stacks)
    alarm = jnp.where(solved[:, None, None], 0, jnp.nan).astype(stacks[0].dtype)
    alarm *= sum(x.sum((1, 2), keepdims=True) for x in stacks)
    return [jnp.where(mask, x + alarm, 0) for x, mask in zip(results, masks, strict=True)]


@dataclasses.dataclass(frozen=True)
class Again:
    """The first two results of a solver whose last are `FLAGS`. A mask follows its operands."""

    solver: Solver

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [(shape or (1, 1), None) for shape, _ in self.solver.outputs(*shapes)[:2]]

    def __call__(self, *stacks: Array) -> list[Array]:
        return watched(self._solve, stacks[:-1], [stacks[-1]] * 2)

    def _solve(self, *stacks: Array) -> tuple[list[Array], Array]:
        *results, ok, _ = self.solver.again(stacks[0])(*stacks)
        return [la.each(x) if x.ndim == 1 else x for x in results[:2]], ok


@dataclasses.dataclass(frozen=True)
class _Derivative:
    """Of `function`, at the first `count` operands. The rest are the tangents of those `moved`, or
    if `transposed` the cotangents of its results."""

    function: Smooth
    count: int
    moved: tuple[int, ...]
    transposed: bool

    def __call__(self, *stacks: Array) -> Sequence[Array]:
        stacks = tuple(tiles.spread(x, tiles.count(*stacks)) for x in stacks)
        point, linear = stacks[: self.count], stacks[self.count :]

        def of_moved(*values: Array) -> list[Array]:
            given = dict(zip(self.moved, values, strict=True))
            return list(self.function(*(given.get(index, x) for index, x in enumerate(point))))

        moved = tuple(point[index] for index in self.moved)
        if self.transposed:
            return jax.vjp(of_moved, *moved)[1](list(linear))
        return jax.jvp(of_moved, moved, linear)[1]

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        if self.transposed:
            return [(shapes[index], None) for index in self.moved]
        return self.function.outputs(*shapes[: self.count])


@dataclasses.dataclass(frozen=True)
class _Linear(Operation):
    kernel = "in_float64"
    derivative: _Derivative

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return self.derivative.outputs(*shapes)

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        return kernel(self.derivative, *stacks)

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        return tangents(self.derivative, stacks, dots)

    def cotangents(self, stacks: Sequence[Tangent], bars: Sequence[Array]) -> Sequence[Array]:
        count, transposed = self.derivative.count, self.derivative.transposed
        other = _Linear(
            self.backend, dataclasses.replace(self.derivative, transposed=not transposed)
        )
        found = other(*(x for x in stacks[:count] if x is not None), *bars)
        return [bar for bar, x in zip(found, stacks[count:], strict=True) if x is None]
