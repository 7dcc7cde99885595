"""Lower bounds on the Lipschitz constants of the maps from a task to its two gains."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from scipy.spatial.distance import cdist

from safegap import lipschitz, sweep
from safegap_studies.tools.sweep.climb import climb
from safegap_studies.tools.sweep.neighbours import neighbourhoods
from safegap_studies.tools.sweep.problem import CONTROLLERS, Problem
from safegap_studies.tools.sweep.task_file import NAMES

ALL_PAIRS, NEIGHBOURS, SEARCH = "all pairs", "near neighbours", "local search"
SIGNAL = 100
"""A pair counts if its gains differ by this many times the solver's error."""
_ALL_PAIRS_WORK = 20_000**2 * 32  # pairs times entries: about a second
_POOL_BYTES = 2**28
_SAMPLED_POOL = 2**17
_RUNS = 256
_GROUP, _TREES, _TILE = 64, 3, 1024


@dataclasses.dataclass(frozen=True)
class Pool:
    """The tasks that the report looks at, less those without both gains."""

    size: int
    """How many tasks were looked at."""
    tasks: dict[str, np.ndarray]
    results: dict[str, np.ndarray]
    varying: tuple[str, ...]
    """The matrices that differ between tasks."""
    x: np.ndarray
    """The entries of those matrices, side by side."""

    def gains(self, controller: str) -> np.ndarray:
        return _flat(self.results[f"K_{controller}"])


@dataclasses.dataclass(frozen=True)
class Slope:
    """A pair of tasks, and the slope of one controller's gain between them."""

    controller: str
    method: str
    value: float
    distance: float
    indices: list[int] | None
    """None for the pair of a search, which is not among the tasks."""
    matrices: list[dict[str, Any]]
    """What the two tasks hold."""
    varied: tuple[str, ...]
    """The matrices in which they may differ."""
    growing: bool = False


def gather(problem: Problem, results: sweep.Results) -> Pool:
    task = [problem.plant["A"]] if problem.config.sample else problem.tasks[0].values()
    entries = sum(matrix.size for matrix in task) + 2 * problem.plant["B"].size
    limit = max(_POOL_BYTES // (8 * entries), 16)
    if problem.config.sample:
        size = min(results.count, problem.config.compare or min(limit, _SAMPLED_POOL))
        indices = np.arange(size)  # they are independent, so the first are as good as any
    else:
        size = min(results.count, problem.config.compare or limit)
        # A file may be in any order, so take runs of tasks from all over it.
        indices = np.arange(size) + np.arange(size) * _RUNS // size * (results.count - size) // (
            _RUNS - 1
        )
    rows, tasks = results.take(indices), jax.device_get(problem.tasks[indices])
    solved = np.all([np.isfinite(_flat(rows[f"K_{c}"])).all(axis=1) for c in CONTROLLERS], axis=0)
    if not solved.all():
        rows, tasks = jax.tree.map(lambda values: values[solved], (rows, tasks))
    given = [name for name in NAMES if name in tasks]
    varying = tuple([name for name in given if (tasks[name] != tasks[name][:1]).any()] or given[:1])
    return Pool(size, tasks, rows, varying, np.hstack([_flat(tasks[name]) for name in varying]))


def pair_method(pool: Pool) -> str:
    entries = max(pool.x.shape[1] + pool.gains("safe").shape[1], 32)
    return ALL_PAIRS if len(pool.x) ** 2 * entries <= _ALL_PAIRS_WORK else NEIGHBOURS


def searches(problem: Problem, pool: Pool) -> bool:
    """The local search makes up for pairs that were not compared. It can move only Q."""
    partial = pair_method(pool) == NEIGHBOURS or pool.size < len(problem.tasks)
    return problem.config.search and partial and "Q" in pool.varying


def estimate(problem: Problem, pool: Pool) -> list[Slope]:
    """Return the steepest pairs. A controller has none if no two gains differ beyond rounding."""
    if len(pool.x) < 2:
        return []
    method, found = pair_method(pool), []
    gains = [pool.gains(controller) for controller in CONTROLLERS]
    errors = [problem.gain_error(controller) for controller in CONTROLLERS]
    if method == ALL_PAIRS:
        pairs = [_among_all(pool.x, y, error) for y, error in zip(gains, errors, strict=True)]
    else:
        rng = np.random.default_rng(0)
        groups = [group for _ in range(_TREES) for group in neighbourhoods(pool.x, _GROUP, rng)]
        # Among very many tasks of few entries, neighbours' gains differ by too little to count.
        groups.append(rng.choice(len(pool.x), min(len(pool.x), _TILE), replace=False))
        pairs = _steepest(pool.x, gains, errors, ((group, group) for group in groups))
    for controller, y, pair in zip(CONTROLLERS, gains, pairs, strict=True):
        if pair is None:
            continue
        pair = sorted(pair)
        distance, change = (math.dist(*values[pair]) for values in (pool.x, y))
        indices = pool.results["index"][pair].tolist()
        matrices = [{name: m[i].tolist() for name, m in pool.tasks.items()} for i in pair]
        slope = change / distance
        found.append(Slope(controller, method, slope, distance, indices, matrices, pool.varying))
        if searches(problem, pool):
            found += _search(problem, pool, controller, pair)
    return found


def _flat(stack: np.ndarray) -> np.ndarray:
    return stack.reshape(len(stack), math.prod(stack.shape[1:])).astype(float, copy=False)


def _among_all(x: np.ndarray, y: np.ndarray, error: float) -> list[int] | None:
    if jax.default_backend() != "tpu":  # which has no float64
        i, j = np.asarray(lipschitz.pairwise(x, y).pair).tolist()
        if i >= 0 and (pair := _steepest(x, [y], [error], [(np.array([i]), np.array([j]))])[0]):
            return pair
    return among_all_on_host(x, y, error)


def among_all_on_host(x: np.ndarray, y: np.ndarray, error: float) -> list[int] | None:
    """Find the steepest pair more slowly, leaving out those that show only the solver's error."""
    tiles = np.array_split(np.arange(len(x)), -(-len(x) // _TILE))
    return _steepest(x, [y], [error], itertools.combinations_with_replacement(tiles, 2))[0]


def _steepest(
    x: np.ndarray,
    gains: list[np.ndarray],
    errors: list[float],
    blocks: Iterable[tuple[np.ndarray, np.ndarray]],
) -> list[list[int] | None]:
    """Find each gain's steepest pair that counts, with one task from each side of a block."""
    floors = [(SIGNAL * e) ** 2 * np.vecdot(y, y) for y, e in zip(gains, errors, strict=True)]
    best: list[tuple[float, list[int] | None]] = [(0.0, None)] * len(gains)
    for rows, columns in blocks:
        run = cdist(x[rows], x[columns], "sqeuclidean")
        run[run == 0] = np.inf
        for k, (y, floor) in enumerate(zip(gains, floors, strict=True)):
            rise = cdist(y[rows], y[columns], "sqeuclidean")
            slopes = rise / run
            if slopes.max() > best[k][0]:
                slopes[rise < np.maximum.outer(floor[rows], floor[columns])] = 0
                i, j = np.unravel_index(slopes.argmax(), slopes.shape)
                if slopes[i, j] > best[k][0]:
                    best[k] = slopes[i, j], [int(rows[i]), int(columns[j])]
    return [pair for _, pair in best]


def _search(problem: Problem, pool: Pool, controller: str, pair: list[int]) -> list[Slope]:
    """Climb in Q. Any other matrix stays as the first task of the steepest pair has it."""
    own = {name: matrices[pair[0]] for name, matrices in pool.tasks.items()}
    found = climb(problem, controller, own, pool.tasks["Q"], pair)
    value, ends = float(found.value), np.asarray(found.pair, float)
    if not math.isfinite(value):
        return []
    matrices = [{k: m.tolist() for k, m in (own | {"Q": end}).items()} for end in ends]
    distance = math.dist(*_flat(ends))
    return [Slope(controller, SEARCH, value, distance, None, matrices, ("Q",), bool(found.growing))]


def by_method(estimates: list[Slope]) -> dict[str, dict[str, float | None]]:
    """Return the safe and unsafe values of each method, and their ratio."""
    table = {}
    for method in dict.fromkeys(e.method for e in estimates):
        values = {e.controller: e.value for e in estimates if e.method == method}
        safe, unsafe = (values.get(controller) for controller in CONTROLLERS)
        ratio = safe / unsafe if safe and unsafe else None
        table[method] = {"safe": safe, "unsafe": unsafe, "ratio": ratio}
    return table
