"""Whether the derivative at a limit keeps its promise.

One cause must end feasibility, since where two tie the least γ or its gain has a kink. And the
solution at the search's offset must be near enough to the limit to stand for it.
"""

import jax.numpy as jnp
from jax import Array

from safegap._control.hinf.suboptimal import Solution
from safegap._control.precision import precision
from safegap._linalg import Layout

_APART = 2  # the margin's bound over the circle's grows only like the inverse root of the offset
_ROUGH = 2.0**-5  # an error of the limit's loop or margin that only acts like another offset
_SETTLED = 0.1  # of the promise's root: the error of K's derivative is the square of its distance


def resolved(la: Layout, discrete: bool, limit: Solution, at_limit: Array) -> Array:
    """Whether the offset and rounding are small enough, for γ, and `at_limit` for K as well.

    There K's derivative is the difference of two terms that grow as the offset shrinks.
    """
    limits, X = precision(limit.Phi), limit.point.X
    size = la.diagonal(X if discrete else la.mm(X, limit.margin))
    rise = la.total(la.diagonal(limit.energy) / (size + limits.tiny)) * limits.offset * limit.level
    distance = jnp.where(limit.on_circle, rise / 2, limit.clearance if discrete else 0)
    settled = (distance < _SETTLED * limits.derivative**0.5) & (
        limit.sensitivity < limits.derivative
    )
    near = (limit.sensitivity < _ROUGH) & (limit.on_circle | (limit.clearance < _ROUGH))
    return near & (settled | ~at_limit)


def single(la: Layout, discrete: bool, limit: Solution) -> Array:
    """A second cause at a distance d₂ spoils a derivative by about `(d₁/d₂)^(3/2)`."""
    share = precision(limit.Phi).derivative ** (2 / 3)
    circle = one_pole(la, discrete, limit) & (limit.to_margin > _APART * limit.to_circle)
    margin = (limit.isolation < share) & (limit.to_margin < share * limit.to_circle)
    return jnp.where(limit.on_circle, circle, margin)


def one_pole(la: Layout, discrete: bool, limit: Solution) -> Array:
    """Whether one real pole, or one pair, is about to reach the boundary.

    The eigenvalues of the product of the worst-case loop's Gramians go like the inverse distance
    from each peak's own limit, whatever its width. Its power sums count the large ones.
    """
    limits, Phi = precision(limit.Phi), limit.Phi
    share = limits.derivative ** (2 / 3)
    P = la.mm(la.normalised(limit.gramian), la.normalised(limit.energy))
    P = P / la.each(la.trace(P))
    square = la.mm(P, P)
    second, third = la.trace(square), la.inner(la.t(square), P)
    beyond_one, beyond_two = (1 - second) / 2, 2 * (1 - 3 * second + 2 * third) / 3

    # Two real poles have a variance that is not negative. A pair has minus its frequency squared.
    turned = la.mm(square, Phi) / la.each(second)
    real = la.trace(turned)
    imaginary = real**2 - la.inner(la.t(turned), Phi)
    decay = real + int(discrete) * (real**2 + imaginary) / 2
    noise = (4 * beyond_two**2 + 16 * limits.eps) * la.squared_norm(Phi)
    return (beyond_one < share) | (beyond_two < share) & (imaginary > decay**2 + noise)
