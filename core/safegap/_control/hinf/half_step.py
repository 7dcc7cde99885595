"""Full information is state feedback half a step earlier.

A controller that sees x and w acts on `ξ = A x + D w`. Then `ξ⁺ = A ξ + AB u + D w⁺`, at the cost
`|ξ + Bu|²_Q + |u|²_R`, and completing the square in u removes the cross term. The solution Y of
that inner game stays finite at the least γ, where X does not.
"""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from safegap._linalg import DENSE as la

Solve = Callable[[Array, Array], Array]


class Inner(NamedTuple):
    """The inner game, which keeps D."""

    E: Array
    """Its `A − I`, formed without the rounding of its A."""
    B: Array
    Q: Array
    R: Array
    L: Array
    """The gain on ξ that completes the square."""


def inner(solve: Solve, A: Array, B: Array, Q: Array, R: Array) -> Inner:
    Q, R = la.symmetric(Q), la.symmetric(R)
    weight = la.symmetric(R + la.mm(B.mT, Q, B))
    L = solve(weight, la.mm(B.mT, Q))
    kept, moved = la.eye(A) - la.mm(B, L), la.mm(A, B)
    cost = la.symmetric(la.mm(kept.mT, Q, kept) + la.mm(L.mT, R, L))
    return Inner(A - la.eye(A) - la.mm(moved, L), moved, cost, weight, L)


def outer(
    solve: Solve, A: Array, D: Array, Q: Array, root: Array, Y: Array, gain: Array
) -> tuple[Array, Array, Array]:
    """Return X, K and Kw, from the inner solution at `root = 1/γ` and the whole gain on ξ."""
    scaled, ahead = la.each(root) * D, la.mm(Y, A)
    pull, margin = la.mm(scaled.mT, ahead), la.eye(D) - la.mm(scaled.mT, Y, scaled)
    X = la.symmetric(Q + la.mm(A.mT, ahead) + la.mm(pull.mT, solve(margin, pull)))
    return X, la.mm(gain, A), la.mm(gain, D)
