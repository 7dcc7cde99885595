"""Full information is state feedback half a step earlier.

A controller that sees x and w acts on `ξ = A x + D w`. Then `ξ⁺ = A ξ + AB u + D w⁺`, at the cost
`|ξ + Bu|²_Q + |u|²_R`, and completing the square in u removes the cross term. The solution Y of
that inner game stays finite at the least γ, where X does not.
"""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from safegap._control.riccati import expansion
from safegap._linalg import Layout, precise

Solve = Callable[[Array, Array], Array]


class Inner(NamedTuple):
    """The inner game with the square completed. It keeps D."""

    E: Array
    """Its `A − I`, formed without the rounding of its A."""
    B: Array
    Q: Array
    R: Array
    L: Array
    """The gain on ξ that completes the square."""


def inner(la: Layout, solve: Solve, A: Array, B: Array, Q: Array, R: Array) -> Inner:
    Q, R = la.symmetric(Q), la.symmetric(R)
    weight = la.symmetric(R + la.mm(la.t(B), Q, B))
    L = solve(weight, la.mm(la.t(B), Q))
    kept, moved = la.eye(A) - la.mm(B, L), la.mm(A, B)
    cost = la.symmetric(la.mm(la.t(kept), Q, kept) + la.mm(la.t(L), R, L))
    return Inner(A - la.eye(A) - la.mm(moved, L), moved, cost, weight, L)


def posed(la: Layout, problem: expansion.Problem, B: Array) -> expansion.Problem:
    """The inner game on `[ξ; u; w]` in precise arithmetic, with its cross term left in."""
    (n, m), eye = la.shape(B), la.eye(problem.cost.high)
    control = la.mm(B, la.part(eye, slice(n, n + m)))
    # u no longer acts directly, but for the part of `AB` that the shift has taken out of A.
    plant = precise.add(problem.plant, (problem.shift - 1) * control)
    T = eye + la.mm(la.part(eye, columns=slice(n)), control)
    return expansion.substituted(
        la, problem._replace(plant=plant, plant_terms=problem.plant_terms + abs(control)), T
    )


def value(la: Layout, solve: Solve, A: Array, D: Array, Q: Array, Y: Array, margin: Array) -> Array:
    """The outer X, from the inner solution and its margin `γ²I − DᵀYD`."""
    ahead = la.mm(Y, A)
    pull = la.mm(la.t(D), ahead)
    return la.symmetric(Q + la.mm(la.t(A), ahead) + la.mm(la.t(pull), solve(margin, pull)))
