"""Coordinates in which X is about the identity.

X is a Lyapunov function of its loop, so there the loop is a contraction, and squaring it loses no
digits to a transient. No diagonal scaling does that when X is large along an oblique direction, as
it is near the least γ of a plant that is sampled fast.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from safegap._control.precision import precision
from safegap._control.riccati.expansion import Problem
from safegap._linalg import Layout, precise


class Point(NamedTuple):
    """X and a gain, on the coordinates x̃ of `x = basis · x̃`."""

    basis: Array
    X: Array
    K: Array
    floor: Array
    """This multiple of the identity is added to X in x, so that states with no cost keep a size."""


def start(la: Layout, X: Array, K: Array) -> Point:
    floor = precision(X).eps ** 0.75 * la.size(X) / la.shape(X)[0]
    return Point(la.eye(X) + jnp.zeros_like(X), X, K, floor)


def adapted(la: Layout, point: Point) -> Point:
    """The same point, but for rounding, in the basis that suits it."""
    T, X, K, floor = point
    U = la.whitening(X + la.each(floor) * la.mm(la.t(T), T))
    U = la.where(jnp.isfinite(la.total(U)), U, la.eye(U))
    return Point(la.mm(T, U), la.symmetric(la.mm(la.t(U), X, U)), la.mm(K, U), floor)


def rebased(la: Layout, problem: Problem, T: Array) -> Problem:
    """The problem on x̃, in precise arithmetic: it is the same problem, not a rounded one."""
    n, zero = la.shape(T)[0], la.zeros(T, 1, 1)
    on_x, on_u = precise.columns(la, precise.block(la, [[problem.plant], [problem.cost]]), n)
    drift, cost = precise.rows(la, precise.product(la, on_x, T, zero), n)
    (Q, St), (B, cost) = precise.rows(la, cost, n), precise.rows(la, on_u, n)
    Q = precise.product(la, la.t(T), Q, zero)
    cost = precise.block(la, [[Q, St.map(la.t)], [St, precise.rows(la, cost, n)[1]]])

    plant, inverse = precise.block(la, [[drift, B]]), la.solve(T, la.eye(T))
    rough = la.mm(inverse, plant.rounded)
    correction = la.mm(inverse, precise.product(la, -T, rough, plant).rounded)

    # A normwise bound would drown the states that X weighs least, so each entry keeps its own.
    m, eps = la.shape(B.high)[1], precision(T).eps
    wide = la.block([[abs(T), la.zeros(T, n, m)], [la.zeros(T, m, n), la.eye(B.high)]])
    terms = la.mm(problem.plant_terms, wide) + la.mm(abs(T), abs(correction)) / eps
    terms = la.mm(abs(inverse), terms), la.mm(la.t(wide), problem.cost_terms, wide)
    return Problem(precise.add(rough, correction), cost, problem.shift, *terms)


def restored(la: Layout, point: Point) -> tuple[Array, Array]:
    """X and the gain on x."""
    inverse = la.solve(point.basis, la.eye(point.basis))
    return la.symmetric(la.mm(la.t(inverse), point.X, inverse)), la.mm(point.K, inverse)
