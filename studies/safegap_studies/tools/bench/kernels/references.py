"""The control problems solved on the host, by other methods than safegap's and with none of its
code. Every array is float64, with the tasks on its first axis."""

import math

import numpy as np
import scipy.linalg

_LEVELS = (1e-6, 1e6)  # the bracket of the bisection
_WIDTH = 2e-10  # relative, at which it stops
_OFF_AXIS = 1e-7  # eigenvalues leave the axis like √(γ − γ_min), so this costs 1e-14 in γ
_POLE = np.exp(1j)  # of the Cayley transform; not ±1, where the bisection often puts eigenvalues


def riccati(
    A: np.ndarray, B: np.ndarray, Q: np.ndarray, R: np.ndarray, *, discrete: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return X and K, by SciPy's QZ method."""
    solve = scipy.linalg.solve_discrete_are if discrete else scipy.linalg.solve_continuous_are
    X = np.stack([solve(*task) for task in zip(A, B, Q, R, strict=True)])
    if discrete:
        return X, np.linalg.solve(R + B.mT @ X @ B, B.mT @ X @ A)
    return X, np.linalg.solve(R, B.mT @ X)


def stein(A: np.ndarray, Q: np.ndarray) -> np.ndarray:
    """Return the X of `A X Aᵀ − X + Q = 0`."""
    return np.stack([scipy.linalg.solve_discrete_lyapunov(a, q) for a, q in zip(A, Q, strict=True)])


def trace_gradient(
    A: np.ndarray, B: np.ndarray, Q: np.ndarray, R: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the gradient of the DARE's `tr X` in A, B, Q and R.

    K is stationary, so with F = A − BK fixed, `tr X = tr P(Q + KᵀRK)` for `P = F P Fᵀ + I`.
    """
    X, K = riccati(A, B, Q, R, discrete=True)
    F = A - B @ K
    P = stein(F, np.broadcast_to(np.eye(A.shape[-1]), A.shape))
    of_loop = 2 * X @ F @ P
    return of_loop, -of_loop @ K.mT, P, K @ P @ K.mT


def least_level(
    A: np.ndarray, B: np.ndarray, D: np.ndarray, Q: np.ndarray, R: np.ndarray, width: float = _WIDTH
) -> np.ndarray:
    """Return the least γ that state feedback achieves in discrete time, by bisection."""
    return _bisect(A, B @ np.linalg.solve(R, B.mT), D, Q, width)


def norm(A: np.ndarray, D: np.ndarray, Q: np.ndarray) -> np.ndarray:
    """Return the H∞ norm of `C(zI − A)⁻¹D` for `Q = CᵀC`: the least γ with no control."""
    stable = abs(np.linalg.eigvals(A)).max(-1) < 1
    return np.where(stable, _bisect(A, np.zeros_like(A), D, Q, _WIDTH), np.inf)


def _bisect(A: np.ndarray, G: np.ndarray, D: np.ndarray, Q: np.ndarray, width: float) -> np.ndarray:
    low, high = (np.full(len(A), end) for end in _LEVELS)
    for _ in range(math.ceil(math.log2(math.log(_LEVELS[1] / _LEVELS[0]) / width))):
        middle = np.sqrt(low * high)
        feasible = _feasible(A, G, D / middle[:, None, None], Q)
        low, high = np.where(feasible, low, middle), np.where(feasible, middle, high)
    return high


def _feasible(A: np.ndarray, G: np.ndarray, D: np.ndarray, Q: np.ndarray) -> np.ndarray:
    """Whether the game at γ = 1 has a stabilizing X ⪰ 0 with `DᵀXD ≺ I`.

    X comes from the eigenvectors of the symplectic pencil `M − λL`, whose Cayley transform takes
    the unit circle to the imaginary axis.
    """
    n = A.shape[-1]
    I, zero = np.broadcast_to(np.eye(n), A.shape), np.zeros_like(A)
    M, L = np.block([[A, zero], [-Q, I]]), np.block([[I, G - D @ D.mT], [zero, A.mT]])
    values, vectors = np.linalg.eig(np.linalg.solve(M - _POLE * L, M + _POLE * L))
    separate = (abs(np.real(values)) > _OFF_AXIS * np.maximum(abs(values), 1)).all(-1)
    stable = np.take_along_axis(vectors, np.real(values).argsort(-1)[:, None, :n], -1)
    top = np.where(separate.reshape(-1, 1, 1), stable[:, :n], I)
    X = np.linalg.solve(top.mT, stable[:, n:].mT).real
    spectrum = np.linalg.eigvalsh(X)
    positive = spectrum[:, 0] > -_OFF_AXIS * abs(spectrum).max(-1)
    return separate & positive & (np.linalg.eigvalsh(D.mT @ X @ D)[:, -1] < 1)
