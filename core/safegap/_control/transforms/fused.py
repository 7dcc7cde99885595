"""A tangent map and its transpose as two operations, so that a back end can fuse either.

As separate XLA operations a rule costs several solves, and seconds to compile. Its formula still
serves where no kernel does, and for every derivative after the first.
"""

import abc
import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from safegap._control.transforms.primitive import Operation, Tangent
from safegap._control.transforms.tangents import along
from safegap._linalg import tiles


@dataclasses.dataclass(frozen=True)
class Forward(Operation):
    """From the `fixed` operands that describe a solution, then the tangents of those `moved`."""

    fixed: ClassVar[int]
    moved: tuple[int, ...]

    @abc.abstractmethod
    def rule(self, point: Sequence[Array], dots: dict[int, Array]) -> list[Array]:
        """The map, in differentiable JAX."""

    @abc.abstractmethod
    def transposed(self, wanted: tuple[int, ...]) -> "Backward": ...

    def split(self, stacks: Sequence[Array]) -> tuple[Sequence[Array], dict[int, Array]]:
        return stacks[: self.fixed], dict(zip(self.moved, stacks[self.fixed :], strict=True))

    def formula(self, *stacks: Array) -> list[Array]:
        return self.rule(*self.split(stacks))

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        return along(self.formula, stacks, dots)[1]

    def cotangents(self, stacks: Sequence[Tangent], bars: Sequence[Array]) -> Sequence[Array]:
        point, dots = [x for x in stacks[: self.fixed] if x is not None], stacks[self.fixed :]
        wanted = tuple(index for index, x in zip(self.moved, dots, strict=True) if x is None)
        return self.transposed(wanted)(*point, *bars)


@dataclasses.dataclass(frozen=True)
class Backward(Operation):
    """From the fixed operands and the results' cotangents, to those of what `forward` moves."""

    forward: Forward

    def formula(self, *stacks: Array) -> Sequence[Array]:
        fixed = self.forward.fixed
        bars = [tiles.spread(x, tiles.count(*stacks)) for x in stacks[fixed:]]
        shapes = self.outputs(*((x.shape[1], x.shape[2]) for x in stacks))
        dots = [jnp.zeros_like(bars[0], shape=(len(bars[0]), *shape)) for shape, _ in shapes]

        def forward(*dots: Array) -> list[Array]:
            return self.forward.formula(*stacks[:fixed], *dots)

        return jax.linear_transpose(forward, *dots)(bars)

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        return along(self.formula, stacks, dots)[1]
