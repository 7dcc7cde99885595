"""A teacher's demonstrations, and their split into three parts."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

PARTS = ("train", "seen", "unseen")


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class Examples:
    """Rows of (task, state, action). The axes after the first are flattened.

    Without a state, the action is a function of the task alone, such as a whole gain matrix.
    """

    task: np.ndarray
    state: np.ndarray
    action: np.ndarray

    def __init__(self, task: ArrayLike, state: ArrayLike | None, action: ArrayLike) -> None:
        tasks = _rows("task", task)
        states = np.zeros((len(tasks), 0)) if state is None else _rows("state", state)
        for name, rows in (("task", tasks), ("state", states), ("action", _rows("action", action))):
            if len(rows) != len(tasks):
                raise ValueError(f"{name} has {len(rows)} rows but task has {len(tasks)}")
            object.__setattr__(self, name, rows)

    def __len__(self) -> int:
        return len(self.task)

    def __getitem__(self, rows: Any) -> "Examples":
        return Examples(self.task[rows], self.state[rows], self.action[rows])

    @property
    def inputs(self) -> np.ndarray:
        return np.concatenate([self.task, self.state], axis=1)

    @property
    def widths(self) -> tuple[int, int, int]:
        return self.task.shape[1], self.state.shape[1], self.action.shape[1]


class Split(NamedTuple):
    """One student's data. Only `train` has any effect on training."""

    train: Examples
    seen: Examples | None = None
    """New states of the training tasks."""
    unseen: Examples | None = None
    """Tasks that are not in `train`."""


def split_by_task(
    examples: Examples, seed: int = 0, *, unseen: float = 0.2, new_states: float = 0.2
) -> Split:
    """Hold out a share `unseen` of the tasks, and a share `new_states` of each other task's states.

    Rows with equal task vectors are one task. Teachers that share their tasks get the same tasks
    held out, and a row that repeats a task and a state stays with its twin.

    Returns:
        A `Split` of the rows.
    """
    if not (0 < unseen < 1 and 0 <= new_states < 1):
        raise ValueError(
            f"unseen must be in (0, 1) and new_states in [0, 1), not {unseen} and {new_states}"
        )
    random = np.random.default_rng(seed)
    distinct, row_of = np.unique(examples.inputs, axis=0, return_inverse=True)
    _, task, sizes = np.unique(
        distinct[:, : examples.widths[0]], axis=0, return_inverse=True, return_counts=True
    )
    if len(sizes) < 2:
        raise ValueError(f"holding a task out needs two different tasks or more, not {len(sizes)}")
    count = min(max(round(unseen * len(sizes)), 1), len(sizes) - 1)
    held = (random.permutation(len(sizes)) < count)[task]
    order = np.lexsort((random.random(len(task)), task))
    rank = np.argsort(order) - (np.cumsum(sizes) - sizes)[task]
    fresh = ~held & (rank < np.minimum(np.rint(new_states * sizes), sizes - 1)[task])
    held, fresh = held[row_of], fresh[row_of]
    return Split(examples[~held & ~fresh], examples[fresh] if fresh.any() else None, examples[held])


def _rows(name: str, value: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths") from None
    if array.dtype.kind not in "fiub" or array.ndim == 0:
        raise ValueError(
            f"{name} must be rows of real numbers, not {array.dtype} of shape {array.shape}"
        )
    rows = array.reshape(len(array), math.prod(array.shape[1:])).astype(float, copy=False)
    if not (finite := np.isfinite(rows).all(axis=1)).all():
        raise ValueError(f"{name} is not finite in row {finite.argmin()}; drop or correct that row")
    return rows
