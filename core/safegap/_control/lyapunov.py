"""Lyapunov equations, in discrete and continuous time."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._control import balance, lapack, linear, precise, routes, tangents
from safegap._control.arguments import Numbers, checked
from safegap._control.certificate import finite, first_status, residuals
from safegap._control.layout import DENSE as la
from safegap._control.portable import Kernels
from safegap._control.precision import precision
from safegap._control.primitive import Output, Tangent
from safegap._control.results import LyapunovResult
from safegap._control.status import Status

_REFINEMENTS = 8


def dlyap(A: Numbers, Q: Numbers) -> LyapunovResult:
    """Solve `A X Aᵀ − X + Q = 0`, as `scipy.linalg.solve_discrete_lyapunov` does.

    A and Q are `[..., n, n]`, and Q need not be symmetric. An unstable A is solved on the CPU only.

    >>> import safegap as sg
    >>> sg.dlyap(0.5, 3).X.tolist()
    [[4.0]]
    """
    return routes.solve(_solve, _Lyapunov, True, *checked(A=(A, "nn"), Q=(Q, "nn")))


def lyap(A: Numbers, Q: Numbers) -> LyapunovResult:
    """Solve `A X + X Aᵀ = Q`, as `scipy.linalg.solve_continuous_lyapunov` does.

    MATLAB and python-control have the opposite sign of Q. See `dlyap` for the arguments.

    >>> import safegap as sg
    >>> print(f"{sg.lyap(-1, -4).X[0, 0]:.12f}")
    2.000000000000
    """
    return routes.solve(_solve, _Lyapunov, False, *checked(A=(A, "nn"), Q=(Q, "nn")))


@functools.partial(jax.jit, static_argnums=0)
def _solve(operation: routes.Routed, A: Array, Q: Array) -> LyapunovResult:
    X, status = operation(A.mT, Q if operation.discrete else -Q)
    # Q's rounding noise is removed from the value alone: Q may move in any direction.
    noise = la.where(la.asymmetry(Q) <= 100 * precision(Q).eps, (X - X.mT) / 2, 0)
    exact = lax.stop_gradient(jnp.where(noise != 0, la.symmetric(X), X))
    ok = status == Status.OK
    X = exact + (X - lax.stop_gradient(X))
    return LyapunovResult(X=X, status=status, ok=ok, differentiable=ok)


class _Solution(NamedTuple):
    X: Array
    status: Array


@dataclasses.dataclass(frozen=True)
class _Lyapunov(routes.Routed):
    """`X = FᵀXF + C`, or `FᵀX + XF + C = 0`."""

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [(shapes[1], None), ((), jnp.int32)]

    def evaluate(self, kernels: Kernels, *stacks: Array) -> _Solution:
        F, C = stacks
        X, amplification = linear.stable_lyapunov(kernels, self.discrete, F, C)
        if self.discrete:
            error = la.mm(F.mT, X, F) - X + C
        else:
            error = (la.mm(F.mT, X) + la.mm(X, F) + C) * la.each(F.shape[-1] / la.size(F))
        rows = abs(X).sum(-1, keepdims=True) * la.eye(X)
        limits = precision(X)
        easy = (
            residuals(la, error, la.size(X), rows)[1] + limits.eps
        ) * amplification <= limits.easy
        fast = _Solution(X, jnp.zeros(len(X), jnp.int32))
        return self.finish(kernels, _refine, stacks, ~easy, fast)

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        ok, (dF, dC) = results[1] == Status.OK, dots
        F, (X,) = tangents.harmless(ok, self.discrete, stacks[0]), tangents.only(ok, results[0])
        right, left = (la.mm(X, F), la.mm(F.mT, X)) if self.discrete and dF is not None else (X, X)
        moved = tangents.times(tangents.transposed(dF), right), tangents.times(left, dF)
        (change,) = tangents.only(ok, tangents.plus(dC, *moved))
        return tangents.only(ok, linear.lyapunov(self.backend, self.discrete, F, change, self))


def _refine(kernels: Kernels, discrete: bool, F: Array, C: Array) -> _Solution:
    """Balance, then correct by precise residuals: through a Schur form if the device has one."""
    valid = finite(F, C)
    F, C = tangents.harmless(valid, discrete, F), la.where(valid, C, 0)
    d = balance.state_units(F, 0 * F, 0 * F)
    F, C = F * d / d.mT, C * d * d.mT
    limits = precision(F)
    invert, solvable = (_schur if kernels.on_cpu else _squaring)(kernels, discrete, F)

    def step(state: tuple) -> tuple:
        k, X, error = state
        ahead = precise.product(X, F)
        terms = (
            (precise.product(F.mT, ahead), -X) if discrete else (precise.product(F.mT, X), ahead)
        )
        correction = invert(precise.add(C, *terms).rounded)
        running = error > limits.eps
        size = la.size(correction) / (la.size(X + correction) + limits.tiny)
        return k + 1, la.where(running, X + correction, X), jnp.where(running, size, error)

    state = (jnp.int32(0), jnp.zeros_like(C), (valid & solvable).astype(C.dtype))
    _, X, error = lax.while_loop(
        lambda s: (s[0] < _REFINEMENTS) & (s[2] > limits.eps).any(), step, state
    )
    status = first_status(
        (~valid, Status.NOT_FINITE),
        (~solvable, Status.SINGULAR if kernels.on_cpu else Status.NEEDS_CPU),
        (error <= limits.careful, Status.OK),
        otherwise=Status.INACCURATE,
    )
    return _Solution(la.where(status == Status.OK, X / d / d.mT, jnp.nan), status)


def _squaring(kernels: Kernels, discrete: bool, F: Array) -> tuple[Callable[[Array], Array], Array]:
    invert = functools.partial(linear.stable_lyapunov, kernels, discrete, F)
    return lambda C: invert(C)[0], invert(0 * F)[1] < jnp.inf


def _schur(_: Kernels, discrete: bool, F: Array) -> tuple[Callable[[Array], Array], Array]:
    """Bartels and Stewart's method: with `F = U T Uᴴ`, each column needs one triangular solve."""
    T, U = lax.linalg.schur(lax.complex(F, 0 * F))
    poles, eye = jnp.diagonal(T, axis1=-2, axis2=-1)[:, None, :], la.eye(T)
    pairs = poles.conj().mT * poles - 1 if discrete else poles.conj().mT + poles
    scale = abs(F).sum(-1).max(-1)
    solvable = abs(pairs).min((-2, -1)) > 8 * precision(F).eps * (1 + scale if discrete else scale)

    def invert(C: Array) -> Array:
        C = la.mm(U.conj().mT, C.astype(T.dtype), U)

        def column(j: Array, Y: Array) -> Array:
            pole, above, c = (lax.dynamic_slice_in_dim(x, j, 1, -1) for x in (poles, T, C))
            known = la.mm(Y, above)
            if discrete:
                matrix, known = pole * T.conj().mT - eye, la.mm(T.conj().mT, known)
            else:
                matrix = T.conj().mT + pole * eye
            y = lapack.solve_lower(matrix, -c - known)
            return lax.dynamic_update_slice_in_dim(Y, y, j, -1)

        return la.mm(U, lax.fori_loop(0, F.shape[-1], column, 0 * C), U.conj().mT).real

    return invert, solvable
