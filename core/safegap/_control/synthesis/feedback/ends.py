"""A level that no controller can beat, from the gains at the lowest and the highest frequency.

At any frequency the closed loop is `P₁₁ + P₁₂ Q P₂₁` for some Q, so it keeps what P₁₁ has outside
the range of P₁₂, or on the null space of P₂₁ (Parrott, Journal of Functional Analysis 30, 1978).
The ends are where those lose rank in a singular problem.
"""

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.synthesis.feedback.plant import Shape
from safegap._linalg import DENSE as la

_ROUNDINGS = 8  # for each state, in forming the response
_SQUARINGS = 12  # the power method's vector gives a bound at any step, and by then a tight one


def bound(shape: Shape, P: Array) -> Array:
    A, B, C, D = shape.blocks(P)
    eps, eye, m, r = jnp.finfo(P.dtype).eps, la.eye(A), shape.ncon, shape.nmeas
    shifted = jnp.stack([eye - A, -eye - A] if shape.discrete else [-A, eye + 0 * A])
    inverse, B, C, D = shape.solve(shifted, eye[None]), B[None], C[None], D[None]
    if not shape.discrete:
        inverse = inverse.at[1].set(0)
    response = D + la.mm(C, inverse, B)
    noise = abs(D) + la.mm(la.mm(abs(C), abs(inverse)), abs(shifted), la.mm(abs(inverse), abs(B)))
    noise *= _ROUNDINGS * shape.n * eps
    # Next to a pole, a column that is lost in the noise need not be zero.
    clear = la.size(noise) <= eps**0.5 * la.size(abs(D) + la.mm(abs(C), abs(inverse), abs(B)))
    control = _out_of_reach(response[..., :-r, :], noise[..., :-r, :], m)
    filter_ = _out_of_reach(response[..., :-m].mT, noise[..., :-m].mT, r)
    return jnp.where(clear, jnp.fmax(jnp.fmax(control, filter_), 0), 0).max(0)


def _out_of_reach(G: Array, noise: Array, inputs: int) -> Array:
    """The norm of the first columns, once Gram and Schmidt have taken out the last `inputs`."""

    def lengths(x: Array) -> Array:
        return jnp.sqrt(la.column_sums(x * x))

    def take_out(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        G, doubt = state
        column, own = (lax.dynamic_slice_in_dim(x, k, 1, -1) for x in state)
        inverse = jnp.where(lengths(column) > own, 1 / lengths(column), 0)
        unit = column * inverse
        return G - unit * la.column_sums(unit * G), doubt + own * inverse * lengths(G)

    first = G.shape[-1] - inputs
    G, doubt = lax.fori_loop(first, G.shape[-1], take_out, (G, lengths(noise)))
    gram = la.mm(G[..., :first].mT, G[..., :first])
    power = lax.fori_loop(
        0, _SQUARINGS, lambda _, x: la.normalised(la.mm(x, x)), la.normalised(gram)
    )
    return jnp.sqrt(la.inner(power, gram) / la.trace(power)) - la.total(doubt[..., :first])
