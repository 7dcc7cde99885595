"""Lyapunov equations, in discrete and continuous time."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
from jax import Array

from safegap._control import contract
from safegap._control.arguments import Numbers, admitted, checked
from safegap._control.kernels.backend import backend
from safegap._control.results import LyapunovResult
from safegap._control.transforms import linear
from safegap._control.transforms.primitive import FLAGS, Kernel, Operation, Output, Tangent
from safegap._control.transforms.tangents import only, plus, times, transposed
from safegap._linalg import DENSE as la


def dlyap(A: Numbers, Q: Numbers) -> LyapunovResult:
    """Solve `A X Aᵀ − X + Q = 0`, as `scipy.linalg.solve_discrete_lyapunov` does.

    A and Q are `[..., n, n]`, and Q need not be symmetric. A scalar q means `q I`. An unstable A is
    solved on the CPU only.

    Returns:
        A `LyapunovResult`, with X `[..., n, n]`.

    References:
        Smith, "Matrix equation XA + BX = C", SIAM Journal on Applied Mathematics 16 (1968).
        Bartels and Stewart, "Solution of the matrix equation AX + XB = C", Communications of the
            ACM 15 (1972).

    >>> import safegap as sg
    >>> sg.dlyap(0.5, 3).X.tolist()
    [[4.0]]
    """
    return _solve(backend(), True, *admitted("A Q", A, Q))


def lyap(A: Numbers, Q: Numbers) -> LyapunovResult:
    """Solve `A X + X Aᵀ = Q`, as `scipy.linalg.solve_continuous_lyapunov` does.

    MATLAB and python-control have the opposite sign of Q. See `dlyap` for the arguments.

    Returns:
        A `LyapunovResult`, with X `[..., n, n]`.

    References:
        Smith, "Matrix equation XA + BX = C", SIAM Journal on Applied Mathematics 16 (1968).
        Bartels and Stewart, "Solution of the matrix equation AX + XB = C", Communications of the
            ACM 15 (1972).

    >>> import safegap as sg
    >>> print(f"{sg.lyap(-1, -4).X[0, 0]:.4f}")
    2.0000
    """
    return _solve(backend(), False, *admitted("A Q", A, Q))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _solve(backend: str, discrete: bool, A: Array, Q: Array) -> LyapunovResult:
    A, Q = checked(A=(A, "nn"), Q=(Q, "nn"))
    X, status, ok, smooth = _Lyapunov(backend, discrete)(A.mT, Q if discrete else -Q)
    return LyapunovResult(X=X, status=status, ok=ok, differentiable=smooth)


@dataclasses.dataclass(frozen=True)
class _Lyapunov(Operation):
    """`X = FᵀXF + C`, or `FᵀX + XF + C = 0`."""

    kernel = "lyapunov"
    discrete: bool

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [(shapes[1], None), *FLAGS]

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        return kernel(self.discrete, *stacks)

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        """The tangent solves the same equation, with the moved terms as its C."""
        found, (dF, dC) = contract.Lyapunov(*results), dots
        ok = found.differentiable
        F, (X,) = la.where(ok, stacks[0], -la.eye(found.X) / 2), only(ok, found.X)
        right, left = (la.mm(X, F), la.mm(F.mT, X)) if self.discrete and dF is not None else (X, X)
        (change,) = only(ok, plus(dC, times(transposed(dF), right), times(left, dF)))
        return only(ok, linear.implicit(self._apply, self, F, change))

    def _apply(self, F: Array, X: Array) -> Array:
        return X - la.mm(F.mT, X, F) if self.discrete else -la.mm(F.mT, X) - la.mm(X, F)
