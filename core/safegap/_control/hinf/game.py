"""The state-feedback H∞ game, at a given level or at the least one.

Every route takes `(A, B, D, Q, R)`, and a sixth stack with γ if that is given.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from safegap._control.hinf.search import Limit, search
from safegap._control.precision import precision
from safegap._control.riccati import balance, careful, doubling
from safegap._control.riccati.certificate import first_status, game_inputs, input_status
from safegap._control.riccati.steps import KernelLayout, Kernels, Probe
from safegap._control.status import Status
from safegap._linalg import DENSE as la
from safegap._linalg import tiles

Prober = Callable[[Array, Array, Array], tuple[Array, Probe]]


class Solution(NamedTuple):
    gamma: Array
    X: Array
    """In continuous time this is `Y = X(I + ΣX)⁻¹`, which stays finite where X does not."""
    K: Array
    sigma: Array
    """The diagonal of Σ, as a row. It is zero in discrete time."""
    status: Array
    on_circle: Array
    differentiable: Array


class Found(NamedTuple):
    """What a route finds, from which `conclude` makes the solution."""

    limit: Limit
    K: Array
    F: Array
    """The worst-case loop, in discrete time and in any coordinates."""
    sigma: Array
    status: Array


def fast(kernels: Kernels, *game: Array) -> tuple[Found, Array]:
    """Solve in discrete time by plain doubling. Also return which tasks that leaves open."""
    A, B, D, Q, R, *given = game
    tasks = tiles.count(*game)
    G = la.mm(B, kernels.solve(la.symmetric(R), B.mT))

    def probe(mu: Array, active: Array, X: Array) -> tuple[Array, Probe]:
        return kernels.probe((A, G, Q, D), mu, mu, active, X, monotone=True)

    X, every = jnp.zeros((tasks, *A.shape[1:]), A.dtype), jnp.ones(tasks, bool)
    # Where a given level fails, an easy LQR solution shows that the level is to blame.
    limit = _at_level(probe, X, every, given[0], retreat=True) if given else search(probe, X, every)
    K, F, evidence = kernels.certify(A, B, D, Q, R, limit.X, _finite(limit.mu))
    easy = evidence.easy & (~jnp.isnan(given[0][:, 0, 0]) if given else limit.located)
    status = jnp.where(limit.located, Status.OK, Status.INFEASIBLE).astype(jnp.int32)
    return Found(limit, K, F, jnp.zeros_like(limit.X[:, :1]), status), ~easy


def careful_route(kernels: Kernels, discrete: bool, *game: Array) -> Found:
    """Solve in discrete time by defect correction, from the LQR solution upwards."""
    lqr = careful.solve(kernels, discrete, game[0], game[1], game[3], game[4])
    (A, B, D, Q, R), start, units, status = _prepared(discrete, game, lqr)
    given, active = game[5:], status == Status.OK

    def around(mu: Array, X: Array) -> careful.Local:
        inputs, weight = game_inputs(la, B, D, R, mu)
        return careful.around(kernels, discrete, A, inputs, Q, weight, 0 * inputs, X)

    def probe(mu: Array, active: Array, start: Array) -> tuple[Array, Probe]:
        # Beyond the limit doubling is chaotic, and may seem to settle. It will not do so twice.
        def correct(k: Array, state: tuple[Array, Probe]) -> tuple[Array, Probe]:
            X, old = state
            again = active & ((k == 0) | old.feasible)
            X, new = kernels.probe((*around(mu, X)[:3], D), 0 * mu, mu, again, X, base=X)
            return X, jax.tree.map(functools.partial(jnp.where, again), new, old)

        X, probe = lax.fori_loop(0, 2, correct, (start, Probe.blank(start)))
        return la.where(probe.feasible, X, start), probe._replace(reach=_reach(D, X))

    limit = _at_level(probe, start, active, given[0]) if given else search(probe, start, active)
    # The last probe has checked the definiteness conditions.
    local = around(_finite(limit.mu), limit.X)
    K = local.K[:, : B.shape[-1]]
    stable = kernels.amplification(jnp.concat([local.F, A - la.mm(B, K)])) < jnp.inf
    certified = stable.reshape(2, -1).all(0) & _small(local.H, local.size)
    status = _verdict(status, limit, certified, given)
    return _restored(Found(limit, K, local.F, 0 * units[0], status), *units)


def continuous(kernels: Kernels, lqr: careful.Solution, *game: Array) -> Found:
    """Solve in continuous time, for `Y = X(I + σX)⁻¹`, from the LQR solution upwards.

    X grows without bound at one kind of limit. There `I − σY` turns singular, like a margin.
    """
    (A, B, D, Q, R), X, units, status = _prepared(False, game, lqr)
    given, active, solver = game[5:], status == Status.OK, KernelLayout(kernels)
    weighted = solver.solve(R, B.mT)
    control, spread, eye = la.mm(B, weighted), la.mm(D, D.mT), la.eye(A)
    sigma = jnp.where(la.size(X) > 0, 1 / la.size(X), 1)
    shift = doubling.cayley_shift(la, A - la.mm(control, X))
    reach = _reach(D, X) / shift
    drift, control = bounded_form(A, control, Q, la.each(sigma) * eye)
    base = la.symmetric(solver.solve(eye + la.each(sigma) * X, X))

    def probe(mu: Array, active: Array, Y: Array) -> tuple[Array, Probe]:
        # Around LQR's solution, the residual at μ is the disturbance's term alone.
        G, H = control - la.each(mu) * spread, la.each(mu) * la.mm(base, spread, base)
        equation = doubling.cayley(solver, drift - la.mm(G, base), G, H, shift)
        Y, probe = kernels.probe((*equation, eye), 0 * mu, sigma, active, Y, base=base)
        return Y, probe._replace(reach=reach)

    limit = _at_level(probe, base, active, given[0]) if given else search(probe, base, active)
    Y, G = limit.X, control - la.each(_finite(limit.mu)) * spread
    ahead, spent = la.mm(Y, drift), la.mm(Y, G, Y)
    size = 2 * la.size(ahead) + la.size(la.mm(abs(Y), abs(G), abs(Y))) + la.size(Q)
    K = la.mm(weighted, solver.solve(eye - la.each(sigma) * Y, Y))
    loops = doubling.cayley_loop(solver, jnp.concatenate([drift - la.mm(G, Y), A - la.mm(B, K)]))[0]
    stable = (kernels.amplification(loops) < jnp.inf).reshape(2, -1)
    unbounded = ~limit.on_circle & (limit.mu < jnp.inf) & (not given)
    certified = stable[0] & (stable[1] | unbounded) & _small(ahead + ahead.mT - spent + Q, size)
    status = _verdict(status, limit, certified, given)
    status = jnp.where((status == Status.OK) & unbounded, Status.NEEDS_SLACK, status)
    sigma = la.each(sigma) + 0 * units[0]
    return _restored(Found(limit, K, loops[: len(Y)], sigma, status), *units)


def bounded_form(A: Array, G: Array, Q: Array, Sigma: Array) -> tuple[Array, Array]:
    """Return the A and G for which `Y = X(I + ΣX)⁻¹` solves the CARE that X does for these."""
    turned = la.mm(A, Sigma)
    return A - la.mm(Sigma, Q), G + turned + turned.mT - la.mm(Sigma, Q, Sigma)


def _prepared(
    discrete: bool, game: tuple[Array, ...], lqr: careful.Solution
) -> tuple[tuple[Array, ...], Array, tuple[Array, Array], Array]:
    """Return the balanced game and LQR solution, the units, and what has already gone wrong."""
    A, B, D, Q, R, *given = (tiles.spread(x, tiles.count(*game)) for x in game)
    levels = [jnp.where(jnp.isnan(gamma), gamma, 0) for gamma in given]  # infinity means LQR
    status = input_status(Q, R, A, B, D, *levels, game=True)
    status = jnp.where(status == Status.OK, lqr.status, status)
    Q, R = la.symmetric(Q), la.symmetric(R)
    d, e = balance.riccati_units(A, B, Q, R, discrete)
    balanced = (A * d / d.mT, B * e / d.mT, D / d.mT, Q * d * d.mT, R * e * e.mT)
    return balanced, lqr.X * d * d.mT, (d, e), status


def _restored(found: Found, d: Array, e: Array) -> Found:
    limit = found.limit._replace(X=found.limit.X / d / d.mT)
    return found._replace(limit=limit, K=found.K * e.mT / d, sigma=found.sigma * d * d)


def _at_level(probe: Prober, X: Array, active: Array, gamma: Array, retreat: bool = False) -> Limit:
    """Probe a given level. With `retreat`, X is LQR's solution where that level is infeasible."""
    gamma = tiles.spread(gamma[:, 0, 0], len(X))
    mu = jnp.where(gamma > 0, 1 / gamma**2, jnp.nan)

    def step(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        X, feasible = state
        X, found = probe(jnp.where(k == 0, mu, 0), active & ~feasible, X)
        return X, feasible | (k == 0) & active & found.feasible

    X, feasible = lax.fori_loop(0, 1 + retreat, step, (X, jnp.zeros_like(active)))
    zero = jnp.zeros_like(mu)
    return Limit(jnp.where(feasible, mu, 0), X, feasible, zero > 0, zero, zero, zero)


def _finite(mu: Array) -> Array:
    """Where the disturbance costs nothing, the solution at every level is LQR's."""
    return jnp.where(mu < jnp.inf, mu, 0)


def _reach(D: Array, X: Array) -> Array:
    """The size of `DᵀXD`, or zero if that is rounding noise."""
    reach = la.size(la.mm(D.mT, X, D))
    return jnp.where(
        reach > 4 * precision(X).eps * la.size(la.mm(abs(D.mT), abs(X), abs(D))), reach, 0
    )


def _small(residual: Array, size: Array) -> Array:
    return la.size(residual) <= precision(size).easy * size


def _verdict(status: Array, limit: Limit, certified: Array, given: object) -> Array:
    return first_status(
        (status != Status.OK, status),
        (~limit.located, Status.INFEASIBLE if given else Status.INACCURATE),
        (~certified, Status.INACCURATE),
        otherwise=Status.OK,
    )


def conclude(kernels: Kernels, found: Found, given: bool) -> Solution:
    """Blank the failed tasks, and find which have a derivative. A given γ is the caller's."""
    limit, K, F, sigma, status = found
    solved = (status == Status.OK) | (status == Status.NEEDS_SLACK)
    on_circle = solved & limit.on_circle
    differentiable = (
        solved if given else solved & _simple(kernels, limit, la.where(on_circle, F, 0))
    )
    gamma = jnp.where(solved, lax.rsqrt(limit.mu), jnp.nan)
    X, K = la.where(solved, limit.X, jnp.nan), la.where(solved, K, jnp.nan)
    return Solution(gamma, X, K, sigma, status, on_circle, differentiable)


def _simple(kernels: Kernels, limit: Limit, F: Array) -> Array:
    """Whether one cause ends feasibility. Where two tie, the least γ or its gain has a kink.

    One pole or pair near the circle dominates the loop's Gramians, whatever drives them. Two are
    weighted differently by different drives.
    """
    n, blur = F.shape[-1], precision(F).offset ** 0.25
    roots = np.random.default_rng(0).normal(size=(2, n, n)) * np.geomspace(1, 0.1, n)
    drives = jnp.asarray(roots @ roots.mT, F.dtype)
    first, second = lax.map(lambda drive: kernels.stein(F, drive[None])[0], drives)
    first, second = first / la.each(la.size(first)), second / la.each(la.size(second))
    one_pole = (la.size(first - second) < 2 * blur) & (limit.margin**2 > 4 * limit.distance)
    return jnp.where(limit.on_circle, one_pole, limit.isolation > 1 - blur) & (limit.mu < jnp.inf)
