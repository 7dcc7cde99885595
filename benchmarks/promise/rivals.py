"""SciPy's and SLICOT's answers. They work in float64, and count as `ok` unless they raise.

Neither has H∞ state feedback, so each gets what its users write: bisection on its Riccati solver.
"""

import functools
import importlib
import importlib.metadata
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg

import peers

from . import cache
from .cache import Arrays
from .jobs import Job

NAMES = ("SciPy", "SLICOT")
_RICCATI = {"SciPy": peers.by_scipy, "SLICOT": peers.by_slicot}
_FAILURES = (ArithmeticError, RuntimeError, ValueError)  # slycot raises all three
_BISECTIONS = 50  # problems in a suite, since each takes 35 solves


def share(rival: str, job: Job, count: int) -> int:
    """How many of a suite's problems a rival is given."""
    unable = job.derivative or (rival, job.solver) == ("SciPy", "hinf_norm")
    if unable or not peers.present(rival):
        return 0
    return min(count, _BISECTIONS) if job.level in ("least", "slack") else count


def answer(rival: str, job: Job, problems: Arrays) -> Arrays:
    names = [*job.matrices, *job.options]
    version = importlib.metadata.version(peers.MODULES[rival])
    key = cache.digest([f"{rival} {version} {job.name}".encode(), Path(__file__).read_bytes()])
    wanted = {name: problems[name].astype(float) for name in names}
    return cache.remembered(key, functools.partial(_each, rival, job), wanted)


def _each(rival: str, job: Job, problems: Arrays) -> Arrays:
    count, n = problems["A"].shape[:2]
    m, p = (problems[name].shape[2] if name in problems else 0 for name in "BD")
    shapes = {"X": (n, n), "K": (m, n), "Kw": (m, p), "gamma": (), "value": ()}
    found = {name: np.zeros((count, *shape)) for name, shape in shapes.items()}
    ok, infeasible = np.zeros((2, count), bool)
    for i in range(count):
        try:
            with warnings.catch_warnings(action="ignore"):
                result = _one(rival, job, **{name: x[i] for name, x in problems.items()})
        except _FAILURES:
            continue
        infeasible[i] = not result
        ok[i] = bool(result) and all(np.isfinite(x).all() for x in result.values())
        for name, x in result.items():
            found[name][i] = x
    status = np.select([ok, infeasible], ["OK", "INFEASIBLE"], "FAILED")
    status = np.where(np.isinf(found["value"]), "UNSTABLE", status)
    return found | {"ok": ok, "status": status}


def _one(rival: str, job: Job, **problem: np.ndarray) -> dict:
    matrices = [problem[name] for name in job.matrices]
    if job.solver in ("dare", "care"):
        return _regulator(rival, job.discrete, *matrices)
    if job.solver in ("dlyap", "lyap"):
        return {"X": _gramian(rival, job.discrete, *matrices)}
    if job.solver == "hinf_norm":
        return {"value": _norm(job.discrete, *matrices)}
    design = functools.partial(_design, rival, job, *matrices)
    if job.level == "given":
        return design(float(problem["gamma"]))
    low, high = 1e-20, 1e20
    while high > low * (1 + 1e-8):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if design(middle) else (middle, high)
    if high == 1e20:
        raise ArithmeticError("no level was achieved")
    return design(high * (1 + float(problem.get("slack", 0))))


def _regulator(rival: str, discrete: bool, *matrices: np.ndarray) -> dict:
    A, B, Q, R, S = matrices
    X = _RICCATI[rival](A, B, Q, R, S if S.any() else None, discrete)
    weight, pull = (R + B.T @ X @ B, B.T @ X @ A) if discrete else (R, B.T @ X)
    return {"X": X, "K": np.linalg.solve(weight, pull + S.T)}


def _gramian(rival: str, discrete: bool, A: np.ndarray, Q: np.ndarray) -> np.ndarray:
    if rival == "SciPy":
        linalg = scipy.linalg
        return (linalg.solve_discrete_lyapunov if discrete else linalg.solve_continuous_lyapunov)(
            A, Q
        )
    solve = importlib.import_module("slycot").sb03md57
    _, _, X, scale, *_ = solve(A.T.copy(), C=-Q if discrete else Q.copy(), dico="DC"[not discrete])
    return X / scale


def _norm(discrete: bool, A: np.ndarray, B: np.ndarray, C: np.ndarray, D: np.ndarray) -> float:
    poles = np.linalg.eigvals(A)
    if (abs(poles) >= 1 if discrete else poles.real >= 0).any():
        return np.inf
    options, sizes = ("DC"[not discrete], "I", "S", "D"), (*B.shape, len(C))
    return importlib.import_module("slycot").ab13dd(*options, *sizes, A, np.eye(len(A)), B, C, D)[0]


def _design(rival: str, job: Job, *arguments: Any) -> dict:
    """The central controller, or nothing if the level seems out of reach."""
    A, B, D, Q, R, gamma = arguments
    m, p = B.shape[1], D.shape[1]
    inputs = np.hstack([B, D / gamma])
    weight = np.block([[R, np.zeros((m, p))], [np.zeros((p, m)), -np.eye(p)]])
    try:
        X, gains = _regulator(rival, job.discrete, A, inputs, Q, weight, 0 * inputs).values()
        F, K, Kw = A - inputs @ gains, gains[:m], np.zeros((m, p))
        poles, ahead = np.linalg.eigvals(F), X
        if job.discrete and job.information == "full":
            gain = np.linalg.solve(R + B.T @ X @ B, B.T @ X)
            K, Kw, ahead = gain @ A, gain @ D, X - X @ B @ gain
        terms = [Q, A.T @ X @ F, -X] if job.discrete else [Q, A.T @ X, X @ F]
        solved = np.linalg.norm(sum(terms)) < 1e-8 * sum(map(np.linalg.norm, terms))
        stable = abs(poles).max() < 1 - 1e-12 if job.discrete else poles.real.max() < -1e-12
        spectrum = np.linalg.eigvalsh(X)
        margin = not job.discrete or np.linalg.eigvalsh(D.T @ ahead @ D)[-1] < gamma**2
    except _FAILURES:
        return {}
    achieved = solved and stable and margin and spectrum[0] > -1e-12 * spectrum[-1]
    return {"gamma": gamma, "K": K, "Kw": Kw} if achieved else {}
