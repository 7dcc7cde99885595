"""Derivatives of float32 results, worked out in float64 whatever `jax_enable_x64` says.

A rule starts from the solution, and float32 keeps too few of its digits for a plant that is sampled
fast, or next to the least γ. So a derivative is one operation, which solves again as it is lowered.

Only then can it use float64, as JAX narrows whatever is traced with the user's program. But JAX
cannot differentiate or transpose what it does not see. So `_JacobianProduct` states the work, and
`_Widened` is the operation that runs it and gives JAX those two rules.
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
    """The tangents of `function`'s results at `stacks`, worked out in float64."""
    moved = tuple(index for index, dot in enumerate(dots) if dot is not None)
    forward = _Widened("native", _JacobianProduct(function, len(stacks), moved, transposed=False))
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
class _JacobianProduct:
    """`(x, v) ↦ J(x) v` for the Jacobian J of `function`, or `J(x)ᵀ v`.

    It is `jax.jvp` or `jax.vjp` as a hashable value, which a primitive can hold. Being `Smooth`
    itself, it can be the `function` of another, which gives the higher derivatives.
    """

    function: Smooth
    count: int
    """The first so many operands are the point x. The rest are v."""
    moved: tuple[int, ...]
    """The matrices of x that J has columns for. The others are held fixed."""
    transposed: bool
    """v holds the cotangents of `function`'s results, and not the tangents of those `moved`."""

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
class _Widened(Operation):
    """A `_JacobianProduct` with float32 operands and results, and float64 in between."""

    kernel = "in_float64"
    product: _JacobianProduct

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return self.product.outputs(*shapes)

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        return kernel(self.product, *stacks)

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        return tangents(self.product, stacks, dots)

    def cotangents(self, stacks: Sequence[Tangent], bars: Sequence[Array]) -> Sequence[Array]:
        # The product is linear in v, and its transpose is the other product at the same x.
        count, transposed = self.product.count, self.product.transposed
        other = _Widened(self.backend, dataclasses.replace(self.product, transposed=not transposed))
        found = other(*(x for x in stacks[:count] if x is not None), *bars)
        return [bar for bar, x in zip(found, stacks[count:], strict=True) if x is None]
