"""The H₂ norm of a linear system."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._control.arguments import Numbers, checked
from safegap._control.kernels.backend import backend
from safegap._control.precision import precision
from safegap._control.results import H2NormResult
from safegap._control.solvers.lyapunov import dlyap, lyap
from safegap._control.status import Status
from safegap._control.synthesis import batch
from safegap._control.synthesis.composition import Composition
from safegap._control.system import Model, matrices_of
from safegap._linalg import DENSE as la
from safegap._linalg import positive


def h2_norm(
    A: Numbers | Model,
    B: Numbers | None = None,
    C: Numbers | None = None,
    D: Numbers | None = None,
    *,
    discrete: bool = True,
) -> H2NormResult:
    """Return the root mean square of the output under white noise of unit intensity.

    The arguments are those of `hinf_norm`. The norm is infinite if any mode of A is not stable
    (`Status.UNSTABLE`), or in continuous time if D is not zero (`Status.FEEDTHROUGH`).

    Returns:
        An `H2NormResult`, with a `value` for each task.

    References:
        Zhou, Doyle and Glover, "Robust and Optimal Control" (1996), section 4.4.

    >>> import safegap as sg
    >>> print(f"{sg.h2_norm(sg.System(-2, 1, 1)).value:.4f}")
    0.5000
    """
    *matrices, discrete = matrices_of(A, B, C, D, discrete)
    return _solve(backend(), discrete, *matrices)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _solve(backend: str, discrete: bool, A: Array, B: Array, C: Array, D: Any) -> H2NormResult:
    A, B, C, D = checked(A=(A, "nn"), B=(B, "np"), C=(C, "qn"), D=(D, "qp"))
    D = jnp.zeros((1,) * (A.ndim - 2) + (C.shape[-2], B.shape[-1]), A.dtype) if D is None else D
    (value,), verdict = _Norm(backend, A.dtype.name, discrete).solve(A, B, C, D)
    return H2NormResult(value=value[..., 0, 0], **verdict.fields())


@dataclasses.dataclass(frozen=True)
class _Norm(Composition):
    discrete: bool

    def shapes(self, *shapes: tuple[int, int]) -> Sequence[tuple[int, int]]:
        return [(1, 1)]

    def compute(self, *stacks: Array) -> tuple[Sequence[Array], batch.Verdict]:
        value, verdict = norm(self.discrete, *stacks)
        return [la.each(value)], verdict


def norm(discrete: bool, A: Array, B: Array, C: Array, D: Array) -> tuple[Array, batch.Verdict]:
    """`√(tr CPCᵀ + ‖D‖²)`. A is stable if and only if the Gramian of the identity is definite."""
    drives = jnp.stack(jnp.broadcast_arrays(la.mm(B, B.mT), la.eye(A)))
    found = dlyap(A, drives) if discrete else lyap(A, -drives)
    gramian, test = found.X[0], lax.stop_gradient(found.X[1])
    doubt = precision(A).root_eps * abs(la.diagonal(test)) * la.eye(test)
    unsolvable = (found.status[1] == Status.SINGULAR) | (found.status[1] == Status.NEEDS_CPU)
    stable, nearly = positive(jnp.stack([test, test + doubt]))
    square = la.inner(C, la.mm(C, gramian)) + la.squared_norm(D)
    status = batch.first_cause(
        (~batch.finite(A, B, C, D), Status.NOT_FINITE),
        (unsolvable | found.ok[1] & ~nearly, Status.UNSTABLE),
        ((la.size(D) > 0) & (not discrete), Status.FEEDTHROUGH),
        (~(stable & jnp.isfinite(square)), Status.INACCURATE),
    )
    infinite, ok = (status == Status.UNSTABLE) | (status == Status.FEEDTHROUGH), status == Status.OK
    value = jnp.where(ok, jnp.sqrt(jnp.maximum(square, 0)), jnp.where(infinite, jnp.inf, jnp.nan))
    return value, batch.Verdict(status, ok & (square > 0))
