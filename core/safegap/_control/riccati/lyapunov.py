"""Lyapunov equations, in discrete and continuous time."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.precision import precision
from safegap._control.riccati import balance
from safegap._control.riccati.certificate import finite, first_status
from safegap._control.riccati.steps import Kernels, stable_lyapunov
from safegap._control.status import Status
from safegap._linalg import DENSE as la
from safegap._linalg import lapack, precise

_REFINEMENTS = 8


class _Solution(NamedTuple):
    X: Array
    status: Array


def _refine(kernels: Kernels, discrete: bool, F: Array, C: Array) -> _Solution:
    """Balance, then correct by precise residuals: through a Schur form if the device has one."""
    valid = finite(F, C)
    F, C = la.where(valid, F, 0 if discrete else -la.eye(F)), la.where(valid, C, 0)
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
    invert = functools.partial(stable_lyapunov, kernels, discrete, F)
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
