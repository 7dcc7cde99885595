"""Diagonal changes of units, by powers of two so that they round nothing."""

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.layout import DENSE
from safegap._control.precise import power_of_two

_SWEEPS = 40


def state_units(A: Array, G: Array, H: Array) -> Array:
    """Return a row d such that `A d/dᵀ`, `G/(dᵀd)` and `H dᵀd` have like rows and columns.

    This is Osborne's balancing of the Hamiltonian `[A, G; H, Aᵀ]`, with all states moved at once by
    half of their step. A's diagonal counts on both sides, which stops a triangular A from drifting.
    """
    A, G, H = abs(A), abs(G), abs(H)

    def sweep(_: Array, d: Array) -> Array:
        scaled = A * d / d.mT
        rows = (scaled + G / d / d.mT).sum(-1)[..., None, :]
        columns = (scaled + H * d * d.mT).sum(-2)[..., None, :]
        step = jnp.sqrt(jnp.sqrt(rows)) / jnp.sqrt(jnp.sqrt(columns))
        return d * jnp.where((step > 0) & (step < jnp.inf), step, 1)

    d = lax.fori_loop(0, _SWEEPS, sweep, jnp.ones_like((A + G + H)[..., :1, :]))
    return power_of_two(d * 2**0.5)


def riccati_units(A: Array, B: Array, Q: Array, R: Array, discrete: bool) -> tuple[Array, Array]:
    """Return rows of units for the states and for the inputs. R may be singular."""
    cost = abs(jnp.diagonal(R, axis1=-2, axis2=-1))[..., None, :]
    if discrete:
        cost = cost + (abs(B) * DENSE.mm(abs(Q), abs(B))).sum(-2, keepdims=True)
    cost = jnp.where(cost > 0, cost, (B * B).sum(-2, keepdims=True))
    inputs = power_of_two(jnp.where(cost > 0, lax.rsqrt(cost), 1))
    B = abs(B * inputs)
    return state_units(A, DENSE.mm(B, B.mT), Q), inputs
