"""The full-information game of one side, `[A B₁ B₂; C D₁ D₂]`, around any X, in differentiable JAX.

The level is `t = 1/γ²`, so that zero gives the H₂ problem. With W the weight of `[w; u]` in the
cost of one step, and `N = W₁₁ − W₁₂W₂₂⁻¹W₂₁`, the game has a saddle point while `W₂₂` and `I − tN`
are definite. Nothing is normalised, so D₁ is free. Green and Limebeer, Linear Robust Control
(1995), appendix B.
"""

from typing import NamedTuple

from jax import Array

from safegap._control.synthesis.feedback.plant import Shape
from safegap._linalg import DENSE as la


class Side(NamedTuple):
    X: Array
    system: Array
    ridge: Array
    """A row: the weight that is added on each entry of u."""


class Saddle(NamedTuple):
    """At the saddle point `w = t push x` and `u = −gain x`."""

    push: Array
    gain: Array
    reply: Array
    """To any other w, the best u adds `−reply` times the difference."""
    V: Array
    """`(I − tN)⁻¹`."""


def saddle(shape: Shape, side: Side, t: Array) -> Saddle:
    """t is `[tasks, 1, 1]`."""
    (X, S, ridge), n, m = side, shape.n, side.ridge.shape[-1]
    BX, inputs = la.mm(S[:, :n, n:].mT, X), S.shape[-1] - n
    ahead = la.mm(BX, S[:, :n]) if shape.discrete else la.block([[BX, la.zeros(X, inputs, inputs)]])
    W = ahead + la.mm(S[:, n:, n:].mT, S[:, n:])
    reply = shape.solve(W[:, -m:, -m:] + ridge * la.eye(ridge), W[:, -m:, :-m])
    reduced = W[:, :-m, :-m] - la.mm(W[:, :-m, -m:], reply)
    N = la.symmetric(reduced[..., n:])
    V = shape.solve(la.eye(N) - t * N, la.eye(N))
    push = la.mm(V, reduced[..., :n])
    return Saddle(push, reply[..., :n] + t * la.mm(reply[..., n:], push), reply[..., n:], V)


def residual(side: Side, t: Array, at: Saddle) -> tuple[Array, Array]:
    """In discrete time, the saddle point's loop, and the Riccati residual written on that loop."""
    (X, S, ridge), n = side, side.X.shape[-1]
    loop = S[..., :n] + la.mm(S[..., n:], la.block([[t * at.push], [-at.gain]]))
    F, z = loop[:, :n], loop[:, n:]
    left = la.block([[loop], [at.gain], [at.push]])
    right = la.block([[la.mm(X, F)], [z], [ridge.mT * at.gain], [-t * at.push]])
    return F, la.symmetric(la.mm(left.mT, right) - X)
