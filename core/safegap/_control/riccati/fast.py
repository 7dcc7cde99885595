"""The first pass over Riccati equations: one run of doubling, certified in ordinary arithmetic."""

import jax.numpy as jnp
from jax import Array

from safegap._control import contract
from safegap._control.precision import precision
from safegap._control.riccati import bounds, doubling, expansion, inputs, stein
from safegap._linalg import Layout


def solve(
    la: Layout, discrete: bool, A: Array, B: Array, Q: Array, R: Array, S: Array | None = None
) -> contract.Riccati:
    """Solve the tasks that are easy. The others are not `ok`, and their results mean nothing."""
    (n, _), limits, eye = la.shape(B), precision(A), la.eye(A)
    sound, Q, R = ~inputs.skewed(la, Q, R), la.symmetric(Q), la.symmetric(R)
    E = A - int(discrete) * eye
    X = doubling.solve(la, discrete, *_standard_form(la, E, B, Q, R, S))

    S = jnp.zeros_like(B) if S is None else S
    BX = la.mm(la.t(B), X)
    weight, pull = (R + la.mm(BX, B), la.mm(BX, A)) if discrete else (R, BX)
    solved = la.solve(weight, la.block([[pull + la.t(S), la.eye(R)]]))
    K, inverse = la.part(solved, columns=slice(n)), la.part(solved, columns=slice(n, None))
    Phi = E - la.mm(B, K)
    drift, input_cost = la.mm(X, Phi), la.t(S) - la.mm(R, K)
    ahead, F = (X + drift, eye + Phi) if discrete else (X, eye)
    cost = Q - la.mm(S, K) - la.mm(la.t(K), input_cost)
    residual = abs(la.symmetric(cost + drift + la.mm(la.t(Phi), ahead)))

    sizes = la.block([[E, B]]), la.block([[Q, S], [la.t(S), R]]), jnp.ones((), A.dtype)
    noise, gain_noise = expansion.rounding(la, discrete, limits.eps, sizes, X, K, Phi)
    missed = abs(input_cost + la.mm(la.t(B), ahead)) + gain_noise
    slip = la.mm(abs(inverse), missed)
    envelope = bounds.envelope(la, residual + noise + la.mm(la.t(missed), slip))
    found = stein.sums(la, discrete, Phi, [envelope], enough=stein.ROUGH)
    gain_error = bounds.gain_error(la, found.costs[0], la.mm(inverse, la.t(B)), F, slip)
    ok = sound & found.reliable & bounds.small_on_diagonal(la, found.costs[0], X, limits.easy)
    ok &= gain_error <= limits.solution / 2 * jnp.sqrt(la.squared_norm(K))
    ok &= ~bounds.underflows(la, K, A, B, X)

    relative = la.size(residual) / (la.size(cost) + 2 * la.size(drift) + limits.tiny)
    return contract.Riccati(X, K, Phi, relative, jnp.zeros_like(ok, jnp.int32), ok, ok)


def _standard_form(
    la: Layout, E: Array, B: Array, Q: Array, R: Array, S: Array | None
) -> tuple[Array, Array, Array]:
    """Fold R and the cross term into `E, G, H`."""
    if S is None:
        return E, la.mm(B, la.solve(R, la.t(B))), Q
    n, both = la.shape(B)[0], la.solve(R, la.block([[la.t(B), la.t(S)]]))
    weighted, crossed = la.part(both, columns=slice(n)), la.part(both, columns=slice(n, None))
    return E - la.mm(B, crossed), la.mm(B, weighted), Q - la.mm(S, crossed)
