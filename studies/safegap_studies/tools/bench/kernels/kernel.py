"""A kernel to time: its tasks, its call, and the check of its answers."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import Array

Arrays = tuple[np.ndarray, ...]
"""Host arrays with the tasks on their first axis."""


class Answers(NamedTuple):
    values: tuple[Array, ...]
    ok: Array | None = None
    """Which tasks were answered, for a kernel that can decline."""


@dataclasses.dataclass(frozen=True)
class Kernel:
    draw: Callable[[np.random.Generator, int, int], Arrays]
    """From a generator, a count and n to that many tasks."""
    call: Callable[..., Answers]
    """What is compiled and timed."""
    errors: Callable[[Arrays, Arrays], np.ndarray]
    """From tasks and their answers, in float64, to relative errors. It must not use JAX."""
    tolerance: dict[str, float]
    """The largest error that passes, in each precision."""
    operations: Callable[[Arrays, str], float | None] = lambda tasks, dtype: None
    """From tasks and a precision to the mean arithmetic of one, if that has an honest count."""
    declines: dict[str, float] = dataclasses.field(default_factory=dict)
    """The share of tasks that may go unanswered, in the precisions where any may."""
    pairs: bool = False
    """The batch is one problem with one answer, and each pair of its rows counts as a task."""

    def tasks(self, batch: int) -> int:
        return batch * (batch - 1) // 2 if self.pairs else batch


def relative_errors(found: Arrays, truth: Arrays) -> np.ndarray:
    """Return each task's largest error among the arrays, in the Frobenius norm."""

    def size(x: np.ndarray) -> np.ndarray:
        return np.linalg.norm(x.reshape(len(x), -1), axis=1)

    return np.max([size(x - y) / size(y) for x, y in zip(found, truth, strict=True)], axis=0)
