"""The second pass, for hard Riccati equations: balancing, several starts and defect correction."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._control import contract
from safegap._control.precision import precision
from safegap._control.riccati import (
    balance,
    basis,
    bounds,
    certificate,
    diagnosis,
    doubling,
    expansion,
)
from safegap._control.riccati.inputs import first_status, input_status
from safegap._control.status import Status
from safegap._linalg import Layout, precise

_ROUNDS = 12  # of correction: a start that is far off takes a few, and then each gains digits
_PATIENCE = 3  # rounds before a correction that fails to halve counts as rounding noise


class _Attempts(NamedTuple):
    running: Array
    starts: Array
    """How many have been used."""
    resume: Array
    """The next attempt goes on from the last, in coordinates where its loop contracts."""
    last: certificate.Judged
    marginal: Array
    """Some attempt ended at a root with a pole near the boundary."""
    stabilized: Array
    """Some attempt ended near a root that stabilizes."""


class _Refining(NamedTuple):
    steps: Array
    running: Array
    X: Array
    K: precise.Pair
    local: expansion.Local
    change: Array


def solve(
    la: Layout, discrete: bool, A: Array, B: Array, Q: Array, R: Array, S: Array | None = None
) -> contract.Riccati:
    """Solve a tile of tasks. Each that fails gets its cause, and NaN."""
    S = jnp.zeros_like(B) if S is None else S
    status = input_status(la, Q, R, A, B, S)
    Q, R = la.symmetric(Q), la.symmetric(R)
    d, e = units = balance.riccati_units(la, discrete, A, B, Q, R)
    dt, et = la.t(d), la.t(e)
    problem = A * d / dt, B * e / dt, Q * d * dt, R * e * et, S * e * dt
    found, status = solve_balanced(la, discrete, problem, units, status)
    X, K, Phi = found.X / d / dt, found.K * et / d, found.Phi * dt / d
    lost = bounds.underflows(la, K, A, B, Q) | bounds.underflows(la, found.K, *problem[:3])
    status = jnp.where((status == Status.OK) & lost, jnp.int32(Status.INACCURATE), status)
    ok = status == Status.OK
    X, K, Phi = (la.where(ok, x, jnp.nan) for x in (X, K, Phi))
    residual = jnp.where(ok, found.residual, jnp.nan)
    return contract.Riccati(X, K, Phi, residual, status, ok, ok & found.conditioned)


def solve_balanced(
    la: Layout, discrete: bool, matrices: tuple[Array, ...], units: balance.Units, status: Array
) -> tuple[certificate.Judged, Array]:
    """Try each start on the tasks whose status is OK, until one is certified."""
    A, B, Q, R, S = matrices
    cost, E = la.block([[Q, S], [la.t(S), R]]), A - int(discrete) * la.eye(A)
    problem, starts = expansion.problem(la, discrete, A, B, cost), _starts(la, E, B, Q, S)

    @jax.jit  # traced once, for its shapes and for the loop
    def attempt(X: Array, K: Array, T: Array, running: Array) -> certificate.Judged:
        based = basis.rebased(la, problem, T)
        end = _refine(la, discrete, based, la.symmetric(la.mm(la.t(T), X, T)), la.mm(K, T), running)
        refined = certificate.Refined(T, end.X, end.K, expansion.inputs(la, based), end.local)
        return certificate.judge(la, discrete, cost, units, refined, running)

    def step(state: _Attempts) -> _Attempts:
        running, used, resume, last, marginal, stabilized = state
        size = jnp.select([used == k for k in range(len(starts))], starts)
        resumed = last.X, last.K, la.whitening(la.symmetric(last.metric))
        found = attempt(*la.choose(resume, resumed, (la.each(size) * eye, no_gain, eye)), running)
        used, resume = used + (~resume).astype(used.dtype), ~resume & found.stable
        return _Attempts(
            running & ~found.certified & (resume | (used < len(starts))),
            used,
            resume,
            la.choose(running, found, last),
            marginal | running & found.marginal,
            stabilized | running & found.stable & found.near_root,
        )

    wanted, eye, no_gain = (
        status == Status.OK,
        la.eye(A) + jnp.zeros_like(A),
        jnp.zeros_like(la.t(B)),
    )
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(attempt, eye, no_gain, eye, wanted))
    no = jnp.zeros_like(wanted)
    start = _Attempts(wanted, jnp.zeros_like(status), no, blank, no, no)
    end = lax.while_loop(lambda s: s.running.any(), step, start)
    failed = wanted & ~end.last.certified

    def cause() -> Array:
        return first_status(
            (~end.stabilized & diagnosis.unstabilizable(la, discrete, E, B), Status.UNSTABILIZABLE),
            (end.marginal & ~diagnosis.definite(la, cost), Status.MARGINAL),
            (~end.stabilized & ~diagnosis.convex(la, cost, R), Status.NO_SOLUTION),
            otherwise=Status.INACCURATE,
        )

    return end.last, jnp.where(failed, lax.cond(failed.any(), cause, lambda: status), status)


def _starts(la: Layout, E: Array, B: Array, Q: Array, S: Array) -> list[Array]:
    """Zero, then multiples of the identity, which reach unstable modes that have no cost.

    They are the sizes of X if the cost dominates, if the dynamics do, and far below both. The odd
    factors keep `R + BᵀXB` regular in tidy examples.
    """
    q, g = la.size(Q) + la.size(S) ** 2, la.squared_norm(B)
    middle = jnp.where(q * g > 0, jnp.sqrt(q / g), 1)
    above = jnp.where(g > 0, (la.size(E) + jnp.sqrt(q * g)) / g, 1)
    return [0 * g, 0.83 * middle, 1.21 * above, precision(E).eps ** 0.25 * middle]


def _refine(
    la: Layout, discrete: bool, problem: expansion.Problem, X: Array, K: Array, running: Array
) -> _Refining:
    """Correct X until it stops improving."""
    limits, B = precision(X), expansion.inputs(la, problem)
    negligible = limits.eps**0.75  # the error that is left is a small part of the last correction

    def step(old: _Refining) -> _Refining:
        local, _ = expansion.around(la, discrete, problem, old.X, old.K.high)
        equation = local.Phi, expansion.coupling(la, B, local), local.residual
        Y = doubling.solve(la, discrete, *equation, old.running, salvage=True)
        local = expansion.moved(la, discrete, B, local, Y)
        X, K = old.X + Y, precise.add(old.K.high, local.step)
        change = la.size(Y) / (la.size(X) + limits.tiny)
        change += la.size(local.step) / (la.size(K.high) + limits.tiny)
        stalled = (old.steps >= _PATIENCE) & (change > old.change / 2)
        running = (change > negligible) & (change < jnp.inf) & ~stalled
        kept = old.running, old.X, old.K, old.local, old.change
        return _Refining(
            old.steps + 1, *la.choose(old.running, (running, X, K, local, change), kept)
        )

    n, m = la.shape(B)
    square, weight = la.zeros(X, n, n), la.zeros(X, m, m)
    blank = expansion.Local(square, square, weight, weight, K, square, K)
    start = _Refining(jnp.int32(0), running, X, precise.pair(K), blank, la.total(square))
    return lax.while_loop(lambda s: s.running.any() & (s.steps < _ROUNDS), step, start)
