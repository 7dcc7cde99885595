"""Judging a batch's answers against the host's."""

from typing import NamedTuple

import numpy as np

from safegap_studies.tools.bench.kernels.kernel import Answers, Arrays, Kernel

SAMPLE = 6


class Verdict(NamedTuple):
    answered: float
    """The share of the tasks that the kernel did not decline."""
    error: float | None
    """The largest among the sampled tasks, if it is a number."""
    failure: str | None


def check(kernel: Kernel, dtype: str, tasks: Arrays, answers: Answers) -> Verdict:
    """Check that no answer is missing, and that the first, the last and a few others are right."""
    found = tuple(np.asarray(x) for x in answers.values)
    ok = np.ones(len(tasks[0]), bool) if answers.ok is None else np.asarray(answers.ok)
    answered = float(ok.mean())
    if 1 - answered > kernel.declines.get(dtype, 0):
        return Verdict(answered, None, f"{(~ok).sum():,} of {ok.size:,} tasks got no answer")
    if not all(np.isfinite(x).all() for x in found):
        return Verdict(answered, None, "an answer is not finite")

    chosen = ... if kernel.pairs else _sample(np.flatnonzero(ok))
    tasks, found = (tuple(x[chosen].astype(np.float64) for x in xs) for xs in (tasks, found))
    try:
        with np.errstate(all="ignore"):
            error = float(kernel.errors(tasks, found).max())
    except np.linalg.LinAlgError:  # a wild gain can overflow the closed loop
        error = np.inf
    if not np.isfinite(error):
        return Verdict(answered, None, "an answer is nowhere near the reference")
    tolerance = kernel.tolerance[dtype]
    failure = None if error <= tolerance else f"an error of {error:.2g} is over {tolerance:g}"
    return Verdict(answered, error, failure)


def _sample(indices: np.ndarray) -> np.ndarray:
    if len(indices) <= SAMPLE:
        return indices
    between = np.random.default_rng(len(indices)).choice(indices[1:-1], SAMPLE - 2, replace=False)
    return np.array([indices[0], *between, indices[-1]])
