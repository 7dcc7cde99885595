"""The suboptimal problem: the game at one level `t = γ²`, and what it proves of the least level.

The game is a Riccati equation with the inputs `[u; w]` and `−tI` added to w's cost. From a state
x₀, its value `f(t) = x₀ᵀXx₀` is a constant plus `∫ dρ(s)/(t − s)` over the spectrum of a symmetric
operator whose norm is the least level t*. So a feasible level bounds t* from below in two ways,
both of Rayleigh-Ritz type, which hold for any x₀ and are sharp for a good one:

- The margin `tI − DᵀXD` must stay definite, and f is convex. So a Newton step on the margin ends
  at or below t*. In continuous time the margin is `X⁻¹`, which is concave in 1/t.
- `t − t* ≤ −2f′/f″`. Where a pole reaches the stability boundary, f has a square-root singularity
  and that bound is four times the true distance.

For the game itself see Başar and Bernhard, H∞-Optimal Control and Related Minimax Design Problems
(1995), chapters 3 and 4.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from safegap._control.precision import precision
from safegap._control.riccati import basis, bounds, doubling, expansion, stein
from safegap._linalg import Layout, precise

# X's error feeds back through the disturbance. Below a loop gain of 1/4 an exact solution exists
# nearby, by Kantorovich's theorem; half of that leaves room for the terms of second order.
_FIRM = 1 / 8
_RESERVE = 1 / 8  # of each bound's distance, held back for the rounding in its own evaluation


class Game(NamedTuple):
    problem: expansion.Problem
    """On `[x; u; w]`, without the level."""
    disturbances: int
    sigma: Array | None = None
    """If given, solve for `Y = X(I + σX)⁻¹`, which stays finite where X does not. Then every X
    below stands for Y, and the gains act on `(I + σX)x`. It is for continuous time."""


class Solution(NamedTuple):
    level: Array
    point: basis.Point
    """X, and the K of `[u; w] = −Kx`. The matrices below are in its basis."""
    Phi: Array
    """The worst-case loop."""
    margin: Array
    """`tI − DᵀXD`, or `I − σY`."""
    energy: Array
    """`−dX/dt`: the energy of the worst disturbance from each state."""
    gramian: Array
    """Of the worst-case loop, driven by the disturbance."""
    solved: Array
    """The loop is stable, `X ⪰ 0` and the margin is definite."""
    feasible: Array
    """And that holds whatever X's error is."""
    accurate: Array
    """Refining X would gain nothing that matters."""
    to_margin: Array
    to_circle: Array
    """The two bounds on `t − t*`, as computed."""
    to_singular: Array
    """`to_margin`, sharpened by f's curvature. It is exact if f has a single pole."""
    lower: Array
    """A bound on t* with rounding counted."""
    clearance: Array
    """The margin's least eigenvalue, over what it is with no cost."""
    isolation: Array
    """The margin's least eigenvalue over its next, roughly."""
    sensitivity: Array
    """The relative change of the Gramians when the loop is rounded."""

    @property
    def on_circle(self) -> Array:
        return self.to_circle < self.to_margin


def at_level(la: Layout, problem: expansion.Problem, p: int, level: Array) -> expansion.Problem:
    """Add `−tI` to the cost of the last p inputs."""
    eye = la.eye(problem.cost.high)
    last = la.mm(la.part(eye, columns=slice(-p, None)), la.part(eye, slice(-p, None)))
    last = la.each(level) * last
    return problem._replace(
        cost=precise.add(problem.cost, -last), cost_terms=problem.cost_terms + last
    )


def solve(
    la: Layout,
    discrete: bool,
    game: Game,
    level: Array,
    start: basis.Point,
    active: Array,
    rising: Array,
) -> Solution:
    """Solve from `start`. With `rising`, that is the solution at a higher level."""
    bare = game.sigma is None
    if bare:  # Y is bounded, and needs no basis
        start = basis.adapted(la, start)
        game = game._replace(problem=basis.rebased(la, game.problem, start.basis))
    X, gains, local, extra = _corrected(la, discrete, game, level, start[1:3], active, rising)
    limits, eye, w = precision(X), la.eye(X), slice(-game.disturbances, None)
    B, worst = expansion.inputs(la, game.problem), la.part(gains, w)
    D, give = la.part(B, columns=w), -la.part(local.inverse, w, w)
    margin = -la.part(local.weight, w, w) if game.sigma is None else eye - game.sigma * X
    solved = active & la.semidefinite(X) & la.positive(margin)

    effort = la.mm(la.t(worst), worst)
    costs = effort, bounds.envelope(la, abs(local.residual) + local.noise)
    first = stein.sums(la, discrete, local.Phi, costs, [la.mm(D, give, la.t(D))], active=solved)
    (energy, Z), (gramian,), solved = first.costs, first.gramians, solved & first.reliable

    ahead = energy + la.mm(energy, local.Phi) if discrete else energy
    costs = _bending(la, B, local.inverse, worst, ahead, None if bare else extra)
    bend, bend_noise = stein.sums(la, discrete, local.Phi, costs, active=solved).costs
    # The states that the disturbance both reaches best and exploits best.
    reached = la.normalised(gramian)
    states = la.normalised(la.mm(reached, la.normalised(energy), reached))
    drift = limits.eps * first.horizon
    slope, curvature = la.inner(states, energy), la.inner(states, bend)
    curved = (slope > 0) & (curvature > 0)
    to_circle = jnp.where(curved, jnp.minimum(slope / curvature, level), level)
    circle_blur = jnp.where(curved, la.inner(states, Z) / slope, 0)
    sensitivity = jnp.where(curved, drift * la.inner(abs(states), abs(energy)) / slope, drift)

    weakest, isolation = _weakest(la, margin)
    if game.sigma is None:
        room, along = la.inner(weakest, margin), int(discrete) * la.mm(D, weakest, la.t(D))
        error = abs(la.inner(along, Z)) + limits.eps * la.inner(abs(weakest), abs(margin))
        slope, clear = la.trace(weakest) + la.inner(along, energy), error <= room / 2
    else:
        room, along = la.inner(weakest, la.mm(X, margin)), weakest
        error = abs(la.inner(weakest, Z)) + limits.eps * la.inner(abs(weakest), abs(X))
        slope = la.inner(weakest, energy) + room / level
        clear = la.total(game.sigma) * error <= la.inner(weakest, margin) / 2
    to_margin, margin_blur = jnp.where(room > 0, room / slope, level), error / slope

    to_singular = to_margin
    if discrete:  # a second step of Lanczos's method: f becomes its Padé approximant
        steep = to_margin * la.inner(along, bend) / la.inner(along, energy)
        steep, share = (
            jnp.where((steep > 0) & (steep < jnp.inf), steep, 0),
            la.trace(weakest) / slope,
        )
        root = jnp.sqrt((1 - steep) ** 2 + 4 * steep * jnp.maximum(1 - share, 0))
        to_singular = 2 * to_margin / (1 + steep + root)
    margin_doubt = drift * la.inner(abs(along), abs(energy)) / slope

    feedback = abs(la.inner(Z, gramian))

    def proven(distance: Array, blur: Array, doubt: Array) -> Array:
        reserve = (_RESERVE + 2 * feedback + 4 * abs(doubt)) * distance
        return level * (1 - 4 * limits.eps) - distance - reserve - 2 * abs(blur)

    # Rounding alone can give f a curvature, so the bound rests on the least that it can be.
    least_curvature = curvature - abs(la.inner(states, bend_noise))
    least_curvature -= drift * la.inner(abs(states), abs(bend))
    farthest = jnp.where(least_curvature > 0, to_circle * (curvature / least_curvature), level)
    lower = jnp.fmax(
        proven(farthest, circle_blur, sensitivity), proven(to_margin, margin_blur, margin_doubt)
    )
    feasible = solved & (feedback < _FIRM) & clear
    return Solution(
        level=level,
        point=start._replace(X=X, K=gains),
        Phi=local.Phi,
        margin=margin,
        energy=energy,
        gramian=gramian,
        solved=solved,
        feasible=feasible,
        accurate=la.trace(Z) <= limits.easy / 10 * la.trace(X),
        to_margin=to_margin,
        to_circle=to_circle,
        to_singular=to_singular,
        lower=jnp.where(feasible, jnp.fmax(lower, 0), 0),
        clearance=la.inner(weakest, margin) / la.trace(weakest) / (level if bare else 1),
        isolation=isolation,
        sensitivity=sensitivity,
    )


def _corrected(
    la: Layout,
    discrete: bool,
    game: Game,
    level: Array,
    start: tuple[Array, Array],
    active: Array,
    rising: Array,
) -> tuple[Array, Array, expansion.Local, Array]:
    """One step of defect correction. Return X, the gains, the expansion and what σ adds to G."""
    (X, gains), sigma = start, game.sigma
    problem, limits = at_level(la, game.problem, game.disturbances, level), precision(X)
    B, n, extra = expansion.inputs(la, problem), la.shape(X)[0], jnp.zeros_like(X)
    if sigma is None:
        local, _ = expansion.around(la, discrete, problem, X, gains)
    else:
        # Y's equation is X's with `(I − σY)x` for x: that is, with n more inputs, held at `−σYx`.
        def widened(x: Array) -> Array:
            return la.block([[x, la.part(x, columns=slice(n))]])

        plant, cost = problem.plant.map(widened), problem.cost.map(widened)
        cost = cost.map(lambda x: widened(la.t(x)))
        wide = expansion.Problem(plant, cost, problem.shift, abs(plant.high), abs(cost.high))
        local, missed = expansion.around(la, False, wide, X, la.block([[gains], [sigma * X]]), n)
        local = local._replace(Phi=local.Phi - sigma * missed)
        A, Q = (la.part(x.high, slice(n), slice(n)) for x in (plant, cost))
        extra = sigma * (A + la.t(A) - sigma * Q)

    G = expansion.coupling(la, B, local) + extra
    # X may fall by the start's own error, which in its basis is up to `eps^¼` of it.
    fall = jnp.where(rising, limits.eps**0.2 * abs(la.trace(X)), jnp.inf)
    Y = doubling.solve(la, discrete, local.Phi, G, local.residual, active, fall=fall)
    local = expansion.moved(la, discrete, B, local, Y)
    if sigma is not None:
        pull, slip = la.mm(extra, Y), la.mm(abs(Y), abs(extra), abs(Y))
        local = local._replace(
            Phi=local.Phi - pull,
            residual=local.residual - la.mm(Y, pull),
            noise=local.noise + expansion.ROUNDINGS * limits.eps * slip,
        )
    return X + Y, gains + local.step, local, extra


def _bending(
    la: Layout, B: Array, inverse: Array, worst: Array, ahead: Array, extra: Array | None
) -> tuple[Array, Array]:
    """The cost whose sum along the loop is half of d²X/dt², and a bound on its rounding.

    It comes from the change of the gains with the level. G stays in factors: rounding it would
    give the inputs a hold on a slow mode that they barely reach, where the energy is large.
    """
    w, unit = slice(-la.shape(worst)[0], None), expansion.ROUNDINGS * precision(B).eps
    pull, slip = la.mm(la.t(B), ahead), unit * la.mm(la.t(abs(B)), abs(ahead))
    lead = la.mm(la.part(inverse, columns=w), worst)
    cost = la.mm(la.t(pull), 2 * lead - la.mm(inverse, pull)) - la.mm(la.t(worst), la.part(lead, w))
    noise = 2 * la.mm(la.t(slip), abs(lead) + la.mm(abs(inverse), abs(pull) + slip))
    if extra is not None:
        cost -= la.mm(la.t(ahead), extra, ahead)
        noise += unit * la.mm(la.t(abs(ahead)), abs(extra), abs(ahead))
    return cost, bounds.envelope(la, la.symmetric(noise))


def _weakest(la: Layout, margin: Array) -> tuple[Array, Array]:
    """Nearly the projector on the least eigenvalue's direction, and `Solution.isolation`."""
    inverse = la.solve(margin, la.eye(margin))
    inverse = inverse / la.each(la.trace(inverse))
    square = la.mm(inverse, la.t(inverse))
    fourth = la.mm(square, square)
    return la.normalised(la.mm(fourth, fourth)), (1 - la.trace(square)) / 2
