"""True answers to problems as they are stored. A NaN says that the oracle could not decide.

Everything is solved twice, the second time with the data moved in their 29th digit, which changes
every rounding. The two must agree to a hundredth of the tightest tolerance. A derivative is a
central difference, and its second solution also takes another step.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import cache, extended
from .cache import Arrays
from .extended import call, difference, wide
from .jobs import Job

LEVEL_PRECISION = 1e-10
"""A least level or a norm is at most this much above the true one."""
DERIVATIVE_FLOOR = 0.1
"""A direction has the size of the data, so a derivative is a sum of terms the size of the value.
Where they happen to cancel, its error counts against this share of the value."""
OFFSETS = {"float64": 1e-10, "float32": 1e-4}
"""With no slack, K is the central controller where γ² is this much above its limit, relatively. The
true derivative is that controller's."""

_JITTER = 1e-29
_SINGULAR = 1e24
_SCALAR = (1, 1)

# Steps that must agree, tried in turn: the usual, one for levels that are found to fewer
# digits because X has no limit there, and one for poles that the usual takes across the boundary.
_STEPS = [(2.0**-30, 2.0**-34, 2.0**-32), (2.0**-14, 2.0**-15), (2.0**-52, 2.0**-54)]


def size(x: np.ndarray) -> np.ndarray:
    """Each task's Frobenius norm."""
    return np.sqrt(np.square(x, dtype=float).sum(tuple(range(1, x.ndim))))


def truth(job: Job, problems: Arrays) -> Arrays:
    """The solver's fields; for a derivative also `dX` for X, and so on.

    A Riccati equation adds `terms`, the size of what cancels in X. For `hinf` the field is `least`,
    `blur` is how far two searches for it differ, and `unbounded` says that the gain grows without
    limit on the way there. The norm of an unstable system is infinite, and so is the X of a
    singular Lyapunov equation.
    """
    names = [*job.matrices]
    if not job.discrete and job.information:  # w acts through an integrator: seeing it is no help
        job = job._replace(information="state")
    if job.derivative:
        names += ["d" + name for name in names] + job.options
    else:
        job = job._replace(level="")
    function = functools.partial(_derivatives if job.derivative else _values, job)
    with np.errstate(all="ignore"):
        return cache.remembered(version() + job.name, function, {k: problems[k] for k in names})


@functools.cache
def version() -> str:
    return cache.digest([extended.version().encode(), Path(__file__).read_bytes()])


def excess(problems: Arrays, answer: Arrays, discrete: bool, tolerance: float) -> np.ndarray:
    """By how much each closed loop's norm exceeds its γ, relatively: 0 if within `tolerance`."""
    K, D, gamma = answer["K"], problems["D"], answer["gamma"].astype(float)
    Kw = answer.get("Kw", np.zeros((*K.shape[:2], D.shape[2])))
    loop = [*(problems[name] for name in "ABDQR"), K, Kw]
    level = wide(gamma * (1 + tolerance))
    missed = call("achieves", [*map(wide, loop), level], [()], discrete)[0][:, 0] != 1
    norms, guess = [], level[missed]
    for matrices in _twice([x[missed] for x in loop]):
        search = [guess, tolerance, LEVEL_PRECISION]
        norms.append(call("loop_norm", [*matrices, *search], [()], discrete)[0][:, 0])
    result = np.zeros(len(K))
    with np.errstate(all="ignore"):
        norm = _agreed(norms[0], norms[1], tolerance / 100 * norms[0])
        result[missed] = norm / gamma[missed] - 1
    return result


def _twice(matrices: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
    def jitter(x: np.ndarray) -> np.ndarray:
        i, j = np.indices(x.shape[1:])
        return x.astype(float) * _JITTER * np.cos(1 + i + j + 3 * i * j)  # keeps symmetry

    return [[wide(x) for x in matrices], [wide(x, jitter(x)) for x in matrices]]


def _agreed(first: np.ndarray, second: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    same = (size(first - second) <= allowed) | (size(first != second) == 0)
    return np.where(same.reshape(-1, *[1] * (first.ndim - 1)), first, np.nan)


def _solve(job: Job, matrices: list[np.ndarray], search: Sequence[np.ndarray | float]) -> Arrays:
    """Wide results. `search` is the guess, width and precision for a level."""
    n, m = matrices[1].shape[1:3]
    routine, shapes = {
        "hinf": ("least", {"least": _SCALAR}),
        "hinf_norm": ("norm", {"value": _SCALAR}),
        **dict.fromkeys(["dlyap", "lyap"], ("gramian", {"X": (n, n)})),
        **dict.fromkeys(
            ["dare", "care"], ("regulator", {"X": (n, n), "K": (m, n), "terms": (n, n)})
        ),
    }[job.solver]
    full = job.information == "full"
    results = call(routine, [*matrices, *search], list(shapes.values()), job.discrete, full)
    return dict(zip(shapes, results, strict=True))


def _design(
    job: Job, matrices: list[np.ndarray], level: np.ndarray, slack: np.ndarray | float
) -> Arrays:
    n, m = matrices[1].shape[1:3]
    shapes, full = [_SCALAR, (n, n), (m, n)], job.information == "full"
    results = call("design", [*matrices, level, slack], shapes, job.discrete, full)
    return dict(zip(("gamma", "X", "K"), results, strict=True))


def _plain(name: str, x: np.ndarray) -> np.ndarray:
    return x[:, 0, 0] if name in ("least", "value", "gamma") else x


def _guess(found: Arrays) -> np.ndarray | float:
    return found.get("least", found.get("value", 1.0))


def _values(job: Job, problems: Arrays) -> Arrays:
    exact, jittered = _twice([problems[name] for name in job.matrices])
    first = _solve(job, exact, (1.0, 1.0, LEVEL_PRECISION))
    # From afar: where rounding blurs a limit, a search from the first answer would stop beside it.
    second = _solve(job, jittered, (1.003 * _guess(first), 0.01, LEVEL_PRECISION))
    found, allowed = {}, job.tolerance("float64") / 100
    terms = size(first.pop("terms")[..., 0]) if "terms" in first else None
    for name in first:
        x, y = _plain(name, first[name][..., 0]), _plain(name, second[name][..., 0])
        scale = np.maximum(size(x), terms) if name == "X" and terms is not None else size(x)
        found[name] = _agreed(x, y, allowed * scale)
    if terms is not None:
        found["terms"] = terms
    if job.solver in ("dlyap", "lyap"):  # a pivot of zero, which the jitter only just removes
        huge = size(second["X"][..., 0]) > _SINGULAR * size(problems["Q"])
        found["X"][huge & ~np.isfinite(size(first["X"]))] = np.inf
    if job.solver == "hinf":
        near, far = (
            size(_design(job, exact, first["least"], s)["K"][..., 0]) for s in (1e-8, 1e-4)
        )
        found["unbounded"] = near > 1.5 * far
        found["blur"] = abs(first["least"] - second["least"])[:, 0, 0, 0] / found["least"]
    return found


def _derivatives(job: Job, problems: Arrays) -> Arrays:
    found = _differences(job, problems, _STEPS[0])
    for steps in _STEPS[1:]:
        again = np.any([np.isnan(size(x)) for x in found.values()], 0)
        for name, x in _differences(job, cache.rows(problems, again), steps).items():
            found[name][again] = np.where(np.isnan(found[name][again]), x, found[name][again])
    return found


def _differences(job: Job, problems: Arrays, steps: Sequence[float]) -> Arrays:
    offset = OFFSETS[problems["A"].dtype.name]

    def at(step: float, *search: Any) -> tuple[Arrays, np.ndarray | float]:
        moved = [wide(problems[k], step * problems["d" + k].astype(float)) for k in job.matrices]
        if job.level == "given":
            return _design(job, moved, wide(problems["gamma"]), 0.0), 1.0
        found = _solve(job, moved, search)
        found.pop("terms", None)
        if job.solver != "hinf":
            return found, _guess(found)
        slack = wide(problems["slack"]) if job.level == "slack" else offset / 2
        design = _design(job, moved, found["least"], slack)
        if job.level == "least":  # γ has a derivative even where the gain has no limit
            design = {"gamma": found["least"], "K": design["K"]}
        return design, found["least"]

    (centre, guess), slopes = at(0, 1.0, 1.0, LEVEL_PRECISION), []
    for step in steps:
        # An error δ in the level moves K by δ/√offset.
        precision = LEVEL_PRECISION * step * (offset**0.5 if job.level == "least" else 1)
        search = guess, step, max(precision, _JITTER)
        ahead, behind = (at(h, *search)[0] for h in (step, -step))
        slopes.append({k: _plain(k, difference(ahead[k], behind[k])) / (2 * step) for k in ahead})
    found, allowed = {}, job.tolerance("float64") / 10
    for name, x in centre.items():
        *others, last = (np.where(np.isinf(slope[name]), np.nan, slope[name]) for slope in slopes)
        found[name] = _plain(name, x[..., 0])
        scale = np.maximum(size(last), DERIVATIVE_FLOOR * size(found[name]))
        for other in others:
            last = _agreed(last, other, allowed * scale)
        found["d" + name] = last
    return found
