"""The generalized plant as one matrix, and what is done to it before and after a design.

Its rows are the state, z and y, and its columns the state, w and u. A controller is one matrix too,
`[A B; C D]`. Every array is a stack with an entry for each task.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.transforms import linear
from safegap._linalg import DENSE as la
from safegap._linalg import precise

_SWEEPS = 60  # each halves an imbalance's exponent, or passes it down a chain of states
_STILL = 0.1  # a smaller step of a unit is lost in the rounding to powers of two
_SLOWEST = 2.0**-13  # of the fastest rate: what an integrator counts as in choosing the map
_CENTRES = (0.77, 1.31)  # not so round as to meet a pole of a tidy example, and one pole spoils one


class Shape(NamedTuple):
    """All that is static."""

    backend: str
    discrete: bool
    n: int
    nmeas: int
    ncon: int

    def solve(self, matrix: Array, right: Array) -> Array:
        return linear.solve(self.backend, matrix, right)

    def sides(self, P: Array) -> tuple[Array, Array]:
        """The control problem `[A B₁ B₂; C₁ D₁₁ D₁₂]`, and the filter's dual in the same form."""
        return P[:, : -self.nmeas], P[:, :, : -self.ncon].mT

    def blocks(self, P: Array) -> tuple[Array, Array, Array, Array]:
        n = self.n
        return P[:, :n, :n], P[:, :n, n:], P[:, n:, :n], P[:, n:, n:]

    def drift(self, P: Array) -> Array:
        A = P[:, : self.n, : self.n]
        return A - la.eye(A) if self.discrete else A


def state_units(shape: Shape, P: Array) -> Array:
    """A row of powers of two d, such that the state `x / d` has like rows and columns.

    This is Osborne's balancing. So that the units of the signals do not matter, w, z and each entry
    of u and y count as much as an average state does.
    """
    E, (_, B, C, _), n = abs(shape.drift(P)), shape.blocks(abs(P)), shape.n
    tiny = jnp.finfo(P.dtype).tiny

    def grouped(B: Array, last: int) -> Array:
        return jnp.concatenate([B[..., :-last].sum(-1, keepdims=True), B[..., -last:]], -1)

    def share(B: Array) -> Array:
        return (B / (la.column_sums(B) + tiny)).sum(-1)[:, None] / B.shape[-1]

    B, C = grouped(B, shape.ncon), grouped(C.mT, shape.nmeas)

    def sweep(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        sweeps, d, _ = state
        scaled = E * d / d.mT
        rate = la.each(la.total(scaled) / n + tiny**0.5)
        rows = la.column_sums(scaled.mT) + rate * share(B / d.mT)
        step = jnp.sqrt(jnp.sqrt(rows / (la.column_sums(scaled) + rate * share(C * d.mT))))
        moves = (step > 0) & (step < jnp.inf) & (abs(step - 1) > _STILL)
        return sweeps + 1, jnp.where(moves, d * step, d), moves.any()

    start = jnp.int32(0), jnp.ones_like(E[:, :1]), jnp.array(True)
    return precise.power_of_two(lax.while_loop(lambda s: s[2] & (s[0] < _SWEEPS), sweep, start)[1])


def in_units(d: Array, system: Array) -> Array:
    """A plant or a controller whose state is divided by d."""
    rows, columns = (
        jnp.pad(d, ((0, 0), (0, 0), (0, size - d.shape[-1])), constant_values=1)
        for size in system.shape[1:]
    )
    return system * columns / rows.mT


def centre(shape: Shape, P: Array) -> Array:
    """The ε of `mapped`, `[tasks, 1, 1]`: between the fastest and slowest pole, near none."""
    E, h = shape.drift(P), int(shape.discrete)
    fast = jnp.sqrt(la.squared_norm(E) / shape.n)
    fast = la.each(jnp.where(fast > 0, fast, 1))

    def nearness(eps: Array) -> Array:
        eye = la.eye(E)[None]
        size = la.squared_norm(shape.solve(eps * eye - (1 - h * eps) * E[None], eye))
        return la.each(jnp.where(size < jnp.inf, jnp.sqrt(size), jnp.inf))

    slow = jnp.clip(1 / nearness(_SLOWEST * fast[None])[0], _SLOWEST * fast, fast)
    middle = precise.power_of_two(jnp.sqrt(fast * slow))
    options = jnp.stack([factor * (jnp.minimum(middle, 1) if h else middle) for factor in _CENTRES])
    options = jnp.minimum(options, 1) if h else options
    low, high = nearness(options) * options
    return jnp.where(low < high, *options)


def mapped(shape: Shape, P: Array, eps: Array) -> Array:
    """A discrete plant with the same norms and Riccati solutions, by the map of riccati/mobius.py.

    An ε of 1 leaves a discrete plant as it is.
    """
    E, (_, B, C, D), c = shape.drift(P), shape.blocks(P), 1 - int(shape.discrete) * eps
    inverse, root = shape.solve(eps * la.eye(E) - c * E, la.eye(E)), jnp.sqrt(eps * (1 + c))
    A, B = la.mm(inverse, eps * la.eye(E) + E), la.mm(inverse, B)
    return la.block([[A, root * B], [root * la.mm(C, inverse), D + c * la.mm(C, B)]])


def hastened(n: int, discrete: bool, system: Array, rate: Array) -> Array:
    """Move every pole outwards: by `rate`, or by the factor `exp(rate)`. `−rate` undoes it."""
    states, rate = jnp.arange(system.shape[1])[None, :, None] < n, la.each(rate)
    if discrete:
        return system * jnp.where(states, jnp.exp(rate), 1)
    return (
        system + jnp.where(states, rate, 0) * jnp.eye(*system.shape[1:], dtype=system.dtype)[None]
    )


def around(shape: Shape, K: Array, D22: Array) -> Array:
    """The controller that results when `D22 u` is added to K's input."""
    n, loop = shape.n, la.mm(D22, K[:, shape.n :])
    return K + la.mm(K[:, :, n:], shape.solve(la.eye(D22.mT) - loop[:, :, n:], loop))


def closed(shape: Shape, P: Array, K: Array) -> tuple[Array, Array, Array, Array]:
    """A, B, C and D from w to z. The state is the plant's, then the controller's."""
    n, r, m = shape.n, shape.nmeas, shape.ncon
    AK, BK, CK, DK = shape.blocks(around(shape, K, P[:, -r:, -m:]))
    pushed, seen = P[:, :-r, -m:], P[:, -r:, :-m]
    A, B, C, D = shape.blocks(P[:, :-r, :-m] + la.mm(pushed, DK, seen))
    out, back = la.mm(pushed, CK), la.mm(BK, seen)
    A = la.block([[A, out[:, :n]], [back[:, :, :n], AK]])
    return A, la.block([[B], [back[:, :, n:]]]), la.block([[C, out[:, n:]]]), D
