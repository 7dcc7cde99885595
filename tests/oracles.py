"""Random problems, and answers to them that share no code with safegap."""

import jax
import numpy as np
import scipy.linalg as sl
import slycot


def costs(rng, count, n):
    M = rng.normal(size=(count, n, n))
    return M @ M.mT / n + 0.01 * np.eye(n)


def plants(rng, count, n, m, p=None, size=0.9):
    """A, B, D, Q, R with Gaussian entries. A's spectral radius is near `size`."""
    A, B = size * rng.normal(size=(count, n, n)) / n**0.5, rng.normal(size=(count, n, m))
    return A, B, rng.normal(size=(count, n, p or n)), costs(rng, count, n), costs(rng, count, m)


def relative_error(found, truth):
    return np.linalg.norm(found - truth, axis=(-2, -1)) / np.linalg.norm(truth, axis=(-2, -1))


def riccati(discrete, A, B, Q, R, S=None):
    """SciPy's X and the gain that goes with it."""
    S = np.zeros_like(B) if S is None else S
    if discrete:
        X = sl.solve_discrete_are(A, B, Q, R, s=S)
        return X, np.linalg.solve(R + B.T @ X @ B, B.T @ X @ A + S.T)
    X = sl.solve_continuous_are(A, B, Q, R, s=S)
    return X, np.linalg.solve(R, B.T @ X + S.T)


def stable(discrete, F):
    poles = np.linalg.eigvals(np.asarray(F, float))
    return (abs(poles) < 1 if discrete else poles.real < 0).all(-1)


def root(Q):
    values, vectors = np.linalg.eigh(Q)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T


def slicot_norm(discrete, A, B, C, D=None):
    D = np.zeros((len(C), B.shape[1])) if D is None else D
    sizes, kind = (len(A), B.shape[1], len(C)), "D" if discrete else "C"
    return slycot.ab13dd(kind, "I", "S", "D", *sizes, A, np.eye(len(A)), B, C, D, 1e-13)


def achieved(discrete, A, B, D, Q, R, K, Kw=None):
    """The closed loop's norm from w to z, by SLICOT."""
    K = np.asarray(K, float)
    Kw = np.zeros((len(K), D.shape[1])) if Kw is None else np.asarray(Kw, float)
    if not stable(discrete, A - B @ K):
        return np.inf
    C, direct = np.vstack([root(Q), -root(R) @ K]), np.vstack([0 * D, -root(R) @ Kw])
    return slicot_norm(discrete, A - B @ K, D - B @ Kw, C, direct)[0]


def feasible(discrete, A, B, D, Q, R, gamma, full=False):
    """Whether a level can be achieved, by SciPy's QZ solver. Returns the gain if so."""
    inputs, weight = np.hstack([B, D / gamma]), sl.block_diag(R, -np.eye(D.shape[1]))
    try:
        X, gains = riccati(discrete, A, inputs, Q, weight)
    except (np.linalg.LinAlgError, ValueError):
        return None
    F = A - inputs @ gains
    residual = Q + A.T @ X @ F - X if discrete else Q + A.T @ X + X @ F
    poles = np.linalg.eigvals(F)
    inside = abs(poles).max() < 1 - 1e-9 if discrete else poles.real.max() < -1e-9
    seen = X - X @ B @ np.linalg.solve(R + B.T @ X @ B, B.T @ X) if full else X
    margin = not discrete or np.linalg.eigvalsh(D.T @ seen @ D)[-1] < gamma**2
    size = np.linalg.norm(X)
    solved = np.linalg.norm(residual) < 1e-7 * size * (1 + np.linalg.norm(F))
    good = inside and margin and solved and np.linalg.eigvalsh(X)[0] > -1e-9 * size
    return gains[: B.shape[1]] if good else None


def difference(f, point, direction, step):
    """A fourth-order central difference."""
    at = [
        f(*(x + k * step * d for x, d in zip(point, direction, strict=True)))
        for k in (-2, -1, 1, 2)
    ]
    return jax.tree.map(lambda a, b, c, d: (a - 8 * b + 8 * c - d) / (12 * step), *at)
