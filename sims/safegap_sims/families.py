"""The random plants and tasks of Figure 1 in arXiv 2605.06992.

They are drawn with NumPy: there are few plants, and compiling a sampler would take longer.
"""

from typing import Any

import numpy as np

from safegap_sims.linear import Plant


def general_plant(
    rng: np.random.Generator, n: int, norm_a: float, norm_b: float, min_r: float
) -> Plant:
    """Draw Gaussian A, B and D with spectral norms `norm_a`, `norm_b` and 1."""
    M = rng.normal(size=(3, n, n))
    A, B, D = M / np.linalg.norm(M, 2, axis=(1, 2), keepdims=True)
    return Plant(norm_a * A, norm_b * B, D, _input_cost(rng, n, min_r)[0])


def commuting_plant(
    rng: np.random.Generator, n: int, norm_a: float, norm_b: float, min_r: float, alpha: float
) -> Plant:
    """Draw A, B and D that are diagonal in R's eigenbasis, and aligned to `alpha` in its first."""
    R, basis = _input_cost(rng, n, min_r)

    def matrix(norm: float, floor: float) -> Any:
        sizes = rng.uniform(0, norm, n)
        sizes[0], sizes[rng.integers(1, n)] = rng.uniform(floor, norm), norm
        M = (basis * sizes * rng.choice([-1, 1], n)) @ basis.T
        return (M + M.T) / 2

    A = matrix(norm_a, max(0, (norm_a + alpha - 1) / alpha))
    return Plant(A, matrix(norm_b, alpha * norm_b), matrix(1, 0), R)


def tasks(rng: np.random.Generator, n: int, size: int, norm_a: float) -> np.ndarray:
    """Draw three groups of `size` tasks, in turn, so that any leading part has all three alike.

    The first has unit norm and all eigenvalues but one at 0.1. The others are `MMᵀ`, scaled to a
    norm uniform in [0, 1] and in [0, `norm_a`].
    """
    # Of a random orthogonal basis, only the one distinct eigenvector matters.
    peak = max(1 - 0.01 * (n - 1), 0) ** 0.5
    spiked = 0.1 * np.eye(n) + (peak - 0.1) * _unit_gram(rng.normal(size=(size, n, 1)))
    large, small = _unit_gram(rng.normal(size=(2, size, n, n))) * rng.random((2, size, 1, 1))
    return np.stack([spiked, large, norm_a * small], axis=1).reshape(-1, n, n)


def _input_cost(rng: np.random.Generator, n: int, least: float) -> tuple[Any, np.ndarray]:
    """Return `MMᵀ` scaled to a given least eigenvalue, and its eigenvectors in rising order."""
    R = _unit_gram(rng.normal(size=(n, n)))
    values, vectors = np.linalg.eigh(R)
    return R * (least / values[0]), vectors


def _unit_gram(M: np.ndarray) -> np.ndarray:
    Q = M @ M.mT
    return (Q + Q.mT) / 2 / np.linalg.norm(Q, axis=(-2, -1), keepdims=True)
