"""The frequency response of `(A, B, C, D)`, at an angle in [0, π].

In discrete time the angle is the frequency. In continuous time the frequency is
`shift · tan(angle/2)`, so that infinity is a point like any other.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.layout import DENSE as la
from safegap._control.precision import precision


def gram(system: Sequence[Array], angle: Array, shift: Array | None) -> Array:
    """Return the smaller of `GᴴG` and `GGᴴ`."""
    A, B, C, D = (lax.complex(x, jnp.zeros_like(x)) for x in system)
    if shift is None:
        point, weight = lax.complex(jnp.cos(angle), jnp.sin(angle)), jnp.ones_like(angle)
    else:
        point, weight = (
            lax.complex(0 * angle, shift * jnp.sin(angle / 2)),
            jnp.sin((jnp.pi - angle) / 2),
        )
    point, weight = la.each(point), la.each(weight).astype(A.dtype)
    G = D + weight * la.mm(C, la.solve(point * la.eye(A) - weight * A, B))
    return la.mm(G.conj().mT, G) if G.shape[-1] <= G.shape[-2] else la.mm(G, G.conj().mT)


def gain(system: Sequence[Array], angle: Array, shift: Array | None) -> Array:
    """The largest singular value, smooth to any order while it is simple.

    The derivative of `eigh` is NaN if any two eigenvalues coincide. Here its vector is held still,
    and inverse iteration, which leaves the vector as it is, supplies the derivative.
    """
    N = gram(system, angle, shift)
    values, vectors = jnp.linalg.eigh(lax.stop_gradient(N))
    scale = la.each(values[..., -1]).astype(N.dtype)
    nearby, v = (1 + precision(angle).root_eps) * la.eye(N) - N / scale, vectors[..., -1:]
    v = la.solve(nearby, la.solve(nearby, v)) * precision(angle).eps
    return jnp.sqrt(la.total(v.conj() * la.mm(N, v)).real / la.total(v.conj() * v).real)
