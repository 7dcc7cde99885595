"""Certified Lyapunov equations, `X = FᵀXF + C` or `FᵀX + XF + C = 0`, in delta form."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control import contract
from safegap._control.precision import precision
from safegap._control.riccati import balance, bounds, expansion, stein
from safegap._control.riccati.inputs import finite, first_status
from safegap._control.status import Status
from safegap._linalg import DENSE, Layout, lapack, precise

# To reach the promise in so few, each must gain a digit. Then the precise residual's own rounding,
# which the same operator magnifies, is within the promise too.
_REFINEMENTS = 8
_SYMMETRIC = 100  # rounding units of asymmetry in C that count as noise
_CANCELLED = 8  # rounding units within which two poles cancel
_FLOAT64 = 2.0**-52  # the unit for SINGULAR, since float64 may solve what float32 cannot


class _Inverse(NamedTuple):
    apply: Callable[[Array], Array]
    """From C to X, roughly."""
    solvable: Array
    singular: Array


class _Refining(NamedTuple):
    steps: Array
    X: Array
    change: Array


def fast(la: Layout, discrete: bool, F: Array, C: Array) -> contract.Lyapunov:
    """Solve the tasks that are stable and easy. The others are not `ok`."""
    limits, E = precision(F), F - int(discrete) * la.eye(F)
    X = _as_symmetric_as(la, C, stein.sums(la, discrete, E, [C]).costs[0])

    def terms(E: Array, X: Array, C: Array) -> Array:
        drift = la.mm(X, E)
        return C + drift + la.mm(la.t(E), X + drift if discrete else X)

    N = abs(terms(E, X, C)) + expansion.ROUNDINGS * limits.eps * terms(abs(E), abs(X), abs(C))
    envelope = bounds.envelope(la, jnp.maximum(N, la.t(N)))
    found = stein.sums(la, discrete, E, [envelope], enough=stein.ROUGH)
    ok = found.reliable & bounds.small_on_diagonal(la, found.costs[0], X, limits.easy)
    return contract.Lyapunov(X, jnp.zeros_like(ok, jnp.int32), ok, ok)


def careful(la: Layout, discrete: bool, on_cpu: bool, F: Array, C: Array) -> contract.Lyapunov:
    """Balance, then correct by precise residuals.

    A CPU corrects through LAPACK's Schur form, and so needs the layout `DENSE`.
    """
    limits, valid = precision(F), finite(la, F, C)
    F, given = la.where(valid, F, -la.eye(F) / 2), la.where(valid, C, 0)
    d = balance.state_units(la, F - int(discrete) * la.eye(F), 0 * F, 0 * F)
    dt = la.t(d)
    F, C = F * d / dt, given * d * dt
    E = precise.add(F, -int(discrete) * la.eye(F))
    inverse = _schur(discrete, E.rounded) if on_cpu else _squaring(la, discrete, E.rounded)
    invert, solvable, singular = inverse

    def step(state: _Refining) -> _Refining:
        X, running = state.X, state.change > limits.eps
        drift = precise.product(la, X, E, jnp.zeros_like(X))
        ahead = precise.add(X, drift) if discrete else X
        correction = invert(precise.product(la, E.map(la.t), ahead, precise.add(C, drift)).rounded)
        new = X + correction
        balanced, own = (
            la.size(correction * scale) / (la.size(new * scale) + limits.tiny)
            for scale in (1, 1 / d / dt)
        )
        kept = la.choose(running, (new, jnp.maximum(balanced, own)), (X, state.change))
        return _Refining(state.steps + 1, *kept)

    start = _Refining(jnp.int32(0), jnp.zeros_like(C), (valid & solvable).astype(C.dtype))
    _, X, change = lax.while_loop(
        lambda s: (s.steps < _REFINEMENTS) & (s.change > limits.eps).any(), step, start
    )
    status = first_status(
        (~valid, Status.NOT_FINITE),
        (singular, Status.SINGULAR),
        (~solvable, Status.INACCURATE if on_cpu else Status.NEEDS_CPU),
        (change <= limits.solution / 10, Status.OK),
        otherwise=Status.INACCURATE,
    )
    ok = status == Status.OK
    X = la.where(ok, _as_symmetric_as(la, given, X / d / dt), jnp.nan)
    return contract.Lyapunov(X, status, ok, ok)


def _as_symmetric_as(la: Layout, C: Array, X: Array) -> Array:
    return la.where(la.asymmetry(C) <= _SYMMETRIC * precision(C).eps, la.symmetric(X), X)


def _squaring(la: Layout, discrete: bool, E: Array) -> _Inverse:
    def invert(C: Array) -> Array:
        return stein.sums(la, discrete, E, [C]).costs[0]

    stable = stein.sums(la, discrete, E).stable
    return _Inverse(invert, stable, jnp.zeros_like(stable))


def _schur(discrete: bool, E: Array) -> _Inverse:
    """Bartels and Stewart (1972): with `E = U T Uᴴ`, each column needs one triangular solve."""
    la = DENSE
    T, U = lax.linalg.schur(lax.complex(E, 0 * E))
    poles, lower, eye = la.diagonal(T), T.conj().mT, la.eye(T)
    pairs = poles.conj().mT + poles + int(discrete) * poles.conj().mT * poles
    gaps, blur = abs(pairs), _CANCELLED * abs(E).sum(-1).max(-1)
    solvable = gaps.min((-2, -1)) > precision(E).eps * blur
    if precision(E).eps > _FLOAT64:
        # Rounding can make poles cancel exactly, so only those that a permutation isolated count.
        isolated = (U != 0).sum(-2, keepdims=True) == 1
        gaps = jnp.where(isolated & isolated.mT, gaps, jnp.inf)

    def invert(C: Array) -> Array:
        C = la.mm(U.conj().mT, C.astype(T.dtype), U)
        ahead = eye + int(discrete) * lower

        def column(j: Array, Y: Array) -> Array:
            pole, above, c = (lax.dynamic_slice_in_dim(x, j, 1, -1) for x in (poles, T, C))
            y = lapack.solve_lower(lower + pole * ahead, -c - la.mm(ahead, la.mm(Y, above)))
            return lax.dynamic_update_slice_in_dim(Y, y, j, -1)

        return la.mm(U, lax.fori_loop(0, E.shape[-1], column, 0 * C), U.conj().mT).real

    return _Inverse(invert, solvable, gaps.min((-2, -1)) <= _FLOAT64 * blur)
