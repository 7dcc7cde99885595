"""Each parameter moved alone from its nominal value: where each loop first turns unstable."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Literal

import jax
import numpy as np

from safegap_studies.runs import compiled_quickly
from safegap_studies.tools.sweep import estimates
from safegap_studies.tools.sweep.model.axes import Axis
from safegap_studies.tools.sweep.model.problem import ModelProblem
from safegap_studies.tools.sweep.problem import CONTROLLERS

STEPS = 256
"""From the nominal value to each end of the range, besides the grid's own values."""
GRID_VALUES = 1024
"""The most of those that a line takes."""
WIDTH = 1e-6
"""A limit is narrowed down to this share of the step in which it lies."""
_BATCH = 128

Rows = dict[str, np.ndarray]
Solve = Callable[[str, np.ndarray], Rows]


@dataclasses.dataclass(frozen=True)
class Limit:
    value: float
    """The last value at which the loop is certified stable."""
    beyond: Literal["unstable", "undecided", "not swept"]


@dataclasses.dataclass(frozen=True)
class Line:
    axis: Axis
    values: np.ndarray
    rows: Rows
    """The sweep's columns at those values."""
    at_nominal: int
    limits: dict[str, tuple[Limit, Limit] | None]
    """Below and above, for each fixed gain. None if its nominal loop is not stable."""
    slopes: dict[str, float | None]
    """The steepest change in each controller's own gain, for a unit of the parameter."""


def follow(problem: ModelProblem, suspects: Iterable[dict[str, float]]) -> list[Line]:
    """`suspects` are points whose coordinates no line may step over."""
    suspects = list(suspects)
    with compiled_quickly(len(problem.plant["A"])):
        solve = _solver(problem)
        return [_line(problem, a, [p[a.name] for p in suspects], solve) for a in problem.axes]


def _solver(problem: ModelProblem) -> Solve:
    """Compile once, for one size of batch."""
    brief = dataclasses.replace(problem, config=dataclasses.replace(problem.config, norms=False))
    compiled, batch = jax.jit(jax.vmap(brief.solve)), min(problem.cpu_batch, _BATCH)
    nominal = {k: np.full(batch, x, problem.precision) for k, x in problem.nominal.items()}

    def solve(name: str, values: np.ndarray) -> Rows:
        padded = np.pad(values, (0, -len(values) % batch), "edge").astype(problem.precision)
        parts = [jax.device_get(compiled(nominal | {name: x})) for x in padded.reshape(-1, batch)]
        return jax.tree.map(lambda *x: np.concatenate(x)[: len(values)], *parts)

    return solve


def _line(problem: ModelProblem, axis: Axis, suspects: list[float], solve: Solve) -> Line:
    nominal = problem.nominal[axis.name]
    ends = min(axis.low, nominal), max(axis.high, nominal)
    own = axis.values[:: -(-axis.count // GRID_VALUES)]
    steps = (axis.spaced(nominal, end, STEPS + 1) for end in ends if end != nominal)
    values = np.unique(np.concatenate([*steps, own, suspects]))
    rows, middle = solve(axis.name, values), int(np.searchsorted(values, nominal))

    def limits(column: str) -> tuple[Limit, Limit] | None:
        if not np.isfinite(rows[column][middle]):
            return None
        below, above = (
            _limit(values[side], rows[column][side], lambda x: solve(axis.name, x)[column])
            for side in (slice(middle, None, -1), slice(middle, None))
        )
        return below, above

    slopes = {c: _slope(values, rows[f"K_{c}"], problem.gain_error(c)) for c in CONTROLLERS}
    return Line(axis, values, rows, middle, {g: limits(f"norm_{g}") for g in problem.gains}, slopes)


def _limit(
    values: np.ndarray, norms: np.ndarray, norms_at: Callable[[np.ndarray], np.ndarray]
) -> Limit:
    """`values` lead away from a stable loop."""
    if np.isfinite(norms).all():
        return Limit(float(values[-1]), "not swept")
    first = int(np.isfinite(norms).argmin())
    # On the boundary itself the solver may not decide, so the step after it counts too.
    beyond = "unstable" if (norms[first : first + 2] == np.inf).any() else "undecided"
    good, bad, width = values[first - 1], values[first], 1.0
    while width > WIDTH:
        inner = np.linspace(good, bad, _BATCH + 2)
        failed = int(np.append(np.isfinite(norms_at(inner[1:-1])), False).argmin())
        good, bad, width = inner[failed], inner[failed + 1], width / (_BATCH + 1)
    return Limit(float(good), beyond)


def _slope(values: np.ndarray, gains: np.ndarray, error: float) -> float | None:
    solved = np.isfinite(gains).all((1, 2))
    x, y = values[solved, None], gains[solved].reshape(-1, gains[0].size).astype(float)
    pair = estimates.among_all_on_host(x, y, error) if len(x) > 1 else None
    return (
        None if pair is None else float(np.linalg.norm(np.diff(y[pair], axis=0)) / np.ptp(x[pair]))
    )
