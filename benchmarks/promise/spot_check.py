"""Check the oracle by another method: the Hamiltonian's eigenvectors, in mpmath with 100 digits."""

from typing import Any

import mpmath
import numpy as np

from .jobs import Job
from .posed import Posed

Matrix = Any  # mpmath's
_DIGITS = 100
_ON_THE_AXIS = 1e-40
_AGREEMENT = 1e-9


def confirmations(posed: Posed, count: int) -> list[bool]:
    """Whether each of the first finite answers holds. Other jobs reuse those of the least level."""
    job, truth = posed.suite.job, posed.truth
    if job.derivative or job.level in ("slack", "given"):
        return []
    finite = [np.isfinite(x).reshape(len(x), -1).all(1) for x in truth.values()]
    with mpmath.workdps(_DIGITS):
        return [
            _holds(
                job,
                [mpmath.matrix(posed.problems[name][i].tolist()) for name in job.matrices],
                {name: x[i] for name, x in truth.items()},
            )
            for i in np.flatnonzero(np.all(finite, 0))[:count]
        ]


def _holds(job: Job, matrices: list[Matrix], truth: dict[str, Any]) -> bool:
    if job.solver.startswith("hinf"):
        level = mpmath.mpf(truth["least" if job.solver == "hinf" else "value"])
        achieved = _game_is_won if job.solver == "hinf" else _norm_is_below
        above, below = (achieved(job, level * (1 + s * _AGREEMENT), *matrices) for s in (1, -1))
        return above and not below
    solve = _regulator if job.solver in ("dare", "care") else _gramian
    for name, found in solve(job.discrete, *matrices).items():
        scale = max(mpmath.norm(found), truth.get("terms", 0) if name == "X" else 0)
        if mpmath.norm(found - mpmath.matrix(truth[name].tolist())) > _AGREEMENT * scale:
            return False
    return True


def _block(rows: list[list[Matrix]]) -> Matrix:
    return mpmath.matrix(np.block([[np.array(x.tolist()) for x in row] for row in rows]).tolist())


def _stabilizing(discrete: bool, A: Matrix, G: Matrix, H: Matrix) -> Matrix | None:
    n, I = A.rows, mpmath.eye(A.rows)
    if discrete:  # (λ − 1)/(λ + 1) takes the symplectic pencil to a Hamiltonian
        M, L = _block([[A, 0 * I], [-H, I]]), _block([[I, G], [0 * I, A.T]])
        hamiltonian = (M + L) ** -1 * (M - L)
    else:
        hamiltonian = _block([[A, -G], [-H, -A.T]])
    eigen: Any = mpmath.eig(hamiltonian)
    poles, vectors = eigen
    stable = [j for j, pole in enumerate(poles) if pole.real < -_ON_THE_AXIS * abs(pole)]
    if len(stable) != n:
        return None
    basis = _block([[vectors[:, j] for j in stable]])
    X = (basis[n:, :] * basis[:n, :] ** -1).apply(mpmath.re)
    return (X + X.T) / 2


def _definite(X: Matrix) -> bool:
    return all(mpmath.det(X[:k, :k]) > 0 for k in range(1, X.rows + 1))


def _regulator(discrete: bool, *matrices: Matrix) -> dict[str, Matrix]:
    A, B, Q, R, S = matrices
    X = _stabilizing(discrete, A - B * R**-1 * S.T, B * R**-1 * B.T, Q - S * R**-1 * S.T)
    if X is None:
        return {"X": A * mpmath.inf}
    K = (R + B.T * X * B) ** -1 * (B.T * X * A + S.T) if discrete else R**-1 * (B.T * X + S.T)
    return {"X": X, "K": K}


def _gramian(discrete: bool, A: Matrix, Q: Matrix) -> dict[str, Matrix]:
    """In the basis of A's eigenvectors, the equation is one division for each entry."""
    eigen: Any = mpmath.eig(A)
    poles, V = eigen
    Y = V**-1 * Q * V.T**-1
    for i, j in np.ndindex(A.rows, A.rows):
        Y[i, j] /= 1 - poles[i] * poles[j] if discrete else poles[i] + poles[j]
    return {"X": V * Y * V.T}


def _game_is_won(job: Job, gamma: Any, *matrices: Matrix) -> bool:
    A, B, D, Q, R = matrices
    X = _stabilizing(job.discrete, A, B * R**-1 * B.T - D * D.T / gamma**2, Q)
    if X is None or not _definite(X):
        return False
    if job.information == "full":
        X -= X * B * (R + B.T * X * B) ** -1 * B.T * X
    return not job.discrete or _definite(mpmath.eye(D.cols) * gamma**2 - D.T * X * D)


def _norm_is_below(job: Job, gamma: Any, *matrices: Matrix) -> bool:
    A, B, C, D = matrices
    room, S = mpmath.eye(D.cols) * gamma**2 - D.T * D, C.T * D
    if not _definite(room):
        return False
    V = room**-1
    X = _stabilizing(job.discrete, A + B * V * S.T, -B * V * B.T, C.T * C + S * V * S.T)
    return X is not None and (not job.discrete or _definite(room - B.T * X * B))
