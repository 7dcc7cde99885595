"""Other Riccati solvers, and reference answers. Each peer is imported only when it is called."""

import importlib
import importlib.util
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

MODULES = {"SciPy": "scipy", "SLICOT": "slycot", "contrax": "contrax"}


def present(solver: str) -> bool:
    return solver not in MODULES or importlib.util.find_spec(MODULES[solver]) is not None


def by_scipy(A: Any, B: Any, Q: Any, R: Any, S: Any = None, discrete: bool = True) -> Any:
    solve = scipy.linalg.solve_discrete_are if discrete else scipy.linalg.solve_continuous_are
    return solve(A, B, Q, R, s=S)


def by_slicot(A: Any, B: Any, Q: Any, R: Any, S: Any = None, discrete: bool = True) -> Any:
    solve = importlib.import_module("slycot").sb02od
    return solve(*B.shape, A, B, Q, R, "D" if discrete else "C", L=S)[0]


def slicot_norm(A: Any, B: Any, C: Any) -> float:
    """The H∞ norm of a discrete-time system."""
    (n, m), p = B.shape, len(C)
    norm = importlib.import_module("slycot").ab13dd
    return norm("D", "I", "N", "Z", n, m, p, A, np.eye(n), B, C, np.zeros((p, m)))[0]


def by_contrax(A: Any, B: Any, Q: Any, R: Any) -> Any:
    return jax.vmap(lambda Q: importlib.import_module("contrax").dare(A, B, Q, R).S)(Q)


def by_plain_vmap(A: Any, B: Any, Q: Any, R: Any) -> Any:
    """Doubling as one would first write it. It returns no gain and checks nothing."""
    n, tolerance = len(A), 500 * jnp.finfo(Q.dtype).eps

    def step(state: tuple) -> tuple:
        k, A, G, H, _ = state
        solved = jnp.linalg.solve(jnp.eye(n, dtype=H.dtype) + G @ H, jnp.hstack([A, G]))
        increment = A.T @ H @ solved[:, :n]
        change = jnp.linalg.norm(increment) / jnp.linalg.norm(H)
        return k + 1, A @ solved[:, :n], G + A @ solved[:, n:] @ A.T, H + increment, change

    def one(Q: Any) -> Any:
        start = (0, A, B @ jnp.linalg.solve(R, B.T), Q, jnp.ones((), Q.dtype))
        return jax.lax.while_loop(lambda s: (s[0] < 50) & (s[4] > tolerance), step, start)[3]

    with jax.default_matmul_precision("highest"):
        return jax.vmap(one)(Q)


def refined_solution(A: Any, B: Any, Q: Any, R: Any) -> np.ndarray:
    """SciPy's X after a Newton step whose residual is in extended precision."""
    X = by_scipy(A, B, Q, R)
    K = np.linalg.solve(R + B.T @ X @ B, B.T @ X @ A).astype(np.longdouble)
    F = A - B @ K
    residual = F.T @ X @ F + Q + K.T @ R @ K - X
    return X + scipy.linalg.solve_discrete_lyapunov(F.T.astype(float), residual.astype(float))


def bisected_level(A: Any, B: Any, D: Any, Q: Any, R: Any) -> float:
    """The least γ, by bisection on SciPy's solver."""
    weight = scipy.linalg.block_diag(R, -np.eye(D.shape[1]))

    def feasible(gamma: float) -> bool:
        inputs = np.hstack([B, D / gamma])
        try:
            X = by_scipy(A, inputs, Q, weight)
        except (np.linalg.LinAlgError, ValueError):
            return False
        F = A - inputs @ np.linalg.solve(weight + inputs.T @ X @ inputs, inputs.T @ X @ A)
        solved = np.linalg.norm(Q + A.T @ X @ F - X) < 1e-9 * np.linalg.norm(X)
        stable = abs(np.linalg.eigvals(F)).max() < 1 - 1e-8
        definite = (
            np.linalg.eigvalsh(X)[0] > -1e-12 and np.linalg.eigvalsh(D.T @ X @ D)[-1] < gamma**2
        )
        return bool(solved and stable and definite)

    low, high = 0.0, 16.0
    while high - low > 1e-12 * high:
        middle = (low + high) / 2
        low, high = (low, middle) if feasible(middle) else (middle, high)
    return high
