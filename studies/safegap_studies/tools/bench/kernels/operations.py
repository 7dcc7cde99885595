"""The arithmetic that a solve needs, where that does not depend on how a search happens to go.

Each count is for the cheapest method that any back end uses, and leaves out the set-up, the gain
and the certificate. So it is useful work, and no back end gains by doing more.
"""

from typing import NamedTuple

import numpy as np

from safegap_studies.tools.bench.kernels import references
from safegap_studies.tools.bench.kernels.kernel import Arrays

_MOST_STEPS = 64


class _Cost(NamedTuple):
    """Operations in units of n³."""

    step: float
    last: float
    """The last step updates only the solution."""


# Cholesky (1/3), two triangular solves (2), two symmetric products (2) and a full one (2).
_CYCLIC_REDUCTION = _Cost(step=19 / 3, last=7 / 3)
# XF (2), the symmetric Fᵀ(XF) (1), and F² (2).
_SQUARING = _Cost(step=5, last=3)


def dare(tasks: Arrays, dtype: str) -> float:
    return _count(_closed_loop(tasks), dtype, _CYCLIC_REDUCTION)


def dare_gradient(tasks: Arrays, dtype: str) -> float:
    """The solve, and one Stein equation of its closed loop."""
    return _count(_closed_loop(tasks), dtype, _CYCLIC_REDUCTION, _SQUARING)


def dlyap(tasks: Arrays, dtype: str) -> float:
    return _count(tasks[0], dtype, _SQUARING)


def pairwise(samples: Arrays, dtype: str) -> float | None:
    """One inner product for each pair. It is in float32 even for float64, which has no count."""
    return 2.0 * sum(z.shape[1] for z in samples) if dtype == "float32" else None


def _closed_loop(tasks: Arrays) -> np.ndarray:
    A, B, Q, R = tasks
    return A - B @ references.riccati(A, B, Q, R, discrete=True)[1]


def _count(F: np.ndarray, dtype: str, *costs: _Cost) -> float:
    """After k steps either method's error is about `‖F^(2ᵏ)‖²`, which must fall below rounding."""
    further = np.zeros(len(F))
    for _ in range(_MOST_STEPS):
        F = F @ F
        unfinished = np.linalg.norm(F, 2, axis=(1, 2)) ** 2 > np.finfo(dtype).eps
        if not unfinished.any():
            break
        further += unfinished
    return sum(float(further.mean()) * c.step + c.last for c in costs) * F.shape[-1] ** 3
