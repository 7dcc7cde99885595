"""Derivatives of the H∞ norm.

The peak's gain moves as if its frequency stood still (Danskin's theorem), and the frequency moves
so as to keep the gain's slope at zero.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from safegap._control import contract
from safegap._control.transforms.primitive import Tangent
from safegap._control.transforms.tangents import along, harmless, only
from safegap._linalg import DENSE as la
from safegap._linalg import lapack

# Each step of perturbation theory supplies two more orders of a singular value's derivatives.
_PERTURBATION_STEPS = 2


def tangents(
    discrete: bool, stacks: Sequence[Array], found: contract.Norm, dots: Sequence[Tangent]
) -> list[Tangent]:
    """Return the tangents of the value and the frequency."""
    ok, (A, B, C, *D) = found.differentiable, stacks
    bounded = ok & (found.frequency < jnp.inf)
    inside = bounded & (found.frequency > 0) & (found.frequency < (jnp.pi if discrete else jnp.inf))
    frequency = jnp.where(bounded, found.frequency, 1)
    E = harmless(ok, A - int(discrete) * la.eye(A))
    system = [E, la.where(ok, B, 1), la.where(ok, C, 1), *only(ok, *D)]

    def gain(frequency: Array, E: Array, B: Array, C: Array, *D: Array) -> Array:
        # e^{iω} − 1, in a form that keeps its digits at low frequencies.
        real = -2 * jnp.sin(frequency / 2) ** 2 if discrete else 0 * frequency
        point = lax.complex(real, jnp.sin(frequency) if discrete else frequency)
        E, B, C, *rest = (x.astype(point.dtype) for x in (E, B, C, *D))
        G = la.mm(C, la.solve(la.each(point) * la.eye(E) - E, B))
        return _largest_singular_value(sum(rest, la.where(ok & ~bounded, 0, G)))

    def sloped(function: Callable[..., Array]) -> Callable[..., Array]:
        return lambda at, *system: jax.jvp(
            lambda at: function(at, *system), (at,), (jnp.ones_like(at),)
        )[1]

    slope = sloped(gain)
    (_, tilt), (dGain, dSlope) = along(
        lambda *x: (gain(frequency, *x), slope(frequency, *x)), system, dots
    )
    curvature = jnp.where(inside, sloped(slope)(frequency, *system), 1)
    tilt, dFrequency = only(inside, tilt, -dSlope / curvature)
    # The slope would be zero, but on a sharp peak the frequency's rounding makes it count.
    return [*only(ok, dGain + tilt * dFrequency), dFrequency]


def _largest_singular_value(G: Array) -> Array:
    """With its first five derivatives, while it is simple.

    The derivative of `eigh` is NaN if any two eigenvalues coincide. Here its result is held still,
    and steps of perturbation theory, which leave the value as it is, supply the derivatives.
    """
    N = la.mm(G.conj().mT, G) if G.shape[-1] <= G.shape[-2] else la.mm(G, G.conj().mT)
    values, vectors = lapack.eigh(lax.stop_gradient(N))
    gaps = values[..., None, -1:] - values[..., None, :]
    weights = jnp.where(gaps > 0, 1 / gaps, 0).astype(N.dtype)
    resolvent, v = la.mm(vectors * weights, vectors.conj().mT), vectors[..., -1:]

    def quotient(v: Array) -> Array:
        return la.total(v.conj() * la.mm(N, v)) / la.total(v.conj() * v)

    for _ in range(_PERTURBATION_STEPS):
        v += la.mm(resolvent, la.mm(N, v) - la.each(quotient(v)) * v)
    return jnp.sqrt(quotient(v).real)
