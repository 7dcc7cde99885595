"""Families of problems. Each function draws one problem for a `Request`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.random import Generator

from . import plants


class Request(NamedTuple):
    rng: Generator
    n: int
    discrete: bool
    stable: bool
    """The solver needs a stable A, as a norm or a Gramian does."""

    @property
    def m(self) -> int:
        return 2 if self.n > 4 else 1

    def decades(self, low: float, high: float, *shape: int) -> np.ndarray:
        return 10 ** self.rng.uniform(low, high, shape)


@dataclasses.dataclass(frozen=True)
class Problem:
    A: np.ndarray
    B: np.ndarray
    D: np.ndarray
    Q: np.ndarray
    R: np.ndarray
    S: np.ndarray | None = None
    dt: float = np.nan
    origin: str = ""


def _weight(ask: Request, n: int, spread: float = 1) -> np.ndarray:
    """Positive definite, with a diagonal within `spread` decades of 1. A third are dense."""
    root, M = np.sqrt(ask.decades(-spread, spread, n)), ask.rng.normal(size=(n, 2 * n))
    M /= np.linalg.norm(M, axis=1, keepdims=True)
    return (M @ M.T if ask.rng.random() < 1 / 3 else np.eye(n)) * np.outer(root, root)


def _weighted(ask: Request, A: np.ndarray, B: np.ndarray, D: np.ndarray) -> Problem:
    return Problem(A, B, D, _weight(ask, ask.n), _weight(ask, ask.m))


def _sampled(ask: Request, problem: Problem, dt: float) -> Problem:
    """Hold both inputs for dt, if the request is for discrete time."""
    if not ask.discrete:
        return problem
    top = np.hstack([problem.A, problem.B, problem.D]) * dt
    held = scipy.linalg.expm(np.vstack([top, np.zeros((2 * ask.m, top.shape[1]))]))[: ask.n]
    A, B, D = np.split(held, [ask.n, ask.n + ask.m], 1)
    return dataclasses.replace(problem, A=A, B=B, D=D, dt=dt)


def _physical(ask: Request, field: str | None = None) -> Problem:
    """A continuous plant. One that must be stable and is not comes with a regulator."""
    models = [
        x for name, sizes in plants.PLANTS.items() for x in sizes[ask.n] if field in (name, None)
    ]
    model = models[ask.rng.integers(len(models))]
    A, B, D = model(ask.rng)
    if ask.stable and np.linalg.eigvals(A).real.max() > -1e-6:
        A = A - B @ B.T @ scipy.linalg.solve_continuous_are(A, B, np.eye(ask.n), np.eye(ask.m))
    return dataclasses.replace(_weighted(ask, A, B, D), origin=model.__name__)


def _with_poles(ask: Request, poles: np.ndarray, reach: np.ndarray | float = 1) -> Problem:
    """Real poles, each of which B reaches as strongly as `reach` says. Half are rotated."""
    rng, n = ask.rng, ask.n
    T = np.linalg.qr(rng.normal(size=(n, n)))[0] if rng.random() < 0.5 else np.eye(n)
    B, D = rng.choice([-1, 1], (2, n, ask.m)) * ask.decades(-0.5, 0.5, 2, n, ask.m)
    return _weighted(ask, T * poles @ T.T, T * reach @ B, T @ D)


def _mild_poles(ask: Request) -> np.ndarray:
    """Stable, and well apart."""
    places = (ask.rng.permutation(ask.n) + ask.rng.uniform(0.2, 0.8, ask.n)) / ask.n
    return 1.8 * places - 0.9 if ask.discrete else -0.1 - 3 * places


def textbook(ask: Request, field: str) -> Problem:
    """At dt from 1 to 1e-5, and half of them at a power of ten."""
    exponent = ask.rng.integers(-5, 1) if ask.rng.random() < 0.5 else ask.rng.uniform(-5, 0)
    return _sampled(ask, _physical(ask, field), 10.0**exponent)


def large_poles(ask: Request) -> Problem:
    poles, sign = _mild_poles(ask), -1 if ask.stable else ask.rng.choice([-1, 1])
    poles[0] = sign * (ask.decades(3, 11) if ask.n == 1 else ask.decades(1, 6))
    if ask.n == 1 and ask.rng.random() < 0.5:
        return Problem(poles[None], B=np.eye(1), D=np.eye(1), Q=np.eye(1), R=np.eye(1))
    return _with_poles(ask, poles)


def tiny_poles(ask: Request) -> Problem:
    """Next to 0, or in half of the discrete problems next to 1 or −1."""
    poles, count = _mild_poles(ask), int(ask.rng.integers(1, min(ask.n, 2) + 1))
    tiny = ask.decades(-11, -3, count) * (-1 if ask.stable else ask.rng.choice([-1, 1], count))
    edge = ask.discrete and ask.rng.random() < 0.5
    poles[:count] = (1 + tiny) * ask.rng.permutation([-1, 1])[:count] if edge else tiny
    return _with_poles(ask, poles)


def wide_weights(ask: Request) -> Problem:
    problem = _sampled(ask, _physical(ask), float(ask.decades(-3, -1)))
    return dataclasses.replace(problem, Q=_weight(ask, ask.n, 6), R=_weight(ask, ask.m, 6))


def light_damping(ask: Request) -> Problem:
    """Modes with damping ratios from 1e-7 to 1e-2, and costs too small to damp them much."""
    modes = zip(ask.decades(-0.5, 1.5, ask.n // 2), ask.decades(-7, -2, ask.n // 2), strict=True)
    A = scipy.linalg.block_diag(*([[0, 1], [-w * w, -2 * zeta * w]] for w, zeta in modes))
    B, D = ask.rng.normal(size=(2, ask.n, ask.m)) * (np.arange(ask.n) % 2)[:, None]
    problem = _sampled(ask, _weighted(ask, np.array(A), B, D), float(ask.decades(-3, -1)))
    return dataclasses.replace(problem, Q=problem.Q * ask.decades(-8, 0))


def bad_units(ask: Request) -> Problem:
    """Each state and input in a unit from 1e-4 to 1e4 of its own."""
    p = _sampled(ask, _physical(ask), float(ask.decades(-3, -1)))
    x, u, w = ask.decades(-4, 4, ask.n, 1), ask.decades(-4, 4, ask.m, 1), ask.decades(-4, 4)
    return dataclasses.replace(
        p, A=p.A * x.T / x, B=p.B * u.T / x, D=p.D * w / x, Q=p.Q * (x * x.T), R=p.R * (u * u.T)
    )


def nearly_unstabilizable(ask: Request) -> Problem:
    poles, reach = _mild_poles(ask), np.ones(ask.n)
    poles[0], reach[0] = ask.discrete + ask.decades(-3, 0), ask.decades(-8, -1)
    return _with_poles(ask, poles, reach)


def zero_solution(ask: Request) -> Problem:
    """The cost is `|Cx + Du|²`, and the control that makes it zero is stabilizing."""
    stable = _with_poles(ask, _mild_poles(ask))
    C = ask.rng.normal(size=(ask.m, ask.n))
    D = np.linalg.qr(ask.rng.normal(size=(ask.m, ask.m)))[0] * ask.decades(-0.5, 0.5, ask.m)
    A = stable.A + stable.B @ np.linalg.solve(D, C)
    return dataclasses.replace(stable, A=A, Q=C.T @ C, R=D.T @ D, S=C.T @ D)


def matched(ask: Request) -> Problem:
    """The disturbance enters as the control does. Half of the smaller plants are cart-poles."""
    problem = _physical(ask)
    if ask.n == 4 and ask.rng.random() < 0.5:
        A, B, _ = plants.cart_pole(ask.rng, friction=0)
        problem = dataclasses.replace(problem, A=A, B=B, origin="frictionless cart_pole")
    return dataclasses.replace(problem, D=problem.B)


def cheap_control(ask: Request) -> Problem:
    problem = _physical(ask)
    return dataclasses.replace(problem, R=problem.R * ask.decades(-8, -3))


FAMILIES: dict[str, Callable[[Request], Problem]] = {
    **{field: functools.partial(textbook, field=field) for field in plants.PLANTS},
    "large-poles": large_poles,
    "tiny-poles": tiny_poles,
    "wide-weights": wide_weights,
    "light-damping": light_damping,
    "bad-units": bad_units,
    "nearly-unstabilizable": nearly_unstabilizable,
    "zero-solution": zero_solution,
    "matched": matched,
    "cheap-control": cheap_control,
}
