"""The Möbius map that brings an equation in delta form to the unit disc, and keeps its solution.

With `E = A − hI` and `c = 1 − hε`, a pole λ of E moves to `(ε + λ)/(ε − cλ)`. In continuous time
(h = 0) that is the Cayley transform. In discrete time (h = 1) it spreads poles that fast sampling
has crowded near 1, before doubling can lose the digits of E, and ε = 1 leaves them where they are.
The delta form is that of Middleton and Goodwin, Digital Control and Estimation (1990).
"""

from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.precision import precision
from safegap._linalg import Layout, precise

T = TypeVar("T")

_BEYOND = 1.3  # above the poles' mean size, and not so round as to meet a pole of a tidy example
_CROWDED = 0.3  # for a larger ε, the map would save under two doubling steps


def parameter(la: Layout, discrete: bool, E: Array, coupling: Array | float = 0.0) -> Array:
    """ε, about the size of the poles. `coupling` is what G and H add to their sum of squares."""
    squares = (la.squared_norm(E) + coupling) / la.shape(E)[0]
    eps = _BEYOND * jnp.sqrt(squares + precision(E).tiny)
    return jnp.where(eps < _CROWDED, eps, 1) if discrete else eps


def riccati(la: Layout, discrete: bool, E: Array, G: Array, H: Array) -> tuple[Array, Array, Array]:
    """Return the A, G and H for which `X = H + AᵀX(I + GX)⁻¹A` has the solution of `E, G, H`."""
    n, eye, g, h = la.shape(E)[0], la.eye(E), la.size(G), la.size(H)
    eps = la.each(parameter(la, discrete, E, g * h / n))

    def mapped() -> tuple[Array, Array, Array]:
        """All three are blocks of one quotient, which exists even where `εI − cE` is singular."""
        # Pivots are chosen by size, so G is brought to that of E.
        c, unit = (
            1 - int(discrete) * eps,
            precise.power_of_two(jnp.where(g > 0, la.total(eps) / g, 1)),
        )
        unit, P, ahead = la.each(unit), eps * eye - c * E, eps * eye + E
        left = la.block([[P, -c * unit * G], [c * H / unit, la.t(P)]])
        Z = la.solve(left, la.block([[ahead, unit * G], [-H / unit, la.t(ahead)]]))
        top, bottom = slice(n), slice(n, None)
        upper, lower = la.symmetric(la.part(Z, top, bottom)), la.symmetric(la.part(Z, bottom, top))
        return la.part(Z, top, top), upper / unit, -lower * unit

    def unmapped() -> tuple[Array, Array, Array]:
        return E + eps * eye, eps * la.symmetric(G), eps * la.symmetric(H)

    return _where_needed(discrete, eps, mapped, unmapped)


def loop(la: Layout, discrete: bool, Phi: Array) -> tuple[Array, Array]:
    """Return F and T such that `ΦᵀX + XΦ + hΦᵀXΦ + C = 0` is `X = FᵀXF + TᵀCT`."""
    eps, eye = la.each(parameter(la, discrete, Phi)), la.eye(Phi)

    def mapped() -> tuple[Array, Array]:
        c = 1 - int(discrete) * eps
        inverse = la.solve(eps * eye - c * Phi, eye)
        return la.mm(inverse, eps * eye + Phi), jnp.sqrt(eps * (1 + c)) * inverse

    return _where_needed(discrete, eps, mapped, lambda: (Phi + eye, eps * eye))


def _where_needed(
    discrete: bool, eps: Array, mapped: Callable[[], T], unmapped: Callable[[], T]
) -> T:
    """Skip the map if no task needs it. For ε = 1 the two agree to the bit."""
    return lax.cond((eps < 1).any(), mapped, unmapped) if discrete else mapped()
