"""The gain of `(A, B, C, D)` at one frequency, in real arithmetic and without eigenvalues."""

import math

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.precision import precision
from safegap._linalg import Layout, precise
from safegap._linalg.precise import Pair

_TIE = 100  # offsets within which two singular values count as equal


def squared_gain(
    la: Layout, discrete: bool, E: Pair, B: Array, C: Array, D: Array, frequency: Array
) -> tuple[Array, Array]:
    """The largest singular value squared, and whether it is simple.

    A complex matrix `P + iQ` stands as `[P, −Q; Q, P]`. A sharp peak is an ill-conditioned solve,
    which one precise residual corrects.
    """
    finite = frequency < jnp.inf
    omega, eye = la.each(jnp.where(finite, frequency, 1)), la.eye(E.high)
    # e^{iω} − 1, in a form that keeps its digits at low frequencies.
    real, imaginary = (-2 * jnp.sin(omega / 2) ** 2, jnp.sin(omega)) if discrete else (0, omega)
    shifted, turn = precise.add(E, -real * eye), imaginary * eye
    matrix = precise.block(la, [[shifted, turn], [-turn, shifted]])
    right = la.block([[B], [jnp.zeros_like(B)]])

    def refine(_: Array, x: Array) -> Array:
        return x - la.solve(matrix.rounded, precise.product(la, matrix, x, right).rounded)

    n, x = la.shape(B)[0], la.where(finite, lax.fori_loop(0, 2, refine, jnp.zeros_like(right)), 0)
    P, Q = D + la.mm(C, la.part(x, slice(n))), la.mm(C, la.part(x, slice(n, None)))
    G = la.block([[P, -Q], [Q, P]])
    rows, columns = la.shape(G)
    return _largest(la, la.mm(la.t(G), G) if columns <= rows else la.mm(G, la.t(G)))


def _largest(la: Layout, N: Array) -> tuple[Array, Array]:
    """The largest eigenvalue of `N ⪰ 0`, which has each twice, and whether it stands alone.

    The power p of N gives it within 1/p, relatively, and tells apart eigenvalues 1/p apart.
    """
    limits = precision(N)
    squarings, resolved = (round(-math.log2(x)) for x in (limits.offset, _TIE * limits.offset))

    def square(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        P, alone = state
        P = P / la.each(la.trace(P) + limits.tiny)
        P = la.mm(P, P)  # its trace is 1/2 for one double eigenvalue, and 1/4 for two
        return P, jnp.where(k == resolved, la.trace(P) > 0.4, alone)

    P, alone = lax.fori_loop(0, squarings, square, (N, la.trace(N) < 0))
    return la.inner(P, N) / (la.trace(P) + limits.tiny), alone
