"""The certificate of a refined Riccati solution."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from safegap._control.precision import precision
from safegap._control.riccati import bounds, expansion, stein
from safegap._control.riccati.balance import Units
from safegap._linalg import Layout, precise
from safegap._linalg.precise import Pair

# Moving X by Δ feeds back through G, with a loop gain of about `tr ΔΣ` for the Gramian Σ of G. That
# is 1/2 when Δ is the distance to a root with poles on the boundary; a tenth of it is safe.
_FIRM = 0.05
_COST_NOISE = 2.0**-52  # what the costs may owe to the arithmetic that made them
_DERIVATIVE_ROUNDINGS = 32  # in the loop, in its Stein equation and in forming K's derivative
_OVERFLOW = 2.0**7  # a diverging power takes about so much longer to overflow than others to decay


class Refined(NamedTuple):
    """A solution on the coordinates x̃ of `x = basis · x̃`, with its expansion."""

    basis: Array
    X: Array
    K: Pair
    B: Array
    local: expansion.Local


class Judged(NamedTuple):
    """A solution on x, the balanced coordinates, and the verdict on it."""

    X: Array
    K: Array
    Phi: Array
    metric: Array
    """On x̃, a norm in which the loop contracts."""
    residual: Array
    certified: Array
    """The loop of K as rounded is stable, and the errors of X and K are within the promise."""
    conditioned: Array
    """Derivatives in ordinary arithmetic keep their promise."""
    stable: Array
    near_root: Array
    marginal: Array
    """X is near a root where a mode has no cost, and rounding could put it on the boundary."""


def judge(
    la: Layout, discrete: bool, cost: Array, units: Units, refined: Refined, active: Array
) -> Judged:
    """Judge X and K by the errors they have in the user's units. `cost` is on `[x; u]`."""
    T, _, _, B, local = refined
    limits, eye, (n, m) = precision(T), la.eye(T), la.shape(B)
    back = la.solve(T, eye)
    X, K = la.symmetric(la.mm(la.t(back), refined.X, back)), la.mm(refined.K.high, back)
    lost = precise.product(la, -K, T, refined.K).rounded
    V = la.block([[eye], [abs(K)]])
    spent = la.mm(abs(cost), V)
    terms = la.mm(la.t(V), spent)

    blur = la.mm(la.t(T) * la.diagonal(_COST_NOISE * terms), T)
    costs = bounds.envelope(la, abs(local.residual) + local.noise), blur, la.mm(la.t(T), T)
    loop, G = local.Phi + la.mm(B, lost), expansion.coupling(la, B, local)
    found = stein.sums(la, discrete, loop, costs, [G], active=active, enough=stein.ROUGH)
    (Z, blur, metric), (gramian,) = found.costs, found.gramians
    # Near a root with poles on the boundary, X can be accurate and its loop stable. So the loop
    # must also survive X's error, and what rounding the costs would do.
    firm = found.reliable & (abs(la.inner(Z + blur, gramian)) < _FIRM)

    # Where X or K is near zero, its error is measured against a small part of what cancels in it.
    Phi, scale, e = la.mm(T, local.Phi, back), 1 / units.states, la.t(units.inputs)
    rate, to_user = la.size(Phi) / n, back * scale
    square, floor = la.t(scale) * scale, limits.root_eps * terms / la.each(rate)
    slip = la.mm(la.t(abs(to_user)), abs(refined.X), la.mm(abs(back), abs(T), abs(to_user)))
    error = abs(la.inner(to_user, la.mm(Z, to_user)))
    error += expansion.ROUNDINGS * limits.eps * la.size(slip)
    accurate = error <= limits.solution / n * la.size((abs(X) + floor) * square)

    lead, F = e * la.mm(local.inverse, la.t(B)), la.mm(eye + int(discrete) * local.Phi, to_user)
    slip = la.mm(la.mm(abs(local.inverse), local.gain_noise) + abs(lost), abs(to_user))
    pull = la.part(spent, slice(n, None)) + la.mm(la.t(abs(la.mm(T, B))), abs(X))
    gain = abs(K) + limits.root_eps * pull / la.t(abs(la.diagonal(local.weight)) + limits.tiny)
    size = jnp.sqrt(la.squared_norm(e * gain * scale))
    accurate &= bounds.gain_error(la, Z, lead, F, e * slip) <= limits.solution / 2 * size

    amplification = la.inner(back, la.mm(metric, back))
    condition = amplification * rate / n + la.inner(abs(local.weight), abs(local.inverse)) / m
    condition += int(discrete) * la.size(la.mm(abs(B), abs(refined.K.high)))
    residual = la.size(la.mm(la.t(back), local.residual, back))
    residual /= la.size(terms) + 2 * la.size(la.mm(X, Phi)) + limits.tiny
    near_root = residual <= limits.eps**0.4
    slow = found.horizon >= limits.eps**-0.25 * jnp.where(found.stable, 1, _OVERFLOW)
    costly = la.size(X) > limits.eps**0.2 * la.size(terms) * amplification
    return Judged(
        X=X,
        K=K,
        Phi=Phi,
        metric=metric,
        residual=residual,
        certified=firm & accurate,
        conditioned=_DERIVATIVE_ROUNDINGS * limits.eps * condition <= limits.derivative,
        stable=found.stable,
        near_root=near_root,
        marginal=near_root & ~firm & slow & ~costly,
    )
