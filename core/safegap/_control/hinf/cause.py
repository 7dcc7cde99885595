"""Whether the derivative at a limit keeps its promise.

One cause must end feasibility, since where two tie the least γ or its gain has a kink. And the
solution at the search's offset must be near enough to the limit to stand for it.
"""

import jax.numpy as jnp
from jax import Array

from safegap._control.hinf.suboptimal import Solution
from safegap._control.precision import precision
from safegap._control.riccati import basis
from safegap._linalg import Layout

_APART = 2  # the margin's bound over the circle's grows only like the inverse root of the offset
_ROUGH = 2.0**-5  # an error of the limit's loop or margin that only acts like another offset
_MAGNIFIED = 64  # as measured: the two terms of K's derivative with slack can nearly cancel
_ROUNDINGS = 16  # of X, as measured on plants that are sampled fast
_SETTLED = 0.1  # of the promise's root: the error of K's derivative is the square of its distance


def resolved(la: Layout, limit: Solution) -> Array:
    """Whether the offset and rounding are small enough for γ's derivative."""
    limits = precision(limit.Phi)
    # The rule starts from X as rounded on x, and at a fold it cannot restore the small part of X.
    # That turns γ's gradient by about the loss times the offset's root.
    lost = _lost(la, limit) * max(1, limits.offset**0.5 / limits.derivative)
    near = jnp.where(limit.on_circle, lost, limit.clearance) < _ROUGH
    return near & (limit.sensitivity < limits.derivative)


def settled(la: Layout, discrete: bool, limit: Solution) -> Array:
    """The same for K's at the limit, a difference of terms that grow as the offset shrinks."""
    limits, X = precision(limit.Phi), limit.point.X
    size = la.diagonal(X if discrete else la.mm(X, limit.margin))
    rise = la.total(la.diagonal(limit.energy) / (size + limits.tiny)) * limits.offset * limit.level
    if discrete:  # near both kinds of limit, the margin magnifies the error of a rise
        rise /= jnp.sqrt(limit.clearance)
    nearest = jnp.maximum(limit.clearance, limit.to_margin / limit.to_circle) if discrete else 0
    return jnp.where(limit.on_circle, rise / 2, nearest) < _SETTLED * limits.derivative**0.5


def follows(la: Layout, limit: Solution, design: Solution, inverts_margin: bool) -> Array:
    """Whether the design's growth with the level leaves the error of γ's derivative small.

    With `inverts_margin` the X that is returned grows like the inverse of the margin too.
    """
    limits, growth = precision(limit.Phi), _growth(la, design)
    growth = growth / design.clearance if inverts_margin else growth
    error = _MAGNIFIED * (limits.offset + limits.offset**0.5 * limit.sensitivity)
    return error * growth < limits.derivative


def survives_rounding(la: Layout, design: Solution) -> Array:
    """Whether X, as rounded on x, gives the rule a loop near enough to the true one."""
    limits = precision(design.Phi)
    return design.sensitivity + _ROUNDINGS * _lost(la, design) < limits.derivative


def _lost(la: Layout, solution: Solution) -> Array:
    """The rounding of X on x, relative to X's smallest part, times the growth that it feeds."""
    limits, (T, X, *_) = precision(solution.Phi), solution.point
    # Only float64 can tell a direction with no cost, which does no harm, from one with little.
    weights = la.mm(X, la.t(T)) if X.dtype == jnp.float64 else la.t(T)
    sizes = la.diagonal(basis.restored(la, solution.point)[0])
    return limits.eps * la.inner(sizes, la.column_sums(weights**2)) * _growth(la, solution)


def _growth(la: Layout, solution: Solution) -> Array:
    """`−d log X / d log t`, on average."""
    size = la.trace(solution.point.X) + precision(solution.Phi).tiny
    return solution.level * la.trace(solution.energy) / size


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
