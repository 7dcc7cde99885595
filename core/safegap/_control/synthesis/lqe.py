"""The stationary Kalman filter, as the dual of LQR."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from safegap._control.arguments import Numbers, admitted, checked, kind_of_time
from safegap._control.kernels.backend import backend
from safegap._control.precision import precision
from safegap._control.results import FilterResult
from safegap._control.solvers.riccati import care, dare
from safegap._control.status import Status
from safegap._control.synthesis import batch
from safegap._linalg import DENSE as la


def lqe(
    A: Numbers, G: Numbers, C: Numbers, QN: Numbers, RN: Numbers, *, discrete: bool = True
) -> FilterResult:
    """Design the Kalman filter of `x⁺ = A x + B u + G w` and `y = C x + v`, or of `ẋ = …`.

    The estimate follows `x̂⁺ = A x̂ + B u + L (y − C x̂)`. In discrete time that is the predictor, as
    in python-control's `dlqe`.

    Args:
        A: `[..., n, n]`. The leading axes of all arguments broadcast.
        G: `[..., n, p]`.
        C: `[..., r, n]`.
        QN: `[..., p, p]`, the covariance of w. A scalar q means `q I`.
        RN: `[..., r, r]` or a scalar, the covariance of v.
        discrete: False for continuous time.

    Returns:
        A `FilterResult`, with L `[..., n, r]` and P `[..., n, n]`.

    References:
        Anderson and Moore, "Optimal Filtering" (1979), chapter 4.

    >>> import safegap as sg
    >>> print(f"{sg.lqe(0, 1, 1, QN=9, RN=4, discrete=False).L[0, 0]:.4f}")
    1.5000
    """
    return _solve(backend(), kind_of_time(discrete), *admitted("A G C QN RN", A, G, C, QN, RN))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _solve(backend: str, discrete: bool, *given: Array) -> FilterResult:
    """The back end is an argument so that each has its own trace."""
    A, G, C, QN, RN = given
    matrices = checked(A=(A, "nn"), G=(G, "np"), C=(C, "rn"), QN=(QN, "pp"), RN=(RN, "rr"))
    dual = functools.partial(_dual, discrete)
    (L, P), verdict = batch.task_by_task(dual, batch.tasks_of(*matrices), *matrices)
    return FilterResult(L=L, P=P, **verdict.fields())


def _dual(
    discrete: bool, A: Array, G: Array, C: Array, QN: Array, RN: Array
) -> tuple[Any, batch.Verdict]:
    found = (dare if discrete else care)(A.mT, C.mT, la.symmetric(la.mm(G, QN, G.mT)), RN)
    status = jnp.where(found.status == Status.UNSTABILIZABLE, Status.UNDETECTABLE, found.status)
    skewed = la.asymmetry(QN) > precision(A).asymmetry
    status = batch.first_cause((skewed, Status.NOT_SYMMETRIC), (~found.ok, status))
    verdict = batch.Verdict(status, found.differentiable & ~skewed)
    return batch.kept(~skewed, (found.K.mT, found.X)), verdict
