"""Linear solves for the derivative rules: fast, transposable and differentiable to any order."""

import dataclasses
from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array, lax

from safegap._control import doubling
from safegap._control.layout import DENSE, Layout
from safegap._control.portable import Kernels
from safegap._control.primitive import Operation, Output

mm = DENSE.mm


@dataclasses.dataclass(frozen=True)
class _Solve(Operation):
    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [(shapes[1], None)]

    def evaluate(self, kernels: Kernels, *stacks: Array) -> Sequence[Array]:
        return [kernels.solve(*stacks)]


@dataclasses.dataclass(frozen=True)
class _Stable(Operation):
    discrete: bool

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [(shapes[1], None)]

    def evaluate(self, kernels: Kernels, *stacks: Array) -> Sequence[Array]:
        return stable_lyapunov(kernels, self.discrete, *stacks)[:1]


class KernelLayout(Layout):
    """Tasks first, with the solves left to the kernels: for the steps between two of them."""

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels

    def solve(self, matrix: Array, right: Array) -> Array:
        return self.kernels.solve(matrix, right)


def stable_lyapunov(kernels: Kernels, discrete: bool, F: Array, C: Array) -> tuple[Array, Array]:
    """Solve `X = FᵀXF + C` or `FᵀX + XF + C = 0`, and return `doubling.amplification` too."""
    if not discrete:
        F, E = doubling.cayley_loop(KernelLayout(kernels), F)
        C = mm(E.mT, C, E)
    return kernels.stein(F, C)


def solve(backend: str, matrix: Array, right: Array) -> Array:
    """Return `matrix⁻¹ right`."""
    return _implicit(mm, lambda a, b: _Solve(backend)(a, b)[0], matrix, right)


def lyapunov(
    backend: str, discrete: bool, F: Array, C: Array, solver: Operation | None = None
) -> Array:
    """Solve `X = FᵀXF + C` or `FᵀX + XF + C = 0`. F must be stable unless `solver` allows more."""

    def apply(F: Array, X: Array) -> Array:
        return X - mm(F.mT, X, F) if discrete else -mm(F.mT, X) - mm(X, F)

    return _implicit(apply, lambda F, C: (solver or _Stable(backend, discrete))(F, C)[0], F, C)


def _implicit(
    apply: Callable[[Array, Array], Array],
    invert: Callable[[Array, Array], Array],
    matrix: Array,
    right: Array,
) -> Array:
    """Invert a linear map whose transpose is the same map of the transposed matrix."""
    # Adding zeros gives `right` the tasks, and the mesh axes, that the solution will have.
    right = right + jnp.zeros_like(matrix[..., :1, :1])
    return lax.custom_linear_solve(
        lambda x: apply(matrix, x),
        right,
        solve=lambda _, b: invert(matrix, b),
        transpose_solve=lambda _, b: invert(matrix.mT, b),
    )
