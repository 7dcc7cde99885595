"""Linear solves for the derivative rules: fast, transposable and differentiable to any order."""

import dataclasses
from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.transforms.primitive import Kernel, Operation, Output
from safegap._linalg import DENSE as la


@dataclasses.dataclass(frozen=True)
class _Solve(Operation):
    kernel = "solve"

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [(shapes[1], None)]

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        return [kernel(*stacks)]


@dataclasses.dataclass(frozen=True)
class _Stein(Operation):
    kernel = "stein"
    discrete: bool

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [(shapes[1], None)]

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        return [kernel(self.discrete, *stacks)]


def solve(backend: str, matrix: Array, right: Array) -> Array:
    """Return `matrix⁻¹ right`."""
    return implicit(la.mm, _Solve(backend), matrix, right)


def stein(backend: str, discrete: bool, Phi: Array, C: Array) -> Array:
    """Solve `ΦᵀX + XΦ + hΦᵀXΦ + C = 0` for a stable loop. h is 1 in discrete time, else 0."""

    def apply(Phi: Array, X: Array) -> Array:
        ahead = la.mm(X, Phi)
        return -ahead - la.mm(Phi.mT, X + ahead if discrete else X)

    return implicit(apply, _Stein(backend, discrete), Phi, C)


def implicit(
    apply: Callable[[Array, Array], Array],
    invert: Operation,
    matrix: Array,
    right: Array,
) -> Array:
    """Invert a linear map whose transpose is the same map of the transposed matrix."""
    # Adding zeros gives `right` the tasks, and the mesh axes, that the solution will have.
    right = right + jnp.zeros_like(matrix[..., :1, :1])
    return lax.custom_linear_solve(
        lambda x: apply(matrix, x),
        right,
        solve=lambda _, b: invert(matrix, b)[0],
        transpose_solve=lambda _, b: invert(matrix.mT, b)[0],
    )
