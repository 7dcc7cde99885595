"""The H∞ game from its inputs to its status: LQR, the search, the controller and its proof."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._control import contract
from safegap._control.hinf import bounded_real, cause, half_step
from safegap._control.hinf.search import Found, search
from safegap._control.hinf.suboptimal import Game, Solution
from safegap._control.precision import precision
from safegap._control.riccati import balance, basis, careful, expansion
from safegap._control.riccati.certificate import Judged
from safegap._control.riccati.inputs import first_status, input_status
from safegap._control.status import Status
from safegap._linalg import Layout, precise

_USED = 1.8  # of the promise on γ, as a relative change of γ²: 2 would leave nothing for rounding
_CAUTION = 4  # the first trial over LQR's rough gain, since a feasible trial says more
_CANCELLING = 16  # roundings, about, in forming the outer solution


def solve(la: Layout, discrete: bool, full: bool, least: bool, *operands: Array) -> contract.Game:
    """Solve a tile of tasks. `kernels.portable.game` describes the operands and results."""
    first, *rest = (la.part(x, slice(1), slice(1)) for x in operands)
    zero = jnp.zeros_like(la.total(sum(rest, first)))
    A, B, D, Q, R, level = (x + la.each(zero) for x in operands)
    limits, (n, m), p, halved = precision(A), la.shape(B), la.shape(D)[1], full and discrete
    status = input_status(la, Q, R, A, B, D, jnp.where(jnp.isnan(level), level, 0))
    Q, R, level = la.symmetric(Q), la.symmetric(R), la.total(level)
    definite = la.semidefinite(Q) & la.positive(R)
    status = jnp.where((status == Status.OK) & ~definite, jnp.int32(Status.NOT_DEFINITE), status)

    d, e = units = balance.riccati_units(la, discrete, A, B, Q, R)
    dt, et = la.t(d), la.t(e)
    A, B, D, Q, R = A * d / dt, B * e / dt, D / dt, Q * d * dt, R * e * et
    lqr, status = careful.solve_balanced(la, discrete, (A, B, Q, R, 0 * B), units, status)
    unit, harmless = _disturbance_unit(la, discrete, D, lqr)
    D = D / la.each(unit)
    cost = la.block([[Q, la.zeros(A, n, m + p)], [la.zeros(A, m, n), R, la.zeros(A, m, p)]])
    cost = la.block([[cost], [la.zeros(A, p, n + m + p)]])
    problem = expansion.problem(la, discrete, A, la.block([[B, D]]), cost)
    game, X, K = _posed(la, discrete, halved, problem, (B, R), lqr)

    # Beyond this level the game is LQR to the last digit, and an infinite one is solved there.
    highest, sound = limits.eps**-2, status == Status.OK

    def run(gamma: Array, active: Array) -> Found:
        goal = jnp.where(harmless, highest, jnp.minimum((gamma / unit) ** 2, highest))
        start = basis.start(la, X, la.block([[K], [la.zeros(A, p, n)]]))
        return search(la, discrete, game, start, goal, zero + _CAUTION, active)

    if least:
        limit, design, gamma = _least_then_slack(la, run, sound, harmless, unit, level)
    else:
        gamma = level
        limit = design = run(jnp.maximum(gamma, unit * limits.eps), sound & (gamma > 0))
    lower = unit * jnp.sqrt(jnp.where(harmless, 0, jnp.maximum(limit.lower, design.lower)))
    limit, design, bound = limit.best, design.best, limit.lower
    bracketed = harmless | (limit.level - bound <= _USED * limits.level * limit.level)
    bracketed = bracketed & limit.feasible if least else sound
    at_limit = (level == 0) & ~harmless & least
    unbounded = at_limit & ~limit.on_circle & (not discrete)

    claim = jnp.where(harmless, highest, jnp.minimum((gamma / unit) ** 2, highest))
    claim *= 1 + _USED * limits.level
    X, K, Kw, start = _controller(la, game, halved, (A, D, Q), design, claim)
    T = la.block([[la.eye(A), la.zeros(A, n, p)], [-K, -Kw], [la.zeros(A, p, n), la.eye(D)]])
    wanted = bracketed & design.feasible & (design.level <= claim) & ~unbounded
    loop = expansion.substituted(la, problem, T)
    status = first_status(
        (~sound, status),
        ((gamma <= lower) & ~(harmless & least) & (bracketed | (not least)), Status.INFEASIBLE),
        (bracketed & unbounded, Status.NEEDS_SLACK),
        (bounded_real.achieves(la, discrete, loop, claim, start, wanted), Status.OK),
        otherwise=Status.INACCURATE,
    )

    ok = status == Status.OK
    solved = ok | (status == Status.NEEDS_SLACK)
    smooth = solved & lqr.conditioned & (at_limit | cause.survives_rounding(la, design))
    if least:
        smooth &= ~harmless & cause.single(la, discrete, limit)
        smooth &= cause.resolved(la, limit)
        smooth &= at_limit | cause.follows(la, limit, design, halved or not discrete)
    if halved:  # the rule forms X from Y, where terms of the size of A² cancel
        smooth &= limits.eps * la.squared_norm(A) < limits.derivative / _CANCELLING
    steady = cause.settled(la, discrete, limit) | ~at_limit | unbounded if least else smooth
    return contract.Game(
        gamma=jnp.where(solved, gamma, jnp.nan),
        gamma_lower=jnp.where(sound | (status == Status.INACCURATE), lower, jnp.nan),
        X=la.where(ok, X / d / dt, jnp.nan),
        K=la.where(ok, K * et / d, jnp.nan),
        Kw=la.where(ok, Kw * et * la.each(unit), jnp.nan),
        status=status,
        ok=ok,
        differentiable=smooth & steady,
        least=jnp.where(harmless, 0, unit * jnp.sqrt(limit.level)),
        on_circle=limit.on_circle,
        least_Y=basis.restored(la, limit.point)[0] / d / dt,
        Y=basis.restored(la, design.point)[0] / d / dt,
        sigma=0 * d if game.sigma is None else game.sigma * d * d,
        smooth_level=smooth,
    )


def _disturbance_unit(la: Layout, discrete: bool, D: Array, lqr: Judged) -> tuple[Array, Array]:
    """A power of two near LQR's gain from w to z, and whether that gain is zero but for noise."""
    reach, terms = la.inner(D, la.mm(lqr.X, D)), la.inner(abs(D), la.mm(abs(lqr.X), abs(D)))
    rate = jnp.sqrt(la.squared_norm(lqr.Phi) / la.shape(D)[0])
    harmless = reach <= precision(D).eps * terms
    gain = jnp.sqrt(reach / (jnp.minimum(rate, 1) if discrete else rate))
    return jnp.where(harmless, 1, precise.power_of_two(gain)), harmless


def _posed(
    la: Layout,
    discrete: bool,
    halved: bool,
    problem: expansion.Problem,
    control: tuple[Array, Array],
    lqr: Judged,
) -> tuple[Game, Array, Array]:
    """The game that the search solves, with its X and K when there is no disturbance."""
    (B, R), X, K = control, lqr.X, lqr.K
    (n, m), eye = la.shape(B), la.eye(X)
    p = la.shape(problem.cost.high)[0] - n - m
    if halved:
        pull = la.mm(la.t(B), X)
        K = la.solve(R + la.mm(pull, B), pull)
        kept = eye - la.mm(B, K)
        Y = la.symmetric(la.mm(la.t(kept), X, kept) + la.mm(la.t(K), R, K))
        return Game(half_step.posed(la, problem, B), p), Y, K
    if discrete:
        return Game(problem, p), X, K
    sigma = la.each(precise.power_of_two(jnp.where(la.size(X) > 0, 1 / la.size(X), 1)))
    shrink = la.solve(eye + sigma * X, eye)
    return Game(problem, p, sigma), la.symmetric(la.mm(X, shrink)), la.mm(K, shrink)


def _least_then_slack(
    la: Layout,
    run: Callable[[Array, Array], Found],
    active: Array,
    harmless: Array,
    unit: Array,
    slack: Array,
) -> tuple[Found, Found, Array]:
    """Search for the limit, then at the level that slack gives, in one loop to compile once."""
    run = jax.jit(run)

    def eased(limit: Found) -> Array:
        return jnp.where(harmless, 0, (1 + slack) * (unit * jnp.sqrt(limit.best.level)))

    def stage(k: Array, state: tuple[Found, Found]) -> tuple[Found, Found]:
        limit, design = state
        again = limit.best.feasible & (slack != 0) & (eased(limit) > 0)
        wanted = jnp.where(k == 0, active, again)
        found = run(jnp.where(k == 0, 0, eased(limit)), wanted)
        return la.choose(wanted & (k == 0), found, limit), la.choose(wanted, found, design)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(run, slack, active))
    limit, design = lax.fori_loop(0, 2, stage, (blank, blank))
    return limit, design, eased(limit)


def _controller(
    la: Layout,
    game: Game,
    halved: bool,
    matrices: tuple[Array, ...],
    design: Solution,
    claim: Array,
) -> tuple[Array, Array, Array, basis.Point]:
    """Return X, K and Kw, and a point from which to prove that they achieve the level `claim`."""
    (A, D, Q), p, margin, point = matrices, game.disturbances, design.margin, design.point
    point = point._replace(K=la.part(point.K, slice(-p)))
    m, n = la.shape(point.K)
    X, K = basis.restored(la, point)
    Kw, start = la.zeros(X, m, p), point._replace(K=la.zeros(X, p, n))
    if halved:
        T, wider = point.basis, margin + la.each(claim - design.level) * la.eye(D)
        A_new, D_new = la.solve(T, la.mm(A, T)), la.solve(T, D)
        outer = half_step.value(la, la.solve, A_new, D_new, la.mm(la.t(T), Q, T), point.X, wider)
        X = half_step.value(la, la.solve, A, D, Q, X, margin)
        return X, la.mm(K, A), la.mm(K, D), start._replace(X=outer)
    if game.sigma is not None:
        both = la.solve(margin, la.block([[point.X, la.t(point.K)]]))
        X = la.symmetric(la.part(both, columns=slice(n)))
        return X, la.t(la.part(both, columns=slice(n, None))), Kw, start._replace(X=X)
    return X, K, Kw, start
