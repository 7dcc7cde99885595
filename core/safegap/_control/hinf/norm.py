"""The H∞ norm, without eigenvalues of a Hamiltonian.

The norm is the least level of the game without a control, which gives an upper bound. The
worst-case loop there names the peak's frequency, where the gain is a lower bound. They must meet.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from safegap._control.hinf import response
from safegap._control.hinf.search import Limit, search
from safegap._control.precision import precision
from safegap._control.riccati import balance
from safegap._control.riccati.certificate import finite, first_status
from safegap._control.riccati.steps import KernelLayout, Kernels, Probe
from safegap._control.status import Status
from safegap._linalg import DENSE as la
from safegap._linalg import lapack

_POWER_STEPS = 24


def _completed(system: Sequence[Array]) -> list[Array]:
    A, B, C, *D = system
    return [A, B, C, D[0] if D else jnp.zeros((1, C.shape[1], B.shape[2]), A.dtype)]


def _evaluate(kernels: Kernels, discrete: bool, *stacks: Array) -> Sequence[Array]:
    valid, solver = finite(*stacks), KernelLayout(kernels)
    A, B, C, D = (la.where(valid, x, 0) for x in _completed(stacks))
    d = balance.state_units(A, la.mm(abs(B), abs(B.mT)), la.mm(abs(C.mT), abs(C)))
    system = (A * d / d.mT, B / d.mT, C * d, D)
    sampled, shift = (system, None) if discrete else _bilinear(solver, *system)
    sampled, stable = _contractive(kernels, *sampled)
    limit, angles = _upper_bound(kernels, sampled, stable & valid, len(stacks) == 4 or not discrete)
    value, angle, unique = _peak(system, shift, limit, angles)

    upper, tolerance = lax.rsqrt(limit.mu), 100 * precision(A).careful
    noise = precision(A).root_eps * la.size(sampled[1]) * la.size(sampled[2])
    meet = (abs(upper - value) <= tolerance * value) | (jnp.maximum(upper, value) <= noise)
    causes = (~valid, Status.NOT_FINITE), (~stable, Status.UNSTABLE), (meet, Status.OK)
    status = first_status(*causes, otherwise=Status.INACCURATE)
    ok = status == Status.OK
    value = jnp.where(ok, value, jnp.where(status == Status.UNSTABLE, jnp.inf, jnp.nan))
    shift = jnp.ones_like(value) if shift is None else jnp.where(ok, shift, 1)
    return value, angle, shift, status, ok & unique & (value > noise)


def _bilinear(
    solver: KernelLayout, A: Array, B: Array, C: Array, D: Array
) -> tuple[tuple[Array, ...], Array]:
    """The discrete system with the same gains, by `z = (shift + s)/(shift − s)`."""
    shift = 0.9 * jnp.sqrt(la.size(A)) / jnp.sqrt(la.size(solver.solve(A, la.eye(A))))
    M = solver.solve(la.eye(A) - A / la.each(shift), la.eye(A))
    root, MB = la.each(jnp.sqrt(2 / shift)), la.mm(M, B)
    return (
        2 * M - la.eye(A),
        root * MB,
        root * la.mm(C, M),
        D + la.mm(C, MB) / la.each(shift),
    ), shift


def _contractive(
    kernels: Kernels, A: Array, B: Array, C: Array, D: Array
) -> tuple[tuple[Array, ...], Array]:
    """Change coordinates so that `‖A‖ < 1`, where doubling has no transient to lose digits in."""
    P, amplification = kernels.stein(A, la.eye(A))
    L = lapack.cholesky(P)
    L = la.where(finite(L), L, la.eye(L))
    right = lapack.solve_lower(L, la.block([[A.mT, C.mT]])).mT
    n = A.shape[-1]
    return (la.mm(L.mT, right[:, :n]), la.mm(L.mT, B), right[:, n:], D), amplification < jnp.inf


def _upper_bound(
    kernels: Kernels, system: Sequence[Array], active: Array, direct: bool
) -> tuple[Limit, Array]:
    """Search the bounded-real equation. Return its limit, and two guesses at the peak's angle."""
    A, B, C, D = system
    cost, cross, own = la.mm(C.mT, C), la.mm(D.mT, C), la.mm(D.mT, D)

    def folded(mu: Array) -> tuple[Array, Array, Array, Array]:
        """Complete the square in w, whose weight `I − μDᵀD` has the Cholesky factor L."""
        if not direct:
            return A, cost, B, jnp.zeros_like(B.mT)
        L = lapack.cholesky(la.eye(own) - la.each(mu) * own)
        E, pull = jnp.split(lapack.solve_lower(L, la.block([[B.mT, cross]])), 2, -1)
        lead = la.each(mu) * pull
        return A + la.mm(E.mT, lead), cost + la.mm(pull.mT, lead), E.mT, lead

    def probe(mu: Array, active: Array, X: Array) -> tuple[Array, Probe]:
        drift, H, E, _ = folded(mu)
        X, probe = kernels.probe(
            (drift, jnp.zeros_like(A[:1]), H, E), mu, mu, active, X, monotone=True
        )
        return X, probe._replace(reach=probe.reach + la.size(own))

    limit = search(probe, jnp.zeros_like(A), active)
    drift, _, E, lead = folded(limit.mu)
    EX = la.each(limit.mu) * la.mm(E.mT, limit.X)
    spread = kernels.solve(la.eye(E) - la.mm(EX, E), la.block([[E.mT, la.mm(EX, drift)]]))
    drive, worst = jnp.split(spread, 2, -1)
    F, worst = drift + la.mm(E, worst), worst + lead
    return limit, _critical_angles(kernels, F, la.mm(E, drive), la.mm(worst.mT, worst))


def _critical_angles(kernels: Kernels, F: Array, drive: Array, output: Array) -> Array:
    """The angle of the pole that ends feasibility, once favouring low and once high angles.

    The slowest pole may belong to a narrow, low peak. But the worst-case loop's Hankel singular
    values go like `1/√(μ* − μ)` of each peak, whatever its width, so the leading eigenvector of the
    product of its Gramians lies in the right plane. There F is a rotation in the metric P.
    """
    reachable, P = kernels.stein(F.mT, drive)[0], kernels.stein(F, output)[0]
    tilt = la.eye(F)[None] + jnp.stack([F, -F]) / 2
    step = la.mm(tilt, reachable[None], tilt.mT, P[None])

    def iterate(_: Array, x: Array) -> Array:
        x = la.mm(step, x)
        return x / la.each(la.size(x))

    start = np.random.default_rng(0).normal(size=(1, 1, F.shape[-1], 1)).astype(F.dtype)
    x = lax.fori_loop(0, _POWER_STEPS, iterate, start + jnp.zeros_like(step[..., :1]))
    turned = la.mm(F[None], x)
    sine, cosine = (
        jnp.sqrt(abs(la.total(y * la.mm(P[None], y)))) for y in (turned - x, turned + x)
    )
    return jnp.nan_to_num(2 * jnp.arctan2(sine, cosine), nan=1.0)


def _peak(
    system: Sequence[Array], shift: Array | None, limit: Limit, angles: Array
) -> tuple[Array, Array, Array]:
    """Refine the peak by a parabola. Return its gain and angle, and whether it is the only one."""
    limits, guess = precision(angles), angles[0]
    width = jnp.minimum(jnp.sqrt(limit.distance / limits.offset), 1)
    step = width * limits.eps**0.25
    points = jnp.stack([guess - step, guess, guess + step, 0 * guess, 0 * guess + jnp.pi])
    grams = response.gram(
        [x[None] for x in system], points, None if shift is None else shift[None], refine=True
    )
    squares = jnp.maximum(lapack.eigh(jnp.nan_to_num(grams))[0], 0)
    below, middle, above, low, high = jnp.sqrt(squares[..., -1])

    slope, curvature = (above - below) / 2, above - 2 * middle + below
    move = jnp.where(abs(slope) < -2 * curvature, -slope / curvature, 0)
    inner, end = middle + slope * move / 2, jnp.maximum(low, high)
    at_end = end >= inner * (1 - 16 * limits.eps)
    angle = jnp.where(
        at_end, jnp.where(low >= high, 0, jnp.pi), jnp.clip(guess + move * step, 0, jnp.pi)
    )
    value = jnp.where(at_end, end, inner)

    rival = value * (1 - limits.offset)
    unique = (abs(angles[0] - angles[1]) <= width / 10) & (
        jnp.where(at_end, jnp.minimum(low, high), 0) < rival
    )
    if squares.shape[-1] > 1:
        unique &= jnp.sqrt(squares[1, :, -2]) < value * (1 - 100 * limits.offset)
    return value, angle, unique
