"""The frequency response of `(A, B, C, D)`, at an angle in [0, π].

In discrete time the angle is the frequency. In continuous time the frequency is
`shift · tan(angle/2)`, so that infinity is a point like any other.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from safegap._linalg import DENSE as la
from safegap._linalg import lapack, precise


def gram(system: Sequence[Array], angle: Array, shift: Array | None, refine: bool = False) -> Array:
    """Return the smaller of `GᴴG` and `GGᴴ`.

    A sharp peak is an ill-conditioned solve. With `refine`, a precise residual corrects it.
    """
    A, B, C, D = (lax.complex(x, jnp.zeros_like(x)) for x in system)
    if shift is None:
        point = lax.complex(jnp.cos(angle), jnp.sin(angle))
    else:
        point = lax.complex(0 * angle, shift * jnp.tan(angle / 2))
    matrix = la.each(point) * la.eye(A) - A
    x = la.solve(matrix, B)
    if refine:
        x += la.solve(matrix, _residual(system[0], system[1], la.each(point), x))
    G = D + la.mm(C, x)
    return la.mm(G.conj().mT, G) if G.shape[-1] <= G.shape[-2] else la.mm(G, G.conj().mT)


def _residual(A: Array, B: Array, point: Array, x: Array) -> Array:
    """`B + Ax − point·x`, with the real part of each matrix beside its imaginary part."""
    parts, eye = la.block([[x.real, x.imag]]), la.eye(B)
    turn = la.block([[-point.real * eye, -point.imag * eye], [point.imag * eye, -point.real * eye]])
    terms = (
        la.block([[B, jnp.zeros_like(B)]]),
        precise.product(A, parts),
        precise.product(parts, turn),
    )
    return lax.complex(*jnp.split(precise.add(*terms).rounded, 2, -1))


def gain(system: Sequence[Array], angle: Array, shift: Array | None) -> Array:
    """The largest singular value, with its first five derivatives while it is simple.

    The derivative of `eigh` is NaN if any two eigenvalues coincide. Here its result is held still,
    and steps of perturbation theory, which leave the value as it is, supply two orders each.
    """
    N = gram(system, angle, shift)
    values, vectors = lapack.eigh(lax.stop_gradient(N))
    gaps = values[..., None, -1:] - values[..., None, :]
    weights = jnp.where(gaps > 0, 1 / gaps, 0).astype(N.dtype)
    resolvent, v = la.mm(vectors * weights, vectors.conj().mT), vectors[..., -1:]

    def quotient(v: Array) -> Array:
        return la.total(v.conj() * la.mm(N, v)) / la.total(v.conj() * v)

    for _ in range(2):
        v += la.mm(resolvent, la.mm(N, v) - la.each(quotient(v)) * v)
    return jnp.sqrt(quotient(v).real)
