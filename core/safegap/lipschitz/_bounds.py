"""Two closed-form bounds, each with a check of what it assumes about the plant."""

import dataclasses
import functools
import operator

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from safegap._control.arguments import Numbers, checked
from safegap._control.precision import precision
from safegap._linalg import DENSE as la
from safegap._linalg import lapack


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Bound:
    """The result of `lqr_bound` or `ratio_bound`."""

    value: Float[Array, "*plants"]
    """NaN where the bound does not apply."""
    applies: Bool[Array, "*plants"]
    assumptions: dict[str, Bool[Array, "*plants"]]
    """Whether each holds, by name."""


def lqr_bound(A: Numbers, B: Numbers, R: Numbers, q: Numbers = 1.0) -> Bound:
    """Bound from above the Lipschitz constant of the LQR gain, over `Q ⪰ 0` with `‖Q‖₂ ≤ q`.

    With `r = λmin(R)`, every closed loop has a norm of at most
    `c = ‖A‖(1 + ‖B‖² q/(r(1 − ‖A‖²)))`. If `c < 1`, then `dX = FᵀdX F + dQ` and
    `dK = (R + BᵀXB)⁻¹Bᵀ dX F` give the bound `‖B‖ c/(r(1 − c²))`.

    Returns:
        A `Bound`, whose value is NaN unless `‖A‖ < 1` and `c < 1`.

    >>> from safegap import lipschitz
    >>> bound = lipschitz.lqr_bound(0.9, 1, 1)
    >>> bool(bound.applies), bool(bound.assumptions["stability_margin"])
    (False, False)
    """
    return _lqr_bound(*checked(A=(A, "nn"), B=(B, "nm"), R=(R, "mm"), q=(q, "")))


def ratio_bound(
    A: Numbers, B: Numbers, D: Numbers, R: Numbers, alpha: Numbers | None = None
) -> Bound:
    """Bound from below the safe gain's Lipschitz constant over the LQR gain's.

    The bound is `α³/(‖A‖(2 + 4‖B‖²/λmin(R)))`, for square, symmetric, commuting matrices. They are
    aligned to α if they share an eigenvector, with eigenvalues a, b, d and `λmin(R)`, for which
    `|b| ≥ α‖B‖`, `α(1 − |a|) ≤ 1 − ‖A‖` and `d ≠ 0`. The stability margin is `lqr_bound`'s, at
    `q = 1`. Both conditions are inferred from the paper's experiments, not from its theorem's text.

    Args:
        alpha: The alignment to assume. By default, the best that the plant has.

    Returns:
        A `Bound`, whose value is NaN where an assumption fails.

    References:
        Slutzky, Alexander, Slor, Nagel and Cohen, "Why Does Agentic Safety Fail to Generalize
            Across Tasks?", arXiv 2605.06992.

    >>> from safegap import lipschitz
    >>> print(f"{lipschitz.ratio_bound(0.1, 0.5, 1, 1, alpha=0.9).value:.2f}")
    2.43
    """
    plant = checked(A=(A, "nn"), B=(B, "nm"), D=(D, "np"), R=(R, "mm"), alpha=(alpha, ""))
    return _ratio_bound(*plant)


def _spectral(x: Array) -> Array:
    return jnp.sqrt(lapack.eigh(la.mm(x.mT, x))[0][..., -1])


def _bound(value: Array, **assumptions: Array) -> Bound:
    applies = functools.reduce(operator.and_, assumptions.values(), jnp.ones_like(value, bool))
    assumptions = {name: jnp.broadcast_to(x, applies.shape) for name, x in assumptions.items()}
    return Bound(jnp.where(applies, value, jnp.nan), applies, assumptions)


@jax.jit
def _lqr_bound(A: Array, B: Array, R: Array, q: Array | float) -> Bound:
    a, b, r = _spectral(A), _spectral(B), lapack.eigh(R)[0][..., 0]
    c = a * (1 + b**2 * q / (r * (1 - a**2)))
    definite = (r > 0) & (q >= 0) & (la.asymmetry(R) <= precision(R).asymmetry)
    return _bound(
        b * c / (r * (1 - c**2)), definite_costs=definite, stability_margin=(a < 1) & (c < 1)
    )


@jax.jit
def _ratio_bound(A: Array, B: Array, D: Array, R: Array, alpha: Array | None) -> Bound:
    a, b, r = _spectral(A), _spectral(B), lapack.eigh(R)[0][..., 0]
    noise = precision(A).asymmetry
    symmetric = commuting = jnp.zeros_like(a, bool)
    best = jnp.zeros_like(a)
    if A.shape[-1] == B.shape[-1] == D.shape[-1]:
        plant = jnp.stack(jnp.broadcast_arrays(A, B, D, R))
        unit = plant / la.each(_spectral(plant) + precision(A).tiny)
        symmetric = (la.asymmetry(unit) <= noise).all(0)
        products = la.mm(unit[:, None], unit[None])
        commuting = (abs(products - products.swapaxes(0, 1)) <= noise).all((0, 1, -2, -1))
        # A generic combination of commuting matrices has only their shared eigenvectors.
        V = lapack.eigh(unit[0] + 0.618 * unit[1] + 0.271 * unit[2] + 1.414 * unit[3])[1][None]
        each_a, each_b, each_d, each_r = abs((V * la.mm(plant, V)).sum(-2))
        level = jnp.minimum(each_b / b[..., None], (1 - a[..., None]) / (1 - each_a))
        least = each_r <= r[..., None] * (1 + noise)
        best = jnp.where(least & (each_d > noise * _spectral(D)[..., None]), level, 0).max(-1)
    alpha = best if alpha is None else alpha
    return _bound(
        alpha**3 / (a * (2 + 4 * b**2 / r)),
        **_lqr_bound(A, B, R, 1.0).assumptions,
        symmetric=symmetric,
        commuting=commuting,
        aligned=symmetric & commuting & (alpha > 0) & (alpha <= best * (1 + noise)),
    )
