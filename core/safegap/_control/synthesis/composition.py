"""A composition of solvers, which works in float64 whatever is stored, wherever a device has it.

Each step would round to float32 what the next one magnifies: a Gramian whose trace cancels, or the
solutions of two games next to their limit.
"""

import abc
import dataclasses
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from safegap._control.synthesis import batch
from safegap._control.transforms import widened
from safegap._control.transforms.primitive import Kernel, Operation, Output, Tangent
from safegap._linalg import DENSE as la
from safegap._linalg import tiles


@dataclasses.dataclass(frozen=True)
class Composition(abc.ABC):
    backend: str
    stored: str
    """The name of the user's float type, whose promises apply."""

    @abc.abstractmethod
    def shapes(self, *shapes: tuple[int, int]) -> Sequence[tuple[int, int]]:
        """Those of one task's results, from those of its operands."""

    @abc.abstractmethod
    def compute(self, *stacks: Array) -> tuple[Sequence[Array], batch.Verdict]:
        """Each stack has all the tasks."""

    def solve(self, *matrices: Array) -> tuple[Sequence[Array], batch.Verdict]:
        """Broadcast the leading axes, of which all matrices have equally many."""
        direct = matrices[0].dtype == jnp.float64
        *values, status, smooth = (self if direct else _InFloat64(self.backend, self))(*matrices)
        return values, batch.Verdict(status[..., 0, 0].astype(jnp.int32), smooth[..., 0, 0] > 0)

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [(shape, None) for shape in (*self.shapes(*shapes), (1, 1), (1, 1))]

    def __call__(self, *matrices: Array) -> list[Array]:
        """As `widened.Smooth`, whose results are all matrices of floats."""
        values, verdict = batch.task_by_task(self.compute, batch.tasks_of(*matrices), *matrices)
        return [*values, *(la.each(x).astype(matrices[0].dtype) for x in verdict)]


@dataclasses.dataclass(frozen=True)
class _InFloat64(Operation):
    kernel = "in_float64"
    function: Composition

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return self.function.outputs(*shapes)

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        return kernel(self.function, *(tiles.spread(x, tiles.count(*stacks)) for x in stacks))

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        return widened.tangents(self.function, stacks, dots)[:-2]
