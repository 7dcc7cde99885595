"""Algebraic Riccati equations, in discrete and continuous time."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
from jax import Array

from safegap._control import contract
from safegap._control.arguments import Numbers, admitted, checked
from safegap._control.kernels.backend import backend
from safegap._control.results import RiccatiResult
from safegap._control.transforms import widened
from safegap._control.transforms.primitive import FLAGS, Kernel, Output, Tangent
from safegap._control.transforms.riccati_tangents import Point, loop_tangent, riccati_tangents
from safegap._linalg import DENSE as la


def dare(A: Numbers, B: Numbers, Q: Numbers, R: Numbers, S: Numbers | None = None) -> RiccatiResult:
    """Solve the discrete-time algebraic Riccati equation, for any number of tasks.

    `AᵀXA − X − (AᵀXB + S)(R + BᵀXB)⁻¹(BᵀXA + Sᵀ) + Q = 0`, with `A − BK` stable and
    `K = (R + BᵀXB)⁻¹(BᵀXA + Sᵀ)`. The method is structure-preserving doubling, with defect
    correction for the tasks that need it.

    Args:
        A: `[..., n, n]`. The leading axes of all arguments broadcast.
        B: `[..., n, m]`.
        Q: `[..., n, n]`, symmetric. It may be indefinite. A scalar q means `q I`.
        R: `[..., m, m]`, symmetric. It may be singular or indefinite. A scalar r means `r I`.
        S: `[..., n, m]`, the cross term of the cost `xᵀQx + 2xᵀSu + uᵀRu`.

    Returns:
        A `RiccatiResult`, with X `[..., n, n]` and K `[..., m, n]`.

    References:
        Chu, Fan, Lin and Wang, "Structure-preserving algorithms for periodic discrete-time
            algebraic Riccati equations", International Journal of Control 77 (2004).
        Meini, "Efficient computation of the extreme solutions of `X + A*X⁻¹A = Q` and
            `X − A*X⁻¹A = Q`", Mathematics of Computation 71 (2002).

    >>> import safegap as sg
    >>> sg.dare([[0, 1], [0, 0]], [[0], [1]], [[1, 0], [0, 1]], 1).X.tolist()
    [[1.0, 0.0], [0.0, 2.0]]
    """
    return _solve(backend(), True, *admitted("A B Q R S", A, B, Q, R, S))


def care(A: Numbers, B: Numbers, Q: Numbers, R: Numbers, S: Numbers | None = None) -> RiccatiResult:
    """Solve the continuous-time algebraic Riccati equation, for any number of tasks.

    `AᵀX + XA − (XB + S)R⁻¹(BᵀX + Sᵀ) + Q = 0`, with `A − BK` stable and `K = R⁻¹(BᵀX + Sᵀ)`.
    The arguments are those of `dare`, but R must be invertible.

    Returns:
        A `RiccatiResult`, with X `[..., n, n]` and K `[..., m, n]`.

    References:
        Chu, Fan, Lin and Wang, "Structure-preserving algorithms for periodic discrete-time
            algebraic Riccati equations", International Journal of Control 77 (2004).

    >>> import safegap as sg
    >>> print(f"{sg.care(1, 1, 1, 1).X[0, 0]:.4f}")  # 1 + √2
    2.4142
    """
    return _solve(backend(), False, *admitted("A B Q R S", A, B, Q, R, S))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _solve(
    backend: str, discrete: bool, A: Array, B: Array, Q: Array, R: Array, S: Array | None
) -> RiccatiResult:
    problem = checked(A=(A, "nn"), B=(B, "nm"), Q=(Q, "nn"), R=(R, "mm"), S=(S, "nm"))
    operation = _Riccati(backend, discrete)
    X, K, _, residual, status, ok, smooth = operation(*(x for x in problem if x is not None))
    return RiccatiResult(X=X, K=K, residual=residual, status=status, ok=ok, differentiable=smooth)


@dataclasses.dataclass(frozen=True)
class _Riccati(widened.Solver):
    kernel = "riccati"
    discrete: bool

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        n, m = shapes[1]
        return [((n, n), None), ((m, n), None), ((n, n), None), ((), None), *FLAGS]

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        return kernel(self.discrete, *stacks)

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        found = contract.Riccati(*results)
        smooth = la.each(found.ok if self.trusting else found.differentiable)
        if self.widens(stacks[0]):
            return widened.tangents(widened.Again(self), [*stacks, smooth], dots)
        point = Point(stacks[1], stacks[3], *found[:3], smooth, stacks[0])
        dX, dK = riccati_tangents(self.backend, self.discrete, point, dots)
        return dX, dK, loop_tangent(point, dots, dK)
