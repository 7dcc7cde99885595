"""The central controller, in the plant's own kind of time. At t = 0 it is the H₂ controller.

The control game leaves `‖u − u*‖² − γ²‖w − w*‖²` of the cost. So the controller is a filter for u*,
on the plant under the worst w*, whose covariance is `Z = (I − tYX)⁻¹Y`. Green and Limebeer, Linear
Robust Control (1995), chapter 8 and appendix B.
"""

from jax import Array

from safegap._control.synthesis.feedback import game, plant
from safegap._control.synthesis.feedback.plant import Shape
from safegap._linalg import DENSE as la

# If the feedthrough makes the loop through D₂₂ singular, as tidy numbers do, it loses this share.
_YIELD = 2.0**-12


def central(shape: Shape, P: Array, sides: tuple[game.Side, ...], t: Array) -> Array:
    """`[A B; C D]` of `u = K y`. Of the sides, only the solutions and the ridges are read."""
    (X, _, weight), (Y, _, added_noise) = sides
    n, r, m = shape.n, shape.nmeas, shape.ncon
    at = game.saddle(shape, game.Side(X, P[:, :-r], weight), t)
    Z = la.symmetric(shape.solve(la.eye(X) - t * la.mm(Y, X), Y))

    # The next state, u* and y, from the state and from the disturbance's part `w − w*`.
    moved = P[:, :, :n] + t * la.mm(P[:, :, n:-m], at.push)
    A, seen = moved[:, :n], moved[:, -r:]
    noise = la.block([[P[:, :n, n:-m]], [-at.reply], [P[:, -r:, n:-m]]])
    with_y, ZC = la.mm(noise, la.mm(at.V, noise[:, -r:].mT)), la.mm(Z, seen.mT)
    if shape.discrete:
        with_y += la.mm(la.block([[A], [-at.gain], [seen]]), ZC)
    else:
        with_y += la.block([[ZC], [la.zeros(ZC, m + r, r)]])
    gains = shape.solve(with_y[:, -r:].mT + added_noise * la.eye(ZC), with_y[:, :-r].mT).mT

    L, D, D22 = gains[:, :n], gains[:, n:], P[:, -r:, -m:]
    loop = la.mm(D22, D)
    inverse = shape.solve(la.eye(loop) + loop, la.eye(loop))
    D = la.where(abs(la.trace(inverse)) < r * _YIELD**-2, D, (1 - _YIELD) * D)
    u = la.block([[-at.gain - la.mm(D, seen), D]])
    estimate = la.block([[A - la.mm(L, seen), L]]) + la.mm(P[:, :n, -m:], u)
    return plant.around(shape, la.block([[estimate], [u]]), -D22)
