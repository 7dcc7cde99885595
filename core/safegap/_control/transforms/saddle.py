"""The game at one level as a Riccati equation, in differentiable JAX, for the derivative rules."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.transforms import linear
from safegap._linalg import DENSE as la


class Game(NamedTuple):
    drift: Array
    """`A − shift I`. In discrete time `shift` is 1 where that makes A smaller, and else 0. In
    continuous time it is None, and this is A."""
    B: Array
    D: Array
    Q: Array
    R: Array


class Saddle(NamedTuple):
    """The game has the inputs `[B, D/γ]`, at the cost `diag(R, −I)`."""

    inputs: Array
    cost: Array
    weight: Array
    gains: Array
    """The control's, then the worst disturbance's."""
    loop: Array
    """The drift under those gains."""
    Phi: Array


def at(backend: str, shift: Array | None, game: Game, root: Array, X: Array) -> Saddle:
    """The saddle point that goes with X, at `root = 1/γ`."""
    drift, B, D, _, R = game
    m, p, inputs = B.shape[-1], D.shape[-1], la.block([[B, la.each(root) * D]])
    cost = padded(la.symmetric(R), (0, p), (0, p)) - padded(la.eye(D), (m, 0), (m, 0))
    reach = la.mm(inputs.mT, X)
    weight, pull = cost, reach
    if shift is not None:
        weight, pull = cost + la.mm(reach, inputs), shift * reach + la.mm(reach, drift)
    gains = linear.solve(backend, weight, pull)
    loop = drift - la.mm(inputs, gains)
    if shift is not None:  # a large pole cancels there, and the rule would magnify that error again
        miss = shift * reach + la.mm(reach, loop) - la.mm(cost, gains)
        missed = linear.solve(backend, *lax.stop_gradient((weight, miss)))
        gains, loop = gains + missed, loop - la.mm(lax.stop_gradient(inputs), missed)
    Phi = loop if shift is None else loop + (shift - 1) * la.eye(X)
    return Saddle(inputs, cost, weight, gains, loop, Phi)


def padded(x: Array, rows: tuple[int, int], columns: tuple[int, int]) -> Array:
    return jnp.pad(x, ((0, 0), rows, columns))
