"""The Riccati equation around a point, with a bound on the rounding of everything computed.

Around any X, the error `Y = X* − X` solves a Riccati equation whose A is the closed loop at X and
whose constant term is X's residual (Mehrmann and Tan, "Defect correction methods for the solution
of algebraic Riccati equations", IEEE Transactions on Automatic Control 33, 1988). That needs no
inverse of R, and finds the stabilizing root from almost any start.

The residual is written on the closed loop, `ΦᵀX + XΦ + hΦᵀXΦ + Q − SK − KᵀSᵀ + KᵀRK`, whose terms
do not cancel for a large pole or for fast sampling. An error in K enters it to second order.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from safegap._control.precision import precision
from safegap._linalg import Layout, precise
from safegap._linalg.precise import Pair

ROUNDINGS = 3
"""Rounding units counted for a term: it passes through up to three products."""


class Problem(NamedTuple):
    """The dynamics `[A − shift I, B]`, and the cost `[Q, S; Sᵀ, R]`, both on `[x; u]`."""

    plant: Pair
    cost: Pair
    shift: Array
    """In discrete time, 1 where that makes A smaller and else 0. In continuous time it is 1, as
    the identity stands beside X, though nothing is taken from A."""
    plant_terms: Array
    cost_terms: Array
    """The magnitudes of what was summed in each entry, to which its rounding is relative."""


class Local(NamedTuple):
    """The equation of the error, at the gain that is best for the point."""

    Phi: Array
    residual: Array
    weight: Array
    """`R + hBᵀXB`."""
    inverse: Array
    """Of the weight."""
    step: Array
    """From the gain that the expansion started with to the best one."""
    noise: Array
    """An entrywise bound on the rounding in the residual."""
    gain_noise: Array
    """The same for `weight · K`."""


def problem(la: Layout, discrete: bool, A: Array, B: Array, cost: Pair | Array) -> Problem:
    near = la.size(A - la.eye(A)) < la.size(A)
    shift = la.each(near.astype(A.dtype) if discrete else jnp.ones_like(near, A.dtype))
    E = precise.add(A, -shift * la.eye(A)) if discrete else A
    plant, cost = precise.block(la, [[E, B]]), precise.pair(cost)
    return Problem(plant, cost, shift, abs(plant.high), abs(cost.high))


def substituted(la: Layout, problem: Problem, T: Array) -> Problem:
    """The problem in new variables, of which T gives `[x; u]`."""
    n, zero = la.shape(problem.plant.high)[0], la.zeros(T, 1, 1)
    both = precise.product(la, precise.block(la, [[problem.plant], [problem.cost]]), T, zero)
    plant, cost = precise.rows(la, both, n)
    terms = la.mm(problem.plant_terms, abs(T)), la.mm(la.t(abs(T)), problem.cost_terms, abs(T))
    return Problem(plant, precise.product(la, la.t(T), cost, zero), problem.shift, *terms)


def inputs(la: Layout, problem: Problem) -> Array:
    """B."""
    return la.part(problem.plant.rounded, columns=slice(la.shape(problem.plant.high)[0], None))


def rounding(
    la: Layout,
    discrete: bool,
    unit: float,
    sizes: tuple[Array, Array, Array],
    X: Array,
    K: Array,
    loop: Array,
) -> tuple[Array, Array]:
    """Bound the rounding of the residual and of the gain's equation, entrywise and to first order.

    Args:
        sizes: A `Problem`'s `plant_terms`, `cost_terms` and `shift`.
        loop: `A − shift I − BK`.
    """
    (plant, cost, shift), n, X = map(abs, sizes), la.shape(X)[0], abs(X)
    V = la.block([[la.eye(X)], [abs(K)]])
    slip, spent = la.mm(X, la.mm(plant, V)), la.mm(cost, V)
    noise, ahead = la.mm(la.t(V), spent) + 2 * shift * slip, shift * X
    if discrete:
        noise, ahead = noise + 2 * la.mm(la.t(abs(loop)), slip) + (1 - shift) * X, ahead + slip
    pull = la.part(spent, slice(n, None)) + la.mm(
        la.t(la.part(plant, columns=slice(n, None))), ahead
    )
    return ROUNDINGS * unit * la.symmetric(noise), ROUNDINGS * unit * pull


def around(
    la: Layout, discrete: bool, problem: Problem, X: Array, K: Array, held: int = 0
) -> tuple[Local, Array]:
    """Expand in precise arithmetic, from any gain K. The nearer the best one, the less rounding.

    The last `held` inputs keep their gain. Also return by how much they miss their own equation.
    """
    (m, n), shift, zero = la.shape(K), problem.shift, la.zeros(X, 1, 1)
    on_x, on_u = precise.columns(la, precise.block(la, [[problem.plant], [problem.cost]]), n)
    loop, spent = precise.rows(la, precise.product(la, on_u, -K, on_x), n)
    state_cost, input_cost = precise.rows(la, spent, n)
    B, R = precise.rows(la, on_u, n)[0], precise.rows(la, on_u, 2 * n)[1]

    # `ahead` is X times the closed loop in discrete time, and X itself in continuous time.
    both = precise.block(la, [[loop, B]])
    moved = precise.product(la, X, both if discrete else loop, zero)
    drift, XB = precise.columns(la, moved, n)
    own = precise.add(state_cost, drift.map(lambda x: shift * x), (shift - 1) * X)
    own = precise.product(la, -la.t(K), input_cost, own)
    if discrete:
        ahead = precise.block(la, [[precise.add(shift * X, drift), XB]])
        start = precise.block(la, [[own, la.zeros(X, n, m)], [input_cost, R]])
    else:
        ahead, start = X, precise.block(la, [[own], [input_cost]])
    form = precise.product(la, both.map(la.t), ahead, start).rounded

    states, free = slice(n), slice(n, n + m - held)
    weight = la.part(form, free, free) if discrete else la.part(R.rounded, *[slice(m - held)] * 2)
    sizes = problem.plant_terms, problem.cost_terms, shift
    noise, gain_noise = rounding(la, discrete, precise.unit(X), sizes, X, K, loop.rounded)
    Phi, residual = loop.rounded + (shift - 1) * la.eye(X), la.part(form, states, states)
    gain_noise, weight = la.part(gain_noise, slice(m - held)), la.symmetric(weight)
    local = Local(Phi, residual, weight, weight, jnp.zeros_like(gain_noise), noise, gain_noise)
    B = la.part(B.rounded, columns=slice(m - held))
    missed = la.part(form, slice(n + m - held, None), states)
    return _completed(la, B, local, la.part(form, free, states)), missed


def coupling(la: Layout, B: Array, local: Local) -> Array:
    """The G of the local equation."""
    return la.mm(B, local.inverse, la.t(B))


def moved(la: Layout, discrete: bool, B: Array, local: Local, Y: Array) -> Local:
    """The expansion at `X + Y`, a sum that is not rounded. Its new rounding is relative to Y."""
    Phi, unit = local.Phi, ROUNDINGS * precision(Y).eps
    drift, slip = la.mm(Y, Phi), la.mm(abs(Y), abs(Phi) + la.mm(abs(B), abs(local.step)))
    ahead, reach, weight, noise = Y, abs(Y), local.weight, 2 * slip
    if discrete:
        ahead, reach = Y + drift, reach + slip
        weight = weight + la.symmetric(la.mm(la.t(B), Y, B))
        noise += la.mm(la.t(abs(Phi)), slip)
    local = local._replace(
        residual=local.residual + drift + la.mm(la.t(Phi), ahead),
        weight=weight,
        noise=local.noise + unit * la.symmetric(noise),
    )
    return _completed(la, B, local, la.mm(la.t(B), ahead), unit * la.mm(la.t(abs(B)), reach))


def _completed(
    la: Layout, B: Array, local: Local, missed: Array, missed_noise: Array | float = 0.0
) -> Local:
    """Complete the square in u, given by how much the gain misses its equation."""
    n, eps = la.shape(missed)[1], precision(B).eps
    solved = la.solve(local.weight, la.block([[missed, la.eye(B)]]))
    step, inverse = la.part(solved, columns=slice(n)), la.part(solved, columns=slice(n, None))
    slip = ROUNDINGS * eps * la.mm(abs(local.weight), abs(step)) + missed_noise
    gain_noise = local.gain_noise + slip
    return Local(
        Phi=local.Phi - la.mm(B, step),
        residual=la.symmetric(local.residual - la.mm(la.t(missed), step)),
        weight=local.weight,
        inverse=inverse,
        step=local.step + step,
        noise=local.noise + 2 * la.symmetric(la.mm(la.t(abs(step)), gain_noise)),
        gain_noise=gain_noise,
    )
