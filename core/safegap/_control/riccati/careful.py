"""The careful route to a Riccati solution: balancing, several starts and defect correction."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._control import contract
from safegap._control.precision import precision
from safegap._control.riccati import balance, certificate, diagnosis, doubling, expansion
from safegap._control.riccati.inputs import first_status, input_status
from safegap._control.status import Status
from safegap._linalg import Layout

_ROUNDS = 12  # of correction: a start that is far off takes a few, and then each gains digits
_PATIENCE = 3  # rounds before a correction that fails to halve counts as rounding noise


class Attempt(NamedTuple):
    X: Array
    K: Array
    Phi: Array
    verdict: certificate.Verdict


class _Attempts(NamedTuple):
    count: Array
    running: Array
    last: Attempt
    marginal: Array
    """Some attempt ended at a root with a pole near the boundary."""
    stabilized: Array
    """Some attempt ended near a root that stabilizes."""


class _Refining(NamedTuple):
    count: Array
    running: Array
    X: Array
    K: Array
    local: expansion.Local
    lost: Array
    """What rounding took from K."""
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
    ok = status == Status.OK
    X, K, Phi = found.X / d / dt, found.K * et / d, found.Phi * dt / d
    X, K, Phi = (la.where(ok, x, jnp.nan) for x in (X, K, Phi))
    residual = jnp.where(ok, found.verdict.residual, jnp.nan)
    return contract.Riccati(X, K, Phi, residual, status, ok, ok & found.verdict.conditioned)


def solve_balanced(
    la: Layout, discrete: bool, matrices: tuple[Array, ...], units: balance.Units, status: Array
) -> tuple[Attempt, Array]:
    """Try each start on the tasks whose status is OK, until one is certified."""
    A, B, Q, R, S = matrices
    cost, E = la.block([[Q, S], [la.t(S), R]]), A - discrete * la.eye(A)
    problem, starts = expansion.problem(la, discrete, A, B, cost), _starts(la, E, B, Q, S)

    def attempt(start: Array, running: Array) -> Attempt:
        found = _refine(la, discrete, problem, la.each(start) * la.eye(A), running)
        point = found.X, found.K, found.lost
        verdict = certificate.judge(la, discrete, problem, units, found.local, *point, running)
        return Attempt(found.X, found.K, found.local.Phi, verdict)

    attempt = jax.jit(attempt)  # traced once, for its shapes and for the loop

    def step(state: _Attempts) -> _Attempts:
        running = state.running
        found = attempt(starts[state.count], running)
        return _Attempts(
            state.count + 1,
            running & ~found.verdict.certified,
            la.choose(running, found, state.last),
            state.marginal | running & found.verdict.marginal,
            state.stabilized | running & found.verdict.stabilizes,
        )

    wanted = status == Status.OK
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(attempt, starts[0], wanted))
    start = _Attempts(jnp.int32(0), wanted, blank, *[jnp.zeros_like(wanted)] * 2)
    end = lax.while_loop(lambda s: s.running.any() & (s.count < len(starts)), step, start)

    def cause() -> Array:
        return first_status(
            (~end.stabilized & diagnosis.unstabilizable(la, discrete, E, B), Status.UNSTABILIZABLE),
            (end.marginal, Status.MARGINAL),
            (~end.stabilized & ~diagnosis.convex(la, cost, R), Status.NO_SOLUTION),
            otherwise=Status.INACCURATE,
        )

    return end.last, jnp.where(
        end.running, lax.cond(end.running.any(), cause, lambda: status), status
    )


def _starts(la: Layout, E: Array, B: Array, Q: Array, S: Array) -> Array:
    """Zero, then multiples of the identity, which reach unstable modes that have no cost.

    They are the sizes of X if the cost dominates, if the dynamics do, and far below both. The odd
    factors keep `R + BᵀXB` regular in tidy examples.
    """
    q, g = la.size(Q) + la.size(S) ** 2, la.squared_norm(B)
    middle = jnp.where(q * g > 0, jnp.sqrt(q / g), 1)
    above = jnp.where(g > 0, (la.size(E) + jnp.sqrt(q * g)) / g, 1)
    return jnp.stack([0 * g, 0.83 * middle, 1.21 * above, precision(E).root_eps ** 0.5 * middle])


def _refine(
    la: Layout, discrete: bool, problem: expansion.Problem, X: Array, running: Array
) -> _Refining:
    """Correct X until it stops improving."""
    limits, B = precision(X), expansion.inputs(la, problem)
    negligible = limits.eps**0.75  # the error that is left is a small part of the last correction

    def step(old: _Refining) -> _Refining:
        local, _ = expansion.around(la, discrete, problem, old.X, old.K)
        equation = local.Phi, expansion.coupling(la, B, local), local.residual
        Y = doubling.solve(la, discrete, *equation, old.running, salvage=True)
        local = expansion.moved(la, discrete, B, local, Y)
        X, K = old.X + Y, old.K + local.step
        change = la.size(Y) / (la.size(X) + limits.tiny)
        change += la.size(local.step) / (la.size(K) + limits.tiny)
        stalled = (old.count >= _PATIENCE) & (change > old.change / 2)
        running = (change > negligible) & (change < jnp.inf) & ~stalled
        new = running, X, K, local, local.step - (K - old.K), change
        return _Refining(old.count + 1, *la.choose(old.running, new, tuple(old[1:])))

    n, m = la.shape(B)
    square, weight, K = (la.zeros(X, *shape) for shape in ((n, n), (m, m), (m, n)))
    blank = expansion.Local(square, square, weight, weight, K, square, K)
    start = _Refining(jnp.int32(0), running, X, K, blank, K, la.total(square))
    return lax.while_loop(lambda s: s.running.any() & (s.count < _ROUNDS), step, start)
