"""The solvers and their gradients as kernels. Each task has a plant and a cost of its own."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import safegap as sg
from safegap_studies.tools.bench.kernels import operations, references
from safegap_studies.tools.bench.kernels.kernel import Answers, Arrays, Kernel, relative_errors

# What `ok` and `differentiable` promise.
_MATRIX = {"float64": 1e-8, "float32": 1e-3}
_LEVEL = {"float64": 1e-6, "float32": 1e-3}
_NORM = _DERIVATIVE = {"float64": 1e-6, "float32": 1e-2}

_RADIUS = 0.9
_STEP, _WIDTH = 1e-6, 1e-14  # of a central difference, and of the bisection for its two levels


def _draw(names: str, rng: np.random.Generator, count: int, n: int) -> Arrays:
    """Draw the named matrices of plants with n states, and half as many of each other signal."""
    m = (n + 1) // 2

    def gaussian(rows: int, columns: int) -> np.ndarray:
        return rng.normal(size=(count, rows, columns)) / np.sqrt(n)

    def cost(size: int) -> np.ndarray:
        M = gaussian(size, n)
        W = M @ M.mT
        return (W + W.mT) / 2 + 0.1 * np.eye(size)

    A = gaussian(n, n)
    A *= _RADIUS / abs(np.linalg.eigvals(A)).max(-1)[:, None, None]
    drawn = {"A": A, "B": gaussian(n, m), "C": gaussian(m, n), "D": gaussian(n, m)}
    drawn |= {"Q": cost(n), "R": cost(m)}
    return tuple(drawn[name] for name in names)


def _fields(solver: Callable[..., Any], *names: str) -> Callable[..., Answers]:
    def call(*task: Array) -> Answers:
        result = solver(*task)
        return Answers(tuple(getattr(result, name) for name in names), result.ok)

    return call


def _gradient(solver: Callable[..., Any], loss: Callable[[Any], Array]) -> Callable[..., Answers]:
    def total(task: tuple[Array, ...]) -> tuple[Array, Array]:
        result = solver(*task)
        return jnp.where(result.ok, loss(result), 0).sum(), result.differentiable

    return lambda *task: Answers(*jax.grad(total, has_aux=True)(task))


def _riccati_errors(discrete: bool, tasks: Arrays, found: Arrays) -> np.ndarray:
    return relative_errors(found, references.riccati(*tasks, discrete=discrete))


def _hinf_errors(tasks: Arrays, found: Arrays) -> np.ndarray:
    """γ must be the least level, and K must achieve it."""
    (A, B, D, Q, R), (gamma, K) = tasks, found
    least = references.least_level(A, B, D, Q, R)
    achieved = references.norm(A - B @ K, D, Q + K.mT @ R @ K)
    return np.maximum(abs(gamma / least - 1), achieved / gamma - 1)


def _norm_errors(tasks: Arrays, found: Arrays) -> np.ndarray:
    """The value must be the norm, and so must the gain at the frequency."""
    (A, B, C), (value, frequency) = tasks, found
    z = np.exp(1j * frequency)[:, None, None]
    gain = np.linalg.norm(C @ np.linalg.solve(z * np.eye(A.shape[-1]) - A, B), 2, axis=(1, 2))
    return relative_errors((value, gain), (references.norm(A, B, C.mT @ C),) * 2)


def _level_gradient_errors(tasks: Arrays, found: Arrays) -> np.ndarray:
    """Compare with a central difference in one direction, in which all five matrices move."""
    directions = _draw("ABDQR", np.random.default_rng(1), 1, tasks[0].shape[-1])

    def moved(step: float) -> Arrays:
        return tuple(x + step * d for x, d in zip(tasks, directions, strict=True))

    above, below = (references.least_level(*moved(step), width=_WIDTH) for step in (_STEP, -_STEP))
    truth = (above - below) / (2 * _STEP)
    slope = sum((g * d).sum((1, 2)) for g, d in zip(found, directions, strict=True))
    return abs(slope - truth) / np.maximum(abs(truth), above / 10)  # a slope may be near 0


SOLVERS = {
    "dare": Kernel(
        functools.partial(_draw, "ABQR"),
        _fields(sg.dare, "X", "K"),
        functools.partial(_riccati_errors, True),
        _MATRIX,
        operations.dare,
    ),
    "care": Kernel(
        functools.partial(_draw, "ABQR"),
        _fields(sg.care, "X", "K"),
        functools.partial(_riccati_errors, False),
        _MATRIX,
    ),
    "hinf": Kernel(
        functools.partial(_draw, "ABDQR"), _fields(sg.hinf, "gamma", "K"), _hinf_errors, _LEVEL
    ),
    "hinf_norm": Kernel(
        functools.partial(_draw, "ABC"),
        _fields(sg.hinf_norm, "value", "frequency"),
        _norm_errors,
        _NORM,
    ),
    "dlyap": Kernel(
        functools.partial(_draw, "AQ"),
        _fields(sg.dlyap, "X"),
        lambda tasks, found: relative_errors(found, (references.stein(*tasks),)),
        _MATRIX,
        operations.dlyap,
    ),
    "dare_gradient": Kernel(
        functools.partial(_draw, "ABQR"),
        _gradient(sg.dare, lambda result: jnp.trace(result.X, axis1=-2, axis2=-1)),
        lambda tasks, found: relative_errors(found, references.trace_gradient(*tasks)),
        _DERIVATIVE,
        operations.dare_gradient,
    ),
    "hinf_gradient": Kernel(
        functools.partial(_draw, "ABDQR"),
        _gradient(sg.hinf, lambda result: result.gamma),
        _level_gradient_errors,
        _DERIVATIVE,
        declines={"float32": 0.125},  # it withholds a derivative where two causes nearly tie
    ),
}
