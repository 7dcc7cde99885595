"""The proof that a closed loop is stable, and that its H∞ norm is below γ.

Both hold if some X ≻ 0 makes the bounded-real Riccati residual negative definite. So solve for a
residual of `−Δ`, and check that what comes out is below zero by more than its rounding. `hinf_norm`
would find the peak of a response that is all but flat, which takes far longer.

Rounding counts with the condition of X. Where that is too much, the proof is tried again in
coordinates that bring X nearer to the identity.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from safegap._control.synthesis.feedback import plant
from safegap._control.synthesis.feedback.plant import Shape
from safegap._control.synthesis.feedback.probe import storage
from safegap._control.transforms import linear
from safegap._linalg import DENSE as la
from safegap._linalg import positive

_ROUNDS = 4  # steps of Newton's method, of which the first usually gives the proof
_FRAMES = 3
_WHITE_FLOOR = (
    1e-3  # of X's diagonal: each frame goes only part of the way, as it adds rounding too
)
_SPARE = 4  # Δ over the rounding
_FLOOR_SHARE = 1e-6  # of the mean: the least size of a diagonal entry of X, and of Δ


class _Local(NamedTuple):
    Phi: Array
    """The loop under the worst disturbance, less the identity in discrete time."""
    margin: Array
    residual: Array
    rounding: Array
    """A diagonal matrix that bounds the residual's error."""


class _Round(NamedTuple):
    steps: Array
    running: Array
    X: Array
    at: _Local
    proven: Array


class _Frame(NamedTuple):
    steps: Array
    running: Array
    basis: Array
    system: Array
    sizes: Array
    proven: Array


def achieves(shape: Shape, loop: tuple[Array, ...], gamma: Array, eps: Array) -> Array:
    """`loop` is A, B, C and D, and `eps` a centre for `plant.mapped`."""
    A, B, C, D = loop
    n, shape, eye = shape.n, shape._replace(n=A.shape[-1]), la.eye(A) + jnp.zeros_like(A)
    system = la.block([[A, B / la.each(gamma)], [C, D / la.each(gamma)]])
    system, sizes = _with_error(n, system, -1), _with_error(n, abs(system), 1)

    def step(last: _Frame) -> _Frame:
        X, proven = _proof(shape, la.where(last.running, last.system, jnp.nan), last.sizes, eps)
        running = last.running & ~proven & jnp.isfinite(la.size(X))

        def whitened() -> tuple[Array, Array, Array]:
            basis = la.mm(last.basis, la.whitening(X + _WHITE_FLOOR * abs(X) * eye))
            return basis, *_in_basis(shape, basis, system, sizes)

        basis, changed, terms = lax.cond(
            running.any(), whitened, lambda: (last.basis, last.system, last.sizes)
        )
        return _Frame(last.steps + 1, running, basis, changed, terms, last.proven | proven)

    running = jnp.isfinite(la.size(system))
    first = _Frame(jnp.int32(0), running, eye, system, sizes, jnp.zeros_like(running))
    return lax.while_loop(lambda s: s.running.any() & (s.steps < _FRAMES), step, first).proven


def _in_basis(shape: Shape, U: Array, system: Array, sizes: Array) -> tuple[Array, Array]:
    """The system in the state `V x`, where V is U's inverse as computed, and its terms' sizes."""
    n, eye = shape.n, la.eye(U)
    V = shape.solve(U, eye)

    def changed(V: Array, x: Array, U: Array) -> Array:
        x = la.block([[la.mm(V, x[:, :n])], [x[:, n:]]])
        return la.block([[la.mm(x[..., :n], U), x[..., n:]]])

    miss = abs(la.mm(V, U) - eye) / (n * jnp.finfo(U.dtype).eps) + la.mm(abs(V), abs(U))
    system = changed(V, system, U)
    return system, changed(abs(V), sizes, abs(U)).at[..., :n].add(la.mm(abs(system[..., :n]), miss))


def _proof(shape: Shape, system: Array, sizes: Array, eps: Array) -> tuple[Array, Array]:
    """The solution of the bounded-real equation, and whether an X next to it is a proof."""
    X = storage(shape.backend, *shape.blocks(plant.mapped(shape, system, eps)))
    eye = la.eye(X)

    def step(last: _Round) -> _Round:
        drive = last.at.residual + _SPARE * last.at.rounding
        X = last.X + la.symmetric(linear.stein(shape.backend, shape.discrete, last.at.Phi, drive))
        at, roundings = _around(shape, system, sizes, X), shape.n * jnp.finfo(X.dtype).eps
        definite = positive(jnp.stack([X - roundings * X * eye, -at.residual - at.rounding]))
        proven = last.running & definite.all(0) & positive(at.margin)
        running = last.running & ~proven & jnp.isfinite(la.size(X))
        return _Round(last.steps + 1, running, X, at, last.proven | proven)

    running = jnp.isfinite(la.size(X))
    first = _Round(
        jnp.int32(0), running, X, _around(shape, system, sizes, X), jnp.zeros_like(running)
    )
    return X, lax.while_loop(lambda s: s.running.any() & (s.steps < _ROUNDS), step, first).proven


def _with_error(n: int, system: Array, sign: int) -> Array:
    """Change the state from `(x, x̂)` to `(x, x − x̂)`, in which X is nearly block diagonal.

    With a sign of 1 the same sums bound their own rounding.
    """
    x, estimate, rest = jnp.split(system, [n, 2 * n], 1)
    x, estimate, rest = jnp.split(jnp.concatenate([x, x + sign * estimate, rest], 1), [n, 2 * n], 2)
    return jnp.concatenate([x + estimate, sign * estimate, rest], 2)


def _around(shape: Shape, system: Array, sizes: Array, X: Array) -> _Local:
    """At the level 1. On the worst-case loop, an error in its gain enters only to second order."""
    E, (A, B, C, D), roundings = shape.drift(system), shape.blocks(system), shape.n
    BX, direct = la.mm(B.mT, X), la.mm(D.mT, D)
    margin = la.eye(direct) - direct - (la.mm(BX, B) if shape.discrete else 0)
    gain = shape.solve(margin, (la.mm(BX, A) if shape.discrete else BX) + la.mm(D.mT, C))
    Phi, z = E + la.mm(B, gain), C + la.mm(D, gain)
    ahead = 2 * X + la.mm(X, Phi) if shape.discrete else 2 * X
    residual = la.symmetric(la.mm(Phi.mT, ahead) + la.mm(z.mT, z) - la.mm(gain.mT, gain))

    # An error within ±N entry by entry is within ±diag(Nτ/τ), for any positive τ.
    diagonal, tiny = abs(la.diagonal(X)), jnp.finfo(X.dtype).tiny
    diagonal += _FLOOR_SHARE * diagonal.mean(-1, keepdims=True) + tiny**0.5
    moved = sizes[..., : shape.n] + la.mm(sizes[..., shape.n :], abs(gain))
    ahead = 2 * (abs(X) + la.mm(abs(X), abs(Phi))) if shape.discrete else ahead
    left, right = la.block([[moved], [abs(gain)]]), abs(la.block([[ahead], [2 * z], [gain]]))
    tau = lax.rsqrt(diagonal)
    shares = la.column_sums(la.symmetric(la.mm(left.mT, right)) * tau.mT) * tau
    shares += _FLOOR_SHARE * shares.mean(-1, keepdims=True) + tiny**0.25
    eps = roundings * jnp.finfo(X.dtype).eps
    return _Local(Phi, margin - eps * la.eye(margin), residual, eps * shares * diagonal * la.eye(X))
