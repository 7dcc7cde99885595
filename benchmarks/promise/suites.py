"""Seeded suites of problems, as each solver takes them and each precision stores them."""

import functools
import math
import zlib
from typing import NamedTuple

import numpy as np

from .cache import Arrays
from .families import FAMILIES, Request
from .jobs import JOBS, Job
from .plants import PLANTS

# Problems of four states in a family. Other sizes and the textbook plants are multiples of it.
_COUNTS = {"dare": 1500, "care": 1000, "dlyap": 700, "lyap": 500, "hinf": 250, "hinf_norm": 300}
_DERIVATIVES = {"dare": 100, "care": 100, "dlyap": 50, "lyap": 50, "hinf": 25, "hinf_norm": 25}


class Suite(NamedTuple):
    job: Job
    family: str
    n: int
    """The number of states."""
    size: int
    """The number of problems."""

    @property
    def sampled(self) -> bool:
        return self.job.discrete and self.family in PLANTS

    def part(self, fraction: float) -> "Suite":
        """The first problems."""
        return self._replace(size=math.ceil(fraction * self.size))


def _applies(job: Job, family: str) -> bool:
    regulator = job.solver in ("dare", "care")
    return {
        "large-poles": not (job.solver == "hinf_norm" and job.discrete),
        "nearly-unstabilizable": regulator or job.solver == "hinf",
        "zero-solution": regulator and not job.derivative,
        "matched": job.solver == "hinf" and not job.discrete,
        "cheap-control": job.solver in ("care", "hinf") and not job.discrete,
    }.get(family, True)


def _shares(job: Job, family: str) -> dict[int, float]:
    """Each size is compiled anew, so only some families have more than one."""
    if job.derivative:
        return {4: 2 if family in PLANTS else 1}
    if family in PLANTS:
        return {4: 3, 6: 0.6} if job.discrete else {4: 1, 6: 0.2}
    if family in ("large-poles", "tiny-poles") and job.level in ("", "least"):
        return {1: 1, 4: 1}
    return {4: 1, 6: 0.2} if family in ("zero-solution", "matched") else {4: 1}


SUITES = [
    Suite(job, family, n, round(share * (_DERIVATIVES if job.derivative else _COUNTS)[job.solver]))
    for job in JOBS
    for family in FAMILIES
    if _applies(job, family)
    for n, share in _shares(job, family).items()
]


def _arguments(solver: str, family: str, ask: Request) -> dict:
    problem, rng = FAMILIES[family](ask), ask.rng
    A, B, D, Q, R = problem.A, problem.B, problem.D, problem.Q, problem.R
    Q, R = (Q + Q.T) / 2, (R + R.T) / 2
    if solver in ("dare", "care"):
        found = {"A": A, "B": B, "Q": Q, "R": R, "S": 0 * B if problem.S is None else problem.S}
    elif solver in ("dlyap", "lyap"):  # the cost to go, or the covariance
        found = {"A": A.T, "Q": Q} if rng.random() < 0.5 else {"A": A, "Q": D @ D.T}
    elif solver == "hinf":
        found = {"A": A, "B": B, "D": D, "Q": Q, "R": R}
    else:
        C = rng.normal(size=(min(ask.n, 2), ask.n)) * np.sqrt(np.diag(Q))
        direct = rng.normal(size=(len(C), ask.m)) * (rng.random() < 0.3)
        found = {"A": A, "B": D, "C": C, "D": direct}
    found |= _direction(found, problem.dt, rng)
    if solver == "hinf":  # a fifth of the given levels cannot be achieved
        gap = ask.decades(-2, 1)
        found["ratio"] = 1 + gap if rng.random() < 0.8 else 1 / (1 + gap)
        found["slack"] = rng.choice([0.01, 0.1, 1.0])
    return found | {"dt": problem.dt, "origin": problem.origin}


def _direction(matrices: Arrays, dt: float, rng: np.random.Generator) -> Arrays:
    """Move each entry in proportion to its size: in half of the problems, only the weights."""
    plant_moves, moves = rng.random() < 0.5, {}
    for name, x in matrices.items():
        if name in "QR":
            growth = rng.uniform(0, 1, len(x))
            move = x * (growth + growth[:, None])
        else:
            size = x - np.eye(len(x)) if name == "A" and dt > 0 else x
            move = size * rng.normal(size=x.shape) * (plant_moves or name == "C")
        moves["d" + name] = move
    return moves


@functools.lru_cache(maxsize=64)
def _drawn(solver: str, discrete: bool, family: str, n: int, count: int, seed: int) -> Arrays:
    stream = zlib.crc32(f"{solver} {discrete} {family} {n}".encode())
    rng, stable = np.random.default_rng([seed, stream]), solver in ("dlyap", "lyap", "hinf_norm")
    drawn = [_arguments(solver, family, Request(rng, n, discrete, stable)) for _ in range(count)]
    return {name: np.array([problem[name] for problem in drawn]) for name in drawn[0]}


def stored(x: np.ndarray, dtype: str) -> np.ndarray:
    """Round, and drop the subnormal numbers, which XLA reads as zero."""
    return np.where(abs(x) < np.finfo(dtype).tiny, 0, x).astype(dtype)


def problems(suite: Suite, dtype: str, seed: int = 0) -> Arrays:
    """The solver's matrices, a direction for each (`dA` for A), and what else describes them."""
    drawn = _drawn(suite.job.solver, suite.job.discrete, suite.family, suite.n, suite.size, seed)
    return {k: x if k in ("dt", "origin") else stored(x, dtype) for k, x in drawn.items()}
