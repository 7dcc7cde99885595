"""Diagonal changes of units, by powers of two so that they round nothing."""

import jax.numpy as jnp
from jax import Array, lax

from safegap._linalg import DENSE
from safegap._linalg.precise import power_of_two

_SWEEPS = 100


def state_units(A: Array, G: Array, H: Array) -> Array:
    """Return a row d such that `A d/dᵀ`, `G/(dᵀd)` and `H dᵀd` have like rows and columns.

    This is Osborne's balancing of the Hamiltonian `[A, G; H, Aᵀ]`, with all states moved at once by
    half of their step. A's diagonal counts on both sides, which stops a triangular A from drifting.
    """
    A, G, H = abs(A), abs(G), abs(H)

    def sweep(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        k, d, _ = state
        rows = (DENSE.mm(d, A.mT) + DENSE.mm(1 / d, G)) / d
        columns = (DENSE.mm(1 / d, A) + DENSE.mm(d, H)) * d
        step = jnp.sqrt(jnp.sqrt(rows)) / jnp.sqrt(jnp.sqrt(columns))
        # A task whose states all stand still stays so, however long its neighbours go on.
        moves = (step > 0) & (step < jnp.inf) & (abs(step - 1) > 0.03)
        return k + 1, d * jnp.where(moves, step, 1), moves.any()

    state = (jnp.int32(0), jnp.ones_like((A + G + H)[..., :1, :]), jnp.array(True))
    d = lax.while_loop(lambda s: s[2] & (s[0] < _SWEEPS), sweep, state)[1]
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
