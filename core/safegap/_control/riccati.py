"""Algebraic Riccati equations, in discrete and continuous time."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from safegap._control import careful, doubling, routes
from safegap._control.arguments import Numbers, checked
from safegap._control.certificate import Evidence, residuals
from safegap._control.linear import KernelLayout
from safegap._control.portable import Kernels, standard_form
from safegap._control.primitive import Output, Tangent
from safegap._control.results import RiccatiResult
from safegap._control.riccati_tangents import riccati_tangents
from safegap._control.status import Status


def dare(A: Numbers, B: Numbers, Q: Numbers, R: Numbers, S: Numbers | None = None) -> RiccatiResult:
    """Solve the discrete-time algebraic Riccati equation, for any number of tasks.

    `AᵀXA − X − (AᵀXB + S)(R + BᵀXB)⁻¹(BᵀXA + Sᵀ) + Q = 0`, with `A − BK` stable and
    `K = (R + BᵀXB)⁻¹(BᵀXA + Sᵀ)`. The method is structure-preserving doubling, with defect
    correction for the tasks that need it.

    Args:
        A: `[..., n, n]`. The leading axes of all arguments broadcast.
        B: `[..., n, m]`.
        Q: `[..., n, n]`, symmetric. It may be indefinite.
        R: `[..., m, m]`, symmetric. It may be singular or indefinite. A scalar r means `r I`.
        S: `[..., n, m]`, the cross term of the cost `xᵀQx + 2xᵀSu + uᵀRu`.

    >>> import safegap as sg
    >>> sg.dare([[0, 1], [0, 0]], [[0], [1]], [[1, 0], [0, 1]], 1).X.tolist()
    [[1.0, 0.0], [0.0, 2.0]]
    """
    problem = checked(A=(A, "nn"), B=(B, "nm"), Q=(Q, "nn"), R=(R, "mm"), S=(S, "nm"))
    return routes.solve(_solve, Riccati, True, *problem)


def care(A: Numbers, B: Numbers, Q: Numbers, R: Numbers, S: Numbers | None = None) -> RiccatiResult:
    """Solve the continuous-time algebraic Riccati equation, for any number of tasks.

    `AᵀX + XA − (XB + S)R⁻¹(BᵀX + Sᵀ) + Q = 0`, with `A − BK` stable and `K = R⁻¹(BᵀX + Sᵀ)`.
    The arguments are those of `dare`, but R must be invertible.

    >>> import safegap as sg
    >>> print(f"{sg.care(1, 1, 1, 1).X[0, 0]:.12f}")  # 1 + √2
    2.414213562373
    """
    problem = checked(A=(A, "nn"), B=(B, "nm"), Q=(Q, "nn"), R=(R, "mm"), S=(S, "nm"))
    return routes.solve(_solve, Riccati, False, *problem)


@dataclasses.dataclass(frozen=True)
class Riccati(routes.Routed):
    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        n, m = shapes[1]
        return [((n, n), None), ((m, n), None), ((), None), ((), jnp.int32)]

    def evaluate(self, kernels: Kernels, *stacks: Array) -> careful.Solution:
        X, K, evidence = kernels.dare(*stacks) if self.discrete else _care(kernels, *stacks)
        fast = careful.Solution(X, K, evidence.residual, jnp.zeros(len(X), jnp.int32))
        return self.finish(kernels, careful.solve, stacks, ~evidence.easy, fast)

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        (A, B, _, R, *_), (X, K, _, status) = stacks, results
        ok = status == Status.OK
        return riccati_tangents(self.backend, self.discrete, ok, (A, B, R, X, K), dots)


@functools.partial(jax.jit, static_argnums=0)
def _solve(operation: Riccati, *problem: Array | None) -> RiccatiResult:
    X, K, residual, status = operation(*(x for x in problem if x is not None))
    ok = status == Status.OK
    return RiccatiResult(X=X, K=K, residual=residual, status=status, ok=ok, differentiable=ok)


def _care(
    kernels: Kernels, A: Array, B: Array, Q: Array, R: Array, S: Array | None = None
) -> tuple[Array, Array, Evidence]:
    la = KernelLayout(kernels)
    asymmetry = la.asymmetry(Q) + la.asymmetry(R)
    Q, R = la.symmetric(Q), la.symmetric(R)
    equation = standard_form(la, A, B, Q, R, S)
    shift = doubling.cayley_shift(la, *equation)
    X, _ = kernels.riccati(*doubling.cayley(la, *equation, shift))
    pull = la.mm(la.t(B), X) if S is None else la.mm(la.t(B), X) + la.t(S)
    K = la.solve(R, pull)
    drift, spent = la.mm(X, A), la.mm(la.t(pull), K)
    error = drift + la.t(drift) - spent + Q
    size = 2 * la.size(drift) + la.size(spent) + la.size(Q)
    F, E = doubling.cayley_loop(la, A - la.mm(B, K))
    # EᵀCE is a residual's counterpart in discrete time, where it compares with X.
    scaled = residuals(la, la.mm(la.t(E), error, E), size, abs(X))[1]
    relative = residuals(la, error, size, abs(X))[0]
    return X, K, Evidence(relative, scaled, kernels.amplification(F), asymmetry)
