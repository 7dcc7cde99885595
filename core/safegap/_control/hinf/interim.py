"""The algorithms, arranged as the back ends' contract wants them."""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

from safegap._control import contract
from safegap._control.hinf import game as games
from safegap._control.hinf import half_step
from safegap._control.hinf import norm as norms
from safegap._control.precision import precision
from safegap._control.riccati import careful, doubling
from safegap._control.riccati import lyapunov as lyapunovs
from safegap._control.riccati.certificate import Evidence, input_status, residuals
from safegap._control.riccati.steps import KernelLayout, Kernels, stable_lyapunov, standard_form
from safegap._control.status import Status
from safegap._linalg import DENSE as la
from safegap._linalg import tiles


def _finish(
    kernels: Kernels, route: Any, discrete: bool, stacks: Any, hard: Array, fast: Any
) -> Any:
    again = functools.partial(route, dataclasses.replace(kernels, lanes=False), discrete)
    return tiles.over_chosen(again, stacks, kernels.careful_tile(stacks[0].shape[-1]), hard, fast)


def riccati(on_cpu: bool, discrete: bool, *stacks: Array) -> contract.Riccati:
    kernels = Kernels(on_cpu)
    X, K, evidence = kernels.dare(*stacks) if discrete else _care(kernels, *stacks)
    fast = careful.Solution(X, K, evidence.residual, jnp.zeros(len(X), jnp.int32))
    X, K, residual, status = _finish(kernels, careful.solve, discrete, stacks, ~evidence.easy, fast)
    Phi = stacks[0] - discrete * la.eye(X) - la.mm(stacks[1], K)
    return contract.Riccati(X, K, Phi, residual, status, status == 0, status == 0)


def lyapunov(on_cpu: bool, discrete: bool, F: Array, C: Array) -> contract.Lyapunov:
    tasks = tiles.count(F, C)
    blank = lyapunovs._Solution(
        jnp.zeros((tasks, *F.shape[1:]), F.dtype), jnp.zeros(tasks, jnp.int32)
    )
    X, status = _finish(
        Kernels(on_cpu), lyapunovs._refine, discrete, (F, C), blank.status == 0, blank
    )
    X = la.where(la.asymmetry(C) <= 100 * precision(C).eps, la.symmetric(X), X)
    return contract.Lyapunov(X, status, status == 0, status == 0)


def stein(on_cpu: bool, discrete: bool, Phi: Array, C: Array) -> Array:
    return stable_lyapunov(Kernels(on_cpu), discrete, Phi + discrete * la.eye(Phi), C)[0]


def _design(on_cpu: bool, discrete: bool, *stacks: Array) -> games.Solution:
    kernels = Kernels(on_cpu)
    if discrete:
        found, hard = games.fast(kernels, *stacks)
        found = _finish(kernels, games.careful_route, True, stacks, hard, found)
    else:
        lqr = riccati(on_cpu, False, *stacks[:2], *stacks[3:5])
        found = games.continuous(kernels, careful.Solution(*lqr[:2], *lqr[3:5]), *stacks)
    return games.conclude(kernels, found, given=len(stacks) == 6)


def game(on_cpu: bool, discrete: bool, full: bool, least: bool, *stacks: Array) -> contract.Game:
    A, B, D, Q, R, level = stacks
    solve, problem, tasks = Kernels(on_cpu).solve, stacks[:5], tiles.count(*stacks)
    flaw, inner = input_status(Q, R, A, B, D, game=True), half_step.inner(solve, A, B, Q, R)
    if full and discrete:
        problem = (inner.E + la.eye(A), inner.B, D, inner.Q, inner.R)
    problem = (tiles.spread(problem[0], tasks), *problem[1:])
    if least:
        first = _design(on_cpu, discrete, *problem)
        again = (first.gamma > 0) & (level[:, 0, 0] != 0)
        gamma = jnp.where(again, (1 + level[:, 0, 0]) * first.gamma, first.gamma)
        eased = _design(on_cpu, discrete, *problem, la.each(jnp.where(again, gamma, jnp.inf)))
        found = careful._choose(again, eased, first)
    else:
        first = found = _design(on_cpu, discrete, *problem, level)
        gamma = level[:, 0, 0]
    status = jnp.where(flaw == 0, found.status, flaw)
    ok, X, K, Kw = status == 0, found.X, found.K, 0 * la.mm(B.mT, D)
    solved = ok | (status == Status.NEEDS_SLACK)
    if not discrete:
        X = la.symmetric(solve(la.eye(X) - X * found.sigma, X))
        K = solve(la.symmetric(R), la.mm(B.mT, X))
    elif full:
        X, K, Kw = half_step.outer(
            solve, A, D, Q, jnp.where(gamma > 0, 1 / gamma, 0), X, K + inner.L
        )
    X, K, Kw = (la.where(ok, x, jnp.nan) for x in (X, K, Kw))
    lower = jnp.where(solved, first.gamma * (1 - precision(X).offset) * least, jnp.nan)
    smooth = solved & found.differentiable & first.differentiable
    extras = first.gamma, first.on_circle, first.X, found.X, first.sigma
    return contract.Game(
        jnp.where(solved, gamma, jnp.nan), lower, X, K, Kw, status, ok, smooth, *extras
    )


def norm(on_cpu: bool, discrete: bool, *stacks: Array) -> contract.Norm:
    size = max(1, (2**16 if on_cpu else 2**22) // stacks[0].shape[-1] ** 2)
    evaluate = functools.partial(norms._evaluate, Kernels(on_cpu), discrete)
    value, angle, shift, status, smooth = tiles.over_all(evaluate, stacks, size)
    if not discrete:
        angle = jnp.where(angle < jnp.pi, shift * jnp.tan(angle / 2), jnp.inf)
    return contract.Norm(value, jnp.where(status == 0, angle, jnp.nan), status, status == 0, smooth)


def _care(
    kernels: Kernels, A: Array, B: Array, Q: Array, R: Array, S: Array | None = None
) -> tuple[Array, Array, Evidence]:
    la = KernelLayout(kernels)
    asymmetry = la.asymmetry(Q) + la.asymmetry(R)
    Q, R = la.symmetric(Q), la.symmetric(R)
    equation = standard_form(la, A, B, Q, R, S)
    shift = doubling.cayley_shift(la, *equation)
    X, _ = kernels.riccati(*doubling.cayley(la, *equation, shift))
    pull = la.mm(la.t(B), X) if S is None else la.mm(la.t(B), X) + la.t(S)
    K = la.solve(R, pull)
    drift, spent = la.mm(X, A), la.mm(la.t(pull), K)
    error = drift + la.t(drift) - spent + Q
    size = 2 * la.size(drift) + la.size(spent) + la.size(Q)
    F, E = doubling.cayley_loop(la, A - la.mm(B, K))
    # EᵀCE is a residual's counterpart in discrete time, where it compares with X.
    scaled = residuals(la, la.mm(la.t(E), error, E), size, abs(X))[1]
    relative = residuals(la, error, size, abs(X))[0]
    return X, K, Evidence(relative, scaled, kernels.amplification(F), asymmetry)
