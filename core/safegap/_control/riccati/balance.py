"""Diagonal changes of units, by powers of two so that they round nothing."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._linalg import Layout, precise

_SWEEPS = 100  # each halves an imbalance's exponent, but a long chain of states passes it on slowly
_STILL = 0.03  # a smaller step is lost in the rounding to powers of two


class Units(NamedTuple):
    """Rows d and e, such that the user's `x = d x̃` and `u = e ũ`."""

    states: Array
    inputs: Array


class _Sweep(NamedTuple):
    steps: Array
    units: Array
    moving: Array


def state_units(la: Layout, E: Array, G: Array, H: Array) -> Array:
    """Return a row d such that `E d/dᵀ`, `G/(dᵀd)` and `H dᵀd` have like rows and columns.

    This is Osborne's (1960) balancing of the Hamiltonian `[E, G; H, Eᵀ]`, with all states moved at
    once by half of their step. E's diagonal counts on both sides, which stops a triangular E from
    drifting.
    """
    E, G, H = abs(E), abs(G), abs(H)

    def sweep(state: _Sweep) -> _Sweep:
        d = state.units
        rows = (la.mm(d, la.t(E)) + la.mm(1 / d, G)) / d
        columns = (la.mm(1 / d, E) + la.mm(d, H)) * d
        step = jnp.sqrt(jnp.sqrt(rows)) / jnp.sqrt(jnp.sqrt(columns))
        # A task whose states all stand still stays so, however long its neighbours go on.
        moved = d * jnp.where((step > 0) & (step < jnp.inf) & (abs(step - 1) > _STILL), step, 1)
        return _Sweep(state.steps + 1, moved, (moved != d).any())

    start = _Sweep(jnp.int32(0), jnp.ones_like(la.part(E + G + H, slice(1))), jnp.array(True))
    d = lax.while_loop(lambda s: s.moving & (s.steps < _SWEEPS), sweep, start).units
    return precise.power_of_two(d * 2**0.5)


def riccati_units(la: Layout, discrete: bool, A: Array, B: Array, Q: Array, R: Array) -> Units:
    """R may be singular."""
    cost = abs(la.diagonal(R))
    if discrete:
        cost = cost + la.column_sums(abs(B) * la.mm(abs(Q), abs(B)))
    cost = jnp.where(cost > 0, cost, la.column_sums(B * B))
    inputs = precise.power_of_two(jnp.where(cost > 0, lax.rsqrt(cost), 1))
    B = abs(B * inputs)
    return Units(state_units(la, A - int(discrete) * la.eye(A), la.mm(B, la.t(B)), Q), inputs)
