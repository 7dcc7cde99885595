"""The careful route to a Riccati solution: balancing, shifted starts and defect correction.

Around any X, the error `Y = X* − X` solves a Riccati equation whose A is the closed loop at X and
whose H is X's residual. That needs no inverse of R, finds the stabilizing root from almost any
start, and with a precise residual refines X to the working precision.
"""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._control.precision import precision
from safegap._control.riccati import balance, doubling
from safegap._control.riccati.certificate import first_status, input_status
from safegap._control.riccati.steps import KernelLayout, Kernels
from safegap._control.status import Status
from safegap._linalg import DENSE as la
from safegap._linalg import precise

T = TypeVar("T")

_ROUNDS = 12
_STARTS = 4  # zero, then multiples of the identity, which reach unstable modes that have no cost


class Solution(NamedTuple):
    X: Array
    K: Array
    residual: Array
    status: Array


class Local(NamedTuple):
    """The equation of the error around X, with X's gain and the size of the residual's terms."""

    F: Array
    G: Array
    H: Array
    K: Array
    size: Array


def solve(
    kernels: Kernels, discrete: bool, A: Array, B: Array, Q: Array, R: Array, S: Array | None = None
) -> Solution:
    """Solve a tile of tasks. Each that fails gets its cause, and NaN."""
    S = jnp.zeros_like(B) if S is None else S
    status = input_status(Q, R, A, B, S)
    Q, R = la.symmetric(Q), la.symmetric(R)
    d, e = balance.riccati_units(A, B, Q, R, discrete)
    problem = (A * d / d.mT, B * e / d.mT, Q * d * d.mT, R * e * e.mT, S * e * d.mT)
    found = _attempts(kernels, discrete, problem, status == Status.OK)
    status = jnp.where(status == Status.OK, found.status, status)
    ok = status == Status.OK
    X, K = la.where(ok, found.X / d / d.mT, jnp.nan), la.where(ok, found.K * e.mT / d, jnp.nan)
    return Solution(X, K, jnp.where(ok, found.residual, jnp.nan), status)


def around(
    kernels: Kernels, discrete: bool, A: Array, B: Array, Q: Array, R: Array, S: Array, X: Array
) -> Local:
    """Expand the equation around X.

    With M the quadratic form in `[x; u]` that the equation minimises and `V = [I; −K]`, the
    residual is `VᵀMV`. An error in K enters that only to second order.
    """
    n = A.shape[-1]
    plant, state = la.block([[A, B]]), la.block([[la.eye(A), jnp.zeros_like(B)]])
    ahead = precise.product(X, plant)
    if discrete:
        terms = [precise.product(plant.mT, ahead), -la.mm(state.mT, X, state)]
    else:
        ahead = precise.Pair(*(la.mm(state.mT, part) for part in ahead))
        terms = [ahead, ahead.mT]
    M = precise.add(la.block([[Q, S], [S.mT, R]]), *terms)
    weight, pull = M.rounded[:, n:, n:], M.rounded[:, n:, :n]
    solved = kernels.solve(weight, la.block([[pull, B.mT, la.eye(B)]]))
    K, weighted, inverse = jnp.split(solved, [n, 2 * n], axis=-1)
    V = la.block([[la.eye(A)], [-K]])
    MV = precise.product(M, V)
    missed = MV.rounded[:, n:]
    correction = la.mm(inverse, missed)
    H = precise.product(V.mT, MV).rounded - la.mm(missed.mT, correction)
    F = precise.product(plant, V).rounded - la.mm(B, correction)
    size = la.size(Q) + la.size(la.mm(pull.mT, K))
    size += la.size(la.mm(A.mT, X, A)) + la.size(X) if discrete else 2 * la.size(la.mm(X, A))
    return Local(F, la.symmetric(la.mm(B, weighted)), la.symmetric(H), K + correction, size)


def _attempts(
    kernels: Kernels, discrete: bool, problem: tuple[Array, ...], wanted: Array
) -> Solution:
    """Try each start until one is certified. A last attempt, with unit costs, names the cause."""
    A, B, Q, R, S = problem
    limits = precision(A)
    q, g = la.size(Q) + la.size(S) ** 2, la.squared_norm(B)
    a = jnp.maximum(la.size(A), 1) if discrete else la.size(A) + jnp.sqrt(q * g)
    above = jnp.where(g > 0, a / g, 1)
    middle = jnp.where(q * g > 0, jnp.sqrt(q / g), 1)
    starts = jnp.stack([0 * a, 0.83 * middle, 1.21 * above, limits.eps**0.25 * middle, 0 * a])

    def attempt(state: tuple) -> tuple:
        k, best, stabilized = state
        last = k == _STARTS
        costs = [jnp.where(last, unit, x) for unit, x in ((la.eye(Q), Q), (la.eye(R), R), (0, S))]
        running = wanted & (best.status != Status.OK)
        start = la.each(starts[k]) * la.eye(A)
        found, stable = _refine(kernels, discrete, (A, B, *costs), start, running)
        status = first_status(
            (~running, best.status),
            (last & ~(stable | stabilized), Status.UNSTABILIZABLE),
            (last | (best.status == Status.MARGINAL) & (found.status != Status.OK), best.status),
            # From zero, doubling can also settle on a root that is far from stabilizing.
            ((found.status == Status.NO_SOLUTION) | (k == 0) & ~stable, best.status),
            otherwise=found.status,
        )
        return k + 1, _choose(running, found, best)._replace(status=status), stabilized | stable

    failed = jnp.full(len(A), Status.NO_SOLUTION, jnp.int32)
    blank = Solution(jnp.zeros_like(A), jnp.zeros_like(B.mT), 0 * a, failed)
    state = (jnp.int32(0), blank, jnp.zeros_like(wanted))
    return lax.while_loop(
        lambda s: (s[0] <= _STARTS) & (wanted & (s[1].status != Status.OK)).any(), attempt, state
    )[1]


def _refine(
    kernels: Kernels, discrete: bool, problem: tuple[Array, ...], X: Array, running: Array
) -> tuple[Solution, Array]:
    """Correct X until it stops improving. Return it with its status, and whether it stabilizes."""
    (A, B, Q, R, S), limits = problem, precision(X)

    def step(state: tuple) -> tuple:
        k, running, old = state
        X = old[0] + old[1]
        local = around(kernels, discrete, A, B, Q, R, S, X)
        equation = local.F, local.G, local.H
        if not discrete:
            shift = doubling.cayley_shift(la, *equation)
            equation = doubling.cayley(KernelLayout(kernels), *equation, shift)
        Y, converged = kernels.riccati(*equation)
        error = la.size(Y) / (la.size(X) + limits.tiny)
        settled = (error <= 2 * limits.eps) | (k >= 3) & (error > old[3] / 2)
        new = (X, Y, local, error, converged)
        return k + 1, running & ~settled & jnp.isfinite(la.size(Y)), _choose(running, new, old)

    zero, number = jnp.zeros_like(X), jnp.zeros(len(X), X.dtype)
    blank = Local(zero, zero, zero, jnp.zeros_like(B.mT), number)
    state = (jnp.int32(0), running, (X, zero, blank, number, jnp.zeros_like(running)))
    X, Y, local, error, converged = lax.while_loop(
        lambda s: s[1].any() & (s[0] < _ROUNDS), step, state
    )[2]

    stable, fragility = _stability(kernels, discrete, problem, local, Y)
    residual = la.size(local.H) / (local.size + limits.tiny)
    firm = stable & (fragility < 0.05)
    status = first_status(
        (firm & converged & (error <= limits.careful), Status.OK),
        (~firm & (residual <= limits.eps**0.4), Status.MARGINAL),
        (stable & (residual <= limits.eps**0.2), Status.INACCURATE),
        otherwise=Status.NO_SOLUTION,
    )
    return Solution(X, local.K, residual, status), stable


def _stability(
    kernels: Kernels, discrete: bool, problem: tuple[Array, ...], local: Local, Y: Array
) -> tuple[Array, Array]:
    """Whether the loop is stable, and how much of its margin X's uncertainty could use up.

    Near a root with poles on the boundary, X can be accurate and its loop stable. Moving X by Δ
    feeds back through G, with a loop gain of about `tr ΔΣ` for the loop's Gramian Σ of G. That is
    1/2 when Δ is the distance to such a root. Here Δ is X's error, or what rounding the costs does.
    """
    _, _, Q, R, _ = problem
    F, G, _, K, size = local
    n, eps = Q.shape[-1], precision(Q).eps
    floor = la.each(size) * 2.0 ** -precise.head_bits(Q, n) / n
    noise = (abs(Q) + floor) * la.eye(Q) + la.mm(K.mT, abs(R) * la.eye(R), K)
    if not discrete:
        F, E = doubling.cayley_loop(KernelLayout(kernels), F)
        noise, G = la.mm(E.mT, noise, E), la.mm(E, G, E.mT)
    sums, amplification = kernels.stein(jnp.concat([F, F.mT]), jnp.concat([eps * noise, G]))
    drift, gramian = jnp.split(sums, 2)
    fragility = abs(la.total(drift * gramian)) + abs(la.total(Y * gramian))
    return (amplification < jnp.inf).reshape(2, -1).all(0), fragility


def _choose(condition: Array, new: T, old: T) -> T:
    return jax.tree.map(
        lambda a, b: jnp.where(condition.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, old
    )
