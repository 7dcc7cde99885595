"""The linear-quadratic regulator, over an infinite or a finite horizon."""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._arguments import broadcast_shape
from safegap._control.arguments import Numbers, admitted, checked
from safegap._control.kernels.backend import backend
from safegap._control.precision import precision
from safegap._control.results import RiccatiResult
from safegap._control.solvers.riccati import care, dare
from safegap._control.status import Status
from safegap._control.synthesis import batch
from safegap._control.system import Model, System
from safegap._control.transforms import linear
from safegap._linalg import DENSE as la
from safegap._linalg import positive


def lqr(
    system: Model,
    Q: Numbers,
    R: Numbers,
    S: Numbers | None = None,
    *,
    horizon: int | None = None,
    final: Numbers | None = None,
    varying: bool | None = None,
) -> RiccatiResult:
    """Find the `u = −K x` that minimises the sum, or the integral, of `xᵀQx + 2xᵀSu + uᵀRu`.

    Args:
        system: A `System` or a `StateSpace`, which says whether time is discrete.
        Q: `[..., n, n]`. A scalar q means `q I`. The leading axes of all arguments broadcast.
        R: `[..., m, m]`, or a scalar.
        S: `[..., n, m]`.
        horizon: The number of steps N, for a discrete system. By default there is no end.
        final: `[..., n, n]` or a scalar: the cost of the state after step N, zero by default.
        varying: Whether the last leading axis of the system, Q, R and S counts steps, not tasks.
            By default it does if its length is N, so pass False for N tasks.

    Returns:
        A `RiccatiResult`. With a horizon, K is `[..., N, m, n]`, and X is `[..., N + 1, n, n]`: the
        cost to go from each step.

    References:
        Anderson and Moore, "Optimal Control: Linear Quadratic Methods" (1990), chapters 2 and 3.

    >>> import safegap as sg
    >>> result = sg.lqr(sg.System(1, 1, dt=1), Q=1, R=1, horizon=2, final=1)
    >>> print(*(f"{gain:.1f}" for gain in result.K[:, 0, 0]))
    0.6 0.5
    """
    system = System.of(system)
    if horizon is None:
        if final is not None or varying:
            raise ValueError("final and varying need a horizon")
        return (dare if system.discrete else care)(system.A, system.B, Q, R, S)
    if not system.discrete:
        raise ValueError("a horizon counts steps, so sample the system first: c2d(system, dt)")
    if isinstance(horizon, bool) or not hasattr(horizon, "__index__") or horizon < 1:
        raise ValueError(f"horizon must be a whole number of steps, at least 1, not {horizon!r}")
    given = admitted("A B Q R S final", system.A, system.B, Q, R, S, final)
    return _over_horizon(backend(), operator.index(horizon), varying, *given)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _over_horizon(backend: str, steps: int, varying: bool | None, *given: Any) -> RiccatiResult:
    A, B, Q, R, S, final = given
    *stage, S = checked(A=(A, "nn"), B=(B, "nm"), Q=(Q, "nn"), R=(R, "mm"), S=(S, "nm"))
    A, B = stage[:2]
    stage.append(jnp.zeros((1,) * (B.ndim - 2) + B.shape[-2:], B.dtype) if S is None else S)
    one_A = jnp.zeros(A.shape[-2:], A.dtype)
    final = checked(A=(one_A, "nn"), final=(0.0 if final is None else final, "nn"))[1]
    leading = batch.tasks_of(*stage)
    if varying and leading[-1:] != (steps,):
        raise ValueError(f"the matrices' leading axes are {leading}, but must end in {steps} steps")
    if varying is False or leading[-1:] != (steps,):
        stage, leading = [x[..., None, :, :] for x in stage], (*leading, 1)
    tasks = broadcast_shape("the tasks' array", leading[:-1], "that of final", final.shape[:-2])
    stage = [x.astype(final.dtype)[(None,) * (len(tasks) + 3 - x.ndim)] for x in stage]
    final = final[(None,) * (len(tasks) + 2 - final.ndim)]
    recursion = functools.partial(_recursion, backend, steps)
    (X, K, residual), verdict = batch.task_by_task(recursion, tasks, final, *stage)
    return RiccatiResult(X=X, K=K, residual=residual, **verdict.fields())


class _ToGo(NamedTuple):
    X: Array
    error: Array
    """To first order, rounding has moved X by about ± this."""
    convex: Array
    accurate: Array
    residual: Array


def _recursion(backend: str, steps: int, final: Array, *stage: Array) -> tuple[Any, batch.Verdict]:
    """The matrices of a stage are `[tasks, steps or 1, rows, columns]`."""
    limits, n = precision(final), final.shape[-1]

    def step(after: _ToGo, k: Array) -> tuple[_ToGo, tuple[Array, Array]]:
        A, B, Q, R, S = (x[:, k] if x.shape[1] > 1 else x[:, 0] for x in stage)
        R, BX = la.symmetric(R), la.mm(B.mT, after.X)
        weight, pull = R + la.mm(BX, B), la.mm(BX, A) + S.mT
        solved = linear.solve(backend, weight, la.block([[pull, la.eye(R)]]))
        K, inverse = solved[..., :n], solved[..., n:]
        # On the closed loop no terms cancel, and an error in K enters only to second order.
        F = A - la.mm(B, K)
        X = la.symmetric(Q + la.mm(K.mT, la.mm(R, K) - 2 * S.mT) + la.mm(F.mT, after.X, F))

        ahead = la.mm(abs(after.X), abs(A) + la.mm(abs(B), abs(K)))
        spent = la.mm(abs(R), abs(K)) + 2 * abs(S.mT)
        terms = (
            la.diagonal(abs(Q)) + la.column_sums(abs(F) * ahead) + la.column_sums(abs(K) * spent)
        )
        error = la.mm(F.mT, after.error, F) + limits.eps * terms * la.eye(X)
        doubt = limits.eps * (abs(R) + la.mm(abs(B.mT), abs(after.X), abs(B)))
        slip = la.inner(abs(inverse), doubt + abs(la.mm(B.mT, after.error, B)))
        close = la.trace(error) <= limits.solution * (
            la.size(X) + limits.root_eps * la.total(terms)
        )
        missed = la.size(la.mm(weight, K) - pull) / (la.size(pull) + limits.tiny)
        now = _ToGo(
            X,
            lax.stop_gradient(error),
            after.convex & (positive(weight) | ~after.accurate),
            after.accurate & close & (slip <= limits.solution) & batch.finite(X),
            lax.stop_gradient(jnp.maximum(after.residual, missed)),
        )
        return now, (X, K)

    sound, last = batch.finite(final, *stage), la.symmetric(final)
    start = _ToGo(last, jnp.zeros_like(last), sound, sound, jnp.zeros_like(last[:, 0, 0]))
    first, (X, K) = lax.scan(step, start, jnp.arange(steps), reverse=True)
    skew = la.asymmetry(final) + (la.asymmetry(stage[2]) + la.asymmetry(stage[3])).max(1)
    status = batch.first_cause(
        (~sound, Status.NOT_FINITE),
        (skew > limits.asymmetry, Status.NOT_SYMMETRIC),
        (~first.convex, Status.NOT_DEFINITE),
        (~first.accurate, Status.INACCURATE),
    )
    X, ok = jnp.concatenate([X, last[None]]), status == Status.OK
    values = X.swapaxes(0, 1), K.swapaxes(0, 1), first.residual
    return batch.kept(ok, values), batch.Verdict(status, ok)
