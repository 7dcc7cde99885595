"""Doubling for `Δ = H + AᵀΔ(I + GΔ)⁻¹A`, which also says how it ended.

native/feedback/ascent.h does the same on the CPU. See riccati/doubling.py for the method.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._linalg import Layout

_DOUBLINGS = 44  # enough for a pole 1e-12 from the circle, and too few for rounding to move one in
_STEPS_AFTER_FALL = 3  # just past a pole of Δ the doubling still converges, which steers the search
_QUADRATIC_DROP = 256  # with a pole on the circle, the loop's power only halves at each step
_RATE_SQUARINGS = 5  # each halves the error in a spectral radius that is read from a norm
_DOUBT_MARGIN = 30  # roundings of a step's terms, by which it may move the limit of the level
LOOSEST = 1e-2
"""A relative error beyond this decides nothing."""


class Ascent(NamedTuple):
    steps: Array
    running: Array
    A: Array
    G: Array
    H: Array
    before: Array
    """The squared norm of the previous A."""
    falls: Array
    """The steps since H first fell, that one included."""
    doubt: Array
    """The largest relative rounding of a step, up to the first fall."""
    converged: Array
    power: Array
    """Once converged, the closed loop to the power `horizon`."""
    horizon: Array


def doubt(terms: Array) -> Array:
    """The relative error of a result, from how many times larger its terms are."""
    return _DOUBT_MARGIN * jnp.finfo(terms.dtype).eps * terms


def allowed_fall(tolerance: Array, doubt: Array) -> Array:
    """A false fall would spoil the lower bound, and the linear system's condition adds to one."""
    return jnp.minimum(tolerance + jnp.sqrt(doubt), LOOSEST**0.5)


def ascend(
    la: Layout,
    A: Array,
    G: Array,
    H: Array,
    active: Array,
    watch: tuple[Array, Array] | None = None,
) -> Ascent:
    """`watch` is a relative tolerance for a fall, and a row of sizes for H's diagonal."""
    n = la.shape(A)[0]

    def step(last: Ascent) -> Ascent:
        A, G, H, falls, rounding = last.A, last.G, last.H, last.falls, last.doubt
        left = la.squared_norm(A)
        running = last.running & (left < jnp.inf)
        both = la.solve(la.eye(A) + la.mm(G, H), la.block([[A, G]]))
        WA, WG = la.part(both, columns=slice(n)), la.part(both, columns=slice(n, None))
        growth = la.symmetric(la.mm(la.t(A), la.mm(H, WA)))
        if watch is not None:
            rounding = jnp.where(
                running & (falls == 0),
                jnp.fmax(rounding, doubt((1 + left) * (1 + la.size(G * H)))),
                rounding,
            )
            dip = la.each(allowed_fall(watch[0], rounding))
            fallen = la.diagonal(growth + dip * abs(H)) < -dip * watch[1]
            falls += (falls > 0) | running & fallen.any((la.rows, la.columns))
        remainder = left * jnp.maximum(left, la.squared_norm(WA))
        ends = (
            running
            & (remainder <= jnp.finfo(A.dtype).eps)
            & (_QUADRATIC_DROP * left <= last.before)
        )
        going = running & ~ends & (falls <= _STEPS_AFTER_FALL)
        return Ascent(
            steps=last.steps + 1,
            running=going,
            A=la.mm(A, WA),
            G=G + la.symmetric(la.mm(A, WG, la.t(A))),
            H=la.where(running, H + growth, H),
            before=left,
            falls=falls,
            doubt=rounding,
            converged=last.converged | ends,
            power=la.where(ends, WA, last.power),
            horizon=jnp.where(going, 2 * last.horizon, last.horizon),
        )

    zero, no = jnp.zeros_like(active, A.dtype), jnp.zeros_like(active)
    first = Ascent(
        jnp.int32(0), active, A, G, H, zero + jnp.inf, no.astype(jnp.int32), zero, no, A, zero + 1
    )
    return lax.while_loop(lambda s: s.running.any() & (s.steps < _DOUBLINGS), step, first)


def decay(la: Layout, end: Ascent) -> Array:
    """`−log ρ` of the closed loop, from the ratio of the norms of two further powers."""

    def square(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        power, total = state
        norm = la.squared_norm(power)
        share = 0.5 ** jnp.minimum(k, _RATE_SQUARINGS - 1).astype(norm.dtype)
        return la.mm(power, power) / la.each(norm), total + share * jnp.log(norm)

    start = end.power, jnp.zeros_like(end.horizon)
    return -lax.fori_loop(0, _RATE_SQUARINGS + 1, square, start)[1] / (2 * end.horizon)
