"""The rows of `solvers.py`: their tasks, and the function that each one times."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

import peers
import safegap as sg
from safegap_sims import families, linear

LEVELS = {
    "gamma": {},
    "gamma_figure": {},
    "gamma_given": {"gamma": 3.0},
    "gamma_slack": {"slack": 0.1},
    "gamma_continuous": {"discrete": False, "slack": 0.1},
}
PROBLEMS = ("dare", "dare_plain", *LEVELS, "care", "dlyap", "norm")
ONE_AT_A_TIME = {"SciPy": peers.by_scipy, "SLICOT": peers.by_slicot}
BATCHED = {"contrax": peers.by_contrax, "plain vmap": peers.by_plain_vmap}
GAUSSIAN = {
    "dare": [(4, 1), (12, 4)],
    "care": [(4, 1), (12, 4), (48, 12)],
    "norm": [(4, 2), (12, 2)],
}
_RADIUS = {"dare": 1.05, "dare_plain": 1.05, "care": 1.0, "norm": 0.95}


class Case(NamedTuple):
    problem: str
    n: int
    m: int = 0
    """With inputs, each task has its own Gaussian plant. With 0, one square plant serves all."""
    solver: str = "native"
    cores: int = 1
    dtype: str = "float64"
    gradient: str = ""
    """The matrices in which to take the gradient of the gains' sum of squares."""

    @property
    def looped(self) -> bool:
        """Whether each task is a call from Python."""
        return self.solver in ONE_AT_A_TIME or self.problem == "dare_plain"


def cases(sizes: list[int]) -> Iterator[Case]:
    for n in sizes:
        for solver in ("native", "portable", *BATCHED, *ONE_AT_A_TIME):
            yield Case("dare", n, solver=solver)
        yield from (Case("dare", n, cores=2), Case("dare", n, gradient="ABQR"))
        if n <= 10:
            yield from (Case("gamma", n), Case("gamma_figure", n))
            yield Case("gamma", n, gradient="ABDQR")
    n = min(sizes)
    yield from (Case("dare", n, dtype="float32"), Case("dare", n, gradient="Q"))
    yield from (Case("gamma", n, cores=2), Case("gamma", n, dtype="float32"))
    yield Case("gamma", n, solver="portable")
    for problem in ("gamma_given", "gamma_slack", "care"):
        yield from (Case(problem, n), Case(problem, n, gradient="Q"))
    yield from (Case(problem, n) for problem in ("gamma_continuous", "dlyap", "norm"))
    yield Case("dare_plain", 4, 1)
    for problem, shapes in GAUSSIAN.items():
        for shape in shapes:
            yield from (Case(problem, *shape), Case(problem, *shape, "SLICOT"))


def tasks(case: Case) -> dict[str, np.ndarray]:
    count = 2 ** (20 if jax.default_backend() == "cpu" else 24) // case.n**2
    if case.m:
        return _gaussian(count, case.n, case.m, _RADIUS[case.problem])
    return _shared_plant(count, case.n, case.problem == "gamma_figure")


@functools.cache
def _gaussian(count: int, n: int, m: int, radius: float) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    A = rng.normal(size=(count, n, n))
    A *= radius / abs(np.linalg.eigvals(A)).max(1)[:, None, None]
    B, C = rng.normal(size=(count, n, m)), rng.normal(size=(count, m, n))
    return {"A": A, "B": B, "C": C, "Q": np.eye(n), "R": np.eye(m)}


@functools.cache
def _shared_plant(count: int, n: int, figure: bool) -> dict[str, np.ndarray]:
    """The imitation study's tasks, or those of the middle general system of the Lipschitz study."""
    if figure:
        rng = np.random.default_rng(0)
        plant = families.general_plant(rng, n, 0.4, 0.6, 1)
        Q = families.tasks(rng, n, count // 3, 0.4)
    else:
        draw = jax.jit(jax.vmap(functools.partial(linear.imitation_task, n=n)))
        plant = linear.imitation_plant(jax.random.key(0), n)
        Q = draw(jax.random.split(jax.random.key(1), count))
    return {name: np.asarray(x) for name, x in (plant._asdict() | {"Q": Q}).items()}


def solve(problem: str, x: dict[str, Any]) -> Any:
    if problem in LEVELS:
        return sg.hinf(*(x[name] for name in "ABDQR"), **LEVELS[problem])
    if problem == "norm":
        return sg.hinf_norm(*(x[name] for name in ("ABC" if "C" in x else "ADQ")))
    if problem == "dlyap":
        return sg.dlyap(x["A"], x["Q"])
    return (sg.care if problem == "care" else sg.dare)(x["A"], x["B"], x["Q"], x["R"])


def one_task(case: Case) -> Callable[[dict], Any]:
    """The function of a looped case."""
    if case.problem == "dare_plain":
        return lambda x: solve("dare", x).X.block_until_ready()
    if case.problem == "norm":
        return lambda x: peers.slicot_norm(x["A"], x["B"], x["C"])
    peer, discrete = ONE_AT_A_TIME[case.solver], case.problem == "dare"
    return lambda x: peer(x["A"], x["B"], x["Q"], x["R"], discrete=discrete)


def all_tasks(case: Case) -> Callable[[dict], Any]:
    if case.solver in BATCHED:
        return lambda x: BATCHED[case.solver](*(x[name] for name in "ABQR"))

    def mapped(x: dict) -> Any:
        axes = {name: 0 if value.ndim == 3 else None for name, value in x.items()}
        return jax.vmap(functools.partial(solve, case.problem), (axes,))(x)

    def loss(moved: dict, x: dict) -> Any:
        return (mapped(x | moved).K ** 2).sum()

    if not case.gradient:
        return mapped
    return lambda x: jax.value_and_grad(loss)({name: x[name] for name in case.gradient}, x)
