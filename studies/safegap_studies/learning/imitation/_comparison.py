"""Teachers compared by their students: at equal budget, and at equal training error."""

import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.learning.imitation._data import PARTS, Examples, split_by_task
from safegap_studies.learning.imitation._network import Network, Residual
from safegap_studies.learning.imitation._settings import Settings
from safegap_studies.learning.imitation._trainer import train

_COLUMNS = ["step", *PARTS]


def at_equal_error(curves: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return each student's `step` and errors where it first reached a common training error.

    That level is the lowest that all of them reached, so no held-out error has a part in choosing
    it. Between two evaluations, the errors are interpolated in their logarithms. A student that
    began below the level is taken as it began.

    Args:
        curves: For each student, its rows of `Students.curves`.

    Returns:
        A table with a row for each student.
    """
    points = [curve[_COLUMNS].to_numpy(float) for curve in curves]
    level = np.max([p[:, 1].min() for p in points])  # NaN if a student diverged
    return pd.DataFrame([_at_level(p, level) for p in points], columns=pd.Index(_COLUMNS))


def _at_level(points: np.ndarray, level: float) -> np.ndarray:
    if np.isnan(level):
        return np.full(len(_COLUMNS), np.nan)
    i = int(np.argmax(points[:, 1] <= level))
    if i == 0 or points[i, 1] in (0, level):
        return points[i]
    before, after = points[i - 1], points[i]
    share = np.log(level / before[1]) / np.log(after[1] / before[1])
    step = before[0] + share * (after[0] - before[0])
    return np.array([step, *(before[1:] ** (1 - share) * after[1:] ** share)])


def compare(
    teachers: Mapping[str, Examples],
    settings: Settings | None = None,
    *,
    seeds: Sequence[int] = (0, 1, 2),
    splits: int = 1,
    unseen: float = 0.2,
    new_states: float = 0.2,
    network: Network = Residual,
    folder: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Train a student for each teacher, split and seed, and return their errors.

    A row has the `teacher`, `split` and `seed`, what is `equal` among the teachers ("budget" or
    "error"), the `step`, and the errors `train`, `seen` and `unseen`. `unseen` and `new_states` are
    as in `split_by_task`, and the rest as in `train`.

    Returns:
        A table with two rows for each student: one at equal budget, and one at equal error.
    """
    if not teachers or splits < 1:
        raise ValueError(f"there must be a teacher and a split, not {len(teachers)} and {splits}")
    data = {
        (split, name): split_by_task(examples, split, unseen=unseen, new_states=new_states)
        for split in range(splits)
        for name, examples in teachers.items()
    }
    keys = list(itertools.product(range(splits), seeds, teachers))
    students = train(
        [data[split, name] for split, _, name in keys],
        [seed for _, seed, _ in keys],
        settings,
        network=network,
        folder=folder,
    )
    curves: list[Any] = [curve for _, curve in students.curves.groupby("student")]
    rivals = [curves[i : i + len(teachers)] for i in range(0, len(curves), len(teachers))]
    tables = {
        "budget": students.errors.rename(columns={"steps": "step"})[_COLUMNS],
        "error": pd.concat(map(at_equal_error, rivals), ignore_index=True),
    }
    names = pd.DataFrame(keys, columns=pd.Index(["split", "seed", "teacher"]))
    rows = [names.assign(equal=equal).join(table) for equal, table in tables.items()]
    return pd.concat(rows, ignore_index=True)
