"""Stein and Lyapunov equations of a stable loop, by squaring.

Smith, "Matrix equation XA + BX = C", SIAM Journal on Applied Mathematics 16 (1968).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.precision import precision
from safegap._control.riccati import balance, mobius
from safegap._linalg import Layout

ROUGH = 2.0**-5
"""A power of the loop that is small enough for a bound: the sum then lacks a thousandth."""

_CLEARANCE = 32  # rounding errors from the boundary, within which a pole does not count as stable


class Sums(NamedTuple):
    costs: list[Array]
    """For each C, the X of `ΦᵀX + XΦ + hΦᵀXΦ + C = 0`."""
    gramians: list[Array]
    """The same for Φᵀ."""
    stable: Array
    """Some power of the loop has a norm below 1, which proves it stable."""
    transient: Array
    """The largest squared norm of a power. Rounding in the sums is relative to it."""
    horizon: Array
    """The power at which that, or overflow, was seen. It is long for a pole near the boundary."""

    @property
    def reliable(self) -> Array:
        """The loop is stable, and no transient was so large that rounding could have said so."""
        return self.stable & (precision(self.transient).eps * self.transient < ROUGH)


class _State(NamedTuple):
    power: Array
    running: Array
    F: Array
    sums: Sums


def sums(
    la: Layout,
    discrete: bool,
    Phi: Array,
    costs: Sequence[Array] = (),
    drives: Sequence[Array] = (),
    *,
    active: Array | bool = True,
    enough: float | None = None,
) -> Sums:
    """Solve several equations of one loop, until a power's squared norm is below `enough`."""
    limits = precision(Phi)
    enough = enough or limits.root_eps
    longest = -math.log(enough) / (2 * _CLEARANCE * limits.eps)
    F, T = mobius.loop(la, discrete, Phi)

    def step(state: _State) -> _State:
        power, running, F, old = state
        size = la.squared_norm(F)
        new = Sums(
            [X + la.mm(la.t(F), X, F) for X in old.costs],
            [X + la.mm(F, X, la.t(F)) for X in old.gramians],
            size <= enough,
            jnp.maximum(size, old.transient),
            jnp.full_like(size, power),
        )
        undecided = running & (size > enough) & (size < jnp.inf)
        return _State(2 * power, undecided, la.mm(F, F), la.choose(running, new, old))

    costs, drives = [la.mm(la.t(T), C, T) for C in costs], [la.mm(T, C, la.t(T)) for C in drives]
    zero = jnp.zeros_like(sum((la.total(x) for x in (*costs, *drives)), la.total(F)))
    first = Sums(costs, drives, zero > 0, zero, zero)
    start = _State(jnp.ones((), F.dtype), (zero == 0) & active, F + la.each(zero), first)
    return lax.while_loop(lambda s: s.running.any() & (s.power <= longest), step, start).sums


def solve(la: Layout, discrete: bool, Phi: Array, C: Array) -> Array:
    """Solve one equation that comes in any units."""
    d = balance.state_units(la, Phi, jnp.zeros_like(Phi), jnp.zeros_like(Phi))
    return sums(la, discrete, Phi * d / la.t(d), [C * d * la.t(d)]).costs[0] / d / la.t(d)
