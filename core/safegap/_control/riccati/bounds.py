"""From a residual to an error.

A small residual is no small error. But a stable loop's Lyapunov operator keeps the Loewner order,
so if `−Δ ⪯ residual ⪯ Δ`, then to first order `−Z ⪯ error ⪯ Z`, where Z solves the loop's equation
with Δ as its cost.
"""

import jax.numpy as jnp
from jax import Array

from safegap._control.precision import precision
from safegap._linalg import Layout

_FLUSHES = 64  # least normal numbers that K can lose for each state, with room for the weights


def envelope(la: Layout, N: Array) -> Array:
    """A diagonal Δ with `−Δ ⪯ M ⪯ Δ`, for every M that the symmetric N bounds entrywise.

    Gershgorin's theorem gives one for any weights. These make it independent of the states' units.
    """
    limits = precision(N)
    weights = jnp.sqrt(la.diagonal(N) + limits.eps * la.column_sums(N) + limits.tiny)
    return la.eye(N) * (la.mm(1 / weights, N) * weights)


def gain_error(la: Layout, Z: Array, lead: Array, F: Array, slip: Array) -> Array:
    """Bound the Frobenius norm of `lead · δX · F + δK`, for `−Z ⪯ δX ⪯ Z` and `|δK| ≤ slip`."""
    left, right = la.inner(lead, la.mm(lead, Z)), la.inner(F, la.mm(Z, F))
    return jnp.sqrt(abs(left)) * jnp.sqrt(abs(right)) + jnp.sqrt(la.squared_norm(slip))


def small_on_diagonal(la: Layout, Z: Array, X: Array, tolerance: float) -> Array:
    """Whether each state's error is small beside its own part of X, so that units do not matter."""
    return la.total(jnp.maximum(abs(la.diagonal(Z)) - tolerance * abs(la.diagonal(X)), 0)) == 0


def underflows(la: Layout, K: Array, *sources: Array) -> Array:
    """Whether K is so near the least normal number that flushing to zero can cost it its promise.

    No bound on rounding covers that. The same holds for a tiny K, zero included, that comes from
    a matrix that is so small. Otherwise a gain of zero is exact.
    """
    limits = precision(K)
    least = _FLUSHES * la.shape(K)[1] * limits.tiny / limits.solution
    faint = jnp.zeros_like(la.size(K), bool)
    for size in map(la.size, (K, *sources)):
        faint |= (size > 0) & (size < least)
    return faint & (la.size(K) < limits.tiny**0.5)
