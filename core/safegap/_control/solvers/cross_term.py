"""Take the cross term out of a cost, by the change of input `u = v − R⁻¹Sᵀx`."""

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.precision import precision
from safegap._control.transforms import linear
from safegap._linalg import DENSE as la
from safegap._linalg import positive

# Forming Q, R and S from an output's matrices rounds each entry this often, per row and column.
_ROUNDINGS = 4


def removed(
    backend: str, A: Array, B: Array, Q: Array, R: Array, S: Array
) -> tuple[Array, Array, Array]:
    """Return `A − BL`, `Q − SL` and `L = R⁻¹Sᵀ`.

    What is wrong with a task stays in A, Q or R for the solver to name, and out of every product,
    where its NaN would reach the derivatives of the other tasks.
    """
    limits, whole = precision(A), jnp.isfinite(la.size(B) + la.size(S))
    sound = whole & positive(R) & (la.asymmetry(Q) <= limits.asymmetry)
    B, R, S = la.where(sound, B, 0), la.where(sound, R, la.eye(R)), la.where(sound, S, 0)
    L = linear.solve(backend, la.symmetric(R), S.mT)
    rest = la.where(sound, la.symmetric(Q - la.mm(S, L)), Q)

    # Where u can cancel part of the output, the rest is singular, and its rounding is that of Q.
    terms = la.diagonal(abs(Q)) + la.column_sums(abs(L) * la.mm(abs(R), abs(L)))
    root = jnp.sqrt(_ROUNDINGS * sum(S.shape[-2:]) * limits.eps * lax.stop_gradient(terms))
    noise, still = root.mT * root, lax.stop_gradient(rest)
    semidefinite = positive(still + la.each(limits.root_eps * la.size(still)) * la.eye(Q))
    repair = la.where(semidefinite, 0, noise * la.eye(Q))
    repair = la.where((abs(still) <= noise).all((-2, -1)), -still, repair)
    return la.where(whole, A - la.mm(B, L), jnp.nan), rest + la.where(sound, repair, 0), L
