"""The certificate of a refined Riccati solution."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from safegap._control.precision import precision
from safegap._control.riccati import bounds, expansion, stein
from safegap._control.riccati.balance import Units
from safegap._linalg import Layout

# Moving X by Δ feeds back through G, with a loop gain of about `tr ΔΣ` for the Gramian Σ of G. That
# is 1/2 when Δ is the distance to a root with poles on the boundary; a tenth of it is safe.
_FIRM = 0.05
_OVERFLOW = 2.0**7  # a diverging power takes about so much longer to overflow than others to decay


class Verdict(NamedTuple):
    certified: Array
    """The loop of K as rounded is stable, and the errors of X and K are within the promise."""
    conditioned: Array
    """Derivatives in ordinary arithmetic keep their promise."""
    stabilizes: Array
    """X is near a root, and its loop is stable."""
    marginal: Array
    """X is near a root with a pole that rounding could put on the boundary."""
    residual: Array


def judge(
    la: Layout,
    discrete: bool,
    problem: expansion.Problem,
    units: Units,
    local: expansion.Local,
    X: Array,
    K: Array,
    lost: Array,
    active: Array,
) -> Verdict:
    """Judge the balanced X and K by the errors they have in the user's units."""
    limits, B, eye, (m, n) = precision(X), expansion.inputs(la, problem), la.eye(X), la.shape(K)
    V = la.block([[eye], [abs(K)]])
    spent = la.mm(abs(problem.cost.high), V)
    terms = la.mm(la.t(V), spent)
    Phi, G = local.Phi + la.mm(B, lost), expansion.coupling(la, B, local)
    costs = bounds.envelope(la, abs(local.residual) + local.noise), limits.eps * terms * eye, eye
    found = stein.sums(la, discrete, Phi, costs, [G], active=active, enough=stein.ROUGH)
    (Z, blur, amplification), (gramian,) = found.costs, found.gramians
    # Near a root with poles on the boundary, X can be accurate and its loop stable. So the loop
    # must also survive X's error, and what rounding the costs would do.
    firm = found.stable & (abs(la.inner(Z + blur, gramian)) < _FIRM)

    # Where X or K is near zero, its error is measured against a small part of what cancels in it.
    rate = la.size(Phi) / n
    scale, e = 1 / units.states, la.t(units.inputs)
    square, floor = la.t(scale) * scale, limits.root_eps * terms / la.each(rate)
    accurate = la.trace(Z * square) <= limits.solution / n * la.size((abs(X) + floor) * square)
    lead, F = la.mm(local.inverse, la.t(B)), eye + discrete * Phi
    slip = la.mm(abs(local.inverse), local.gain_noise)
    pull = la.part(spent, slice(n, None)) + la.mm(la.t(abs(B)), abs(X) + floor)
    gain = abs(K) + limits.root_eps * la.t(1 / abs(la.diagonal(local.weight) + limits.tiny)) * pull
    error = bounds.gain_error(la, Z, e * lead, F * scale, e * slip * scale)
    accurate &= error <= limits.solution / 2 * jnp.sqrt(la.squared_norm(e * gain * scale))

    condition = la.trace(amplification) * rate / n
    condition += la.inner(abs(local.weight), abs(local.inverse)) / m
    condition += discrete * la.size(la.mm(abs(B), abs(K)))
    residual = la.size(local.residual) / (la.size(terms) + 2 * la.size(la.mm(X, Phi)) + limits.tiny)
    near, slow = (
        residual <= limits.eps**0.4,
        limits.eps**-0.25 * jnp.where(found.stable, 1, _OVERFLOW),
    )
    return Verdict(
        certified=firm & accurate,
        conditioned=expansion.ROUNDINGS * limits.eps * condition <= limits.derivative,
        stabilizes=found.stable & near,
        marginal=near & ~firm & (found.horizon >= slow),
        residual=residual,
    )
