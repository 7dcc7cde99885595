"""The H∞ norm, without eigenvalues of a Hamiltonian.

The norm is the least level of the game without a control, which gives an upper bound. The
worst-case loop there names the peak's frequency, where the gain is a lower bound. They must meet.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control import contract
from safegap._control.hinf import cause, response
from safegap._control.hinf.search import search
from safegap._control.hinf.suboptimal import Game, Solution
from safegap._control.precision import precision
from safegap._control.riccati import balance, basis, diagnosis, expansion, mobius, stein
from safegap._control.riccati.inputs import finite, first_status
from safegap._control.status import Status
from safegap._linalg import Layout, precise

_CAUTION = 8  # the first trial over a bound from the Gramians, since a feasible trial says more
_SQUARINGS = 6  # of a matrix whose leading eigenvalue the tilt has set apart by a few percent
_PARABOLAS = 2  # the first guess can be off by a good part of the peak's width in float32
_TIED = 16  # rounding units by which a peak inside must beat one at an end


class _Peak(NamedTuple):
    frequency: Array
    square: Array
    """Of the gain."""
    simple: Array


def solve(
    la: Layout, discrete: bool, A: Array, B: Array, C: Array, D: Array | None = None
) -> contract.Norm:
    """Solve a tile of tasks. `kernels.portable.norm` describes the results."""
    D = la.zeros(A, la.shape(C)[0], la.shape(B)[1]) if D is None else D
    limits, valid, (n, p) = precision(A), finite(la, A, B, C, D), la.shape(B)
    A, B, C, D = (la.where(valid, x, 0) for x in (A, B, C, D))
    E, drive, cost = A - int(discrete) * la.eye(A), la.mm(B, la.t(B)), la.mm(la.t(C), C)
    d = balance.state_units(la, E, drive, cost)
    A, B, C = A * d / la.t(d), B / la.t(d), C * d
    E, drive, cost = (
        precise.add(A, -int(discrete) * la.eye(A)),
        la.mm(B, la.t(B)),
        la.mm(la.t(C), C),
    )
    sums = stein.sums(la, discrete, E.rounded, [cost], [drive])
    (X,), (gramian,), stable = sums.costs, sums.gramians, sums.stable

    # The Hankel singular values bound the norm on both sides (Glover, 1984).
    X, direct = la.symmetric(X), la.squared_norm(D)
    rough = la.inner(X, gramian) + direct
    silent = rough <= limits.eps * la.inner(abs(X), abs(gramian))
    output = la.block([[C, D]])
    cost = precise.product(la, la.t(output), output, la.zeros(A, 1, 1))
    game = Game(expansion.problem(la, discrete, A, B, cost), p)
    start, zero = basis.start(la, X, la.zeros(X, p, n)), jnp.zeros_like(rough)
    limit = search(la, discrete, game, start, zero, _CAUTION * rough, valid & stable & ~silent).best

    gain = functools.partial(response.squared_gain, la, discrete, E, B, C, D)
    peak = _peak(discrete, gain, *_critical_frequency(la, discrete, limit))
    meet = limit.feasible & (abs(limit.level - peak.square) <= limits.level * peak.square)
    status = first_status(
        (~valid, Status.NOT_FINITE),
        (diagnosis.unstable(la, discrete, E.rounded, sums), Status.UNSTABLE),
        (meet | stable & silent & (rough == 0), Status.OK),
        otherwise=Status.INACCURATE,
    )
    ok = status == Status.OK
    value = jnp.where(status == Status.UNSTABLE, jnp.inf, jnp.nan).astype(A.dtype)
    # A peak at infinity is D's own, and no pole comes with it.
    alone = (peak.frequency == jnp.inf) | limit.on_circle & cause.one_pole(la, discrete, limit)
    broad = limits.eps * sums.horizon < limits.derivative  # rounding A moves no pole too far
    return contract.Norm(
        value=jnp.where(ok, jnp.sqrt(peak.square), value),
        frequency=jnp.where(ok, peak.frequency, jnp.nan),
        status=status,
        ok=ok,
        differentiable=ok & meet & alone & broad & peak.simple,
    )


def _critical_frequency(la: Layout, discrete: bool, limit: Solution) -> tuple[Array, Array]:
    """The frequency of the pole that ends feasibility, and the width of its peak.

    The slowest pole may belong to a narrow, low peak. But the leading eigenvectors of the product
    of the worst-case loop's Gramians span the right plane, where the loop is a rotation in the
    metric P. A tilt towards low frequencies decides between peaks that tie.
    """
    Phi, P, eye = limit.Phi, la.normalised(limit.energy), la.eye(limit.Phi)
    tilt = eye + mobius.loop(la, discrete, Phi)[0] / 2
    reached = la.normalised(la.mm(tilt, limit.gramian, la.t(tilt)))
    states = lax.fori_loop(0, _SQUARINGS, lambda _, x: la.normalised(la.mm(x, P, x)), reached)

    def length(x: Array) -> Array:
        return jnp.sqrt(abs(la.inner(la.mm(x, states), la.mm(P, x))))

    frequency = length(Phi) / length(2 * eye + Phi if discrete else eye)
    frequency = 2 * jnp.arctan(frequency) if discrete else frequency
    # The pole's distance from the boundary is the width times the root of the relative offset.
    decay = la.inner(la.mm(limit.point.K, states), limit.point.K) / la.inner(states, limit.energy)
    width = decay / jnp.sqrt(limit.to_circle / limit.level)
    return jnp.nan_to_num(frequency, nan=1, posinf=1), jnp.minimum(width, 1) if discrete else width


def _peak(
    discrete: bool, gain: Callable[[Array], tuple[Array, Array]], guess: Array, width: Array
) -> _Peak:
    """Refine the guess by parabolas through `1/gain²`, then compare it with both ends."""
    limits, end = precision(guess), jnp.full_like(guess, jnp.pi if discrete else jnp.inf)
    step = jnp.fmax(width * limits.eps**0.25, guess * _TIED * limits.eps)

    def evaluate(k: Array, state: tuple[Array, _Peak]) -> tuple[Array, _Peak]:
        guess, _ = state
        nearby, ends = (
            jnp.stack([guess - step, guess, guess + step]),
            jnp.stack([0 * guess, guess, end]),
        )
        points = jnp.where(k < _PARABOLAS, nearby, ends)
        found = _Peak(points, *lax.map(gain, points))
        below, middle, above = 1 / found.square
        curvature = above - 2 * middle + below
        move = step * (below - above) / (2 * curvature)
        move = jnp.where((curvature > 0) & (abs(move) < width), move, 0)
        return jnp.minimum(abs(guess + move), end), found

    blank = jnp.zeros((3, *guess.shape), guess.dtype)
    _, found = lax.fori_loop(0, _PARABOLAS + 1, evaluate, (guess, _Peak(blank, blank, blank > 0)))
    low, inner, high = found.square
    at_end = ~(inner * (1 - _TIED * limits.eps) > jnp.maximum(low, high))
    frequency, square, simple = (
        jnp.where(at_end, jnp.where(low >= high, x[0], x[2]), x[1]) for x in found
    )
    return _Peak(
        frequency, square, simple & (jnp.minimum(low, high) < square * (1 - limits.offset))
    )
