"""What the grid's rows show, gathered a chunk at a time: the worst cases, and the maps."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from safegap import sweep
from safegap_studies.tools.sweep.model.problem import ModelProblem

MAPPED_AXES = 3
"""Every two of this many parameters get a map."""
CELLS = 250
"""The most along a map's side, which is about what a figure can show."""

Pair = tuple[int, int]


@dataclasses.dataclass
class Extremes:
    """Of one column over the grid. A place is a task's index, or None if there is no such task."""

    maps: dict[Pair, np.ndarray]
    """The largest value in each cell, over the other parameters. NaN where nothing was solved."""
    largest: float = -np.inf
    """Among the finite values."""
    largest_at: int | None = None
    unstable: int = 0
    undecided: int = 0
    nearest: float = np.inf
    """The distance of the nearest unstable point from the nominal one."""
    nearest_at: int | None = None

    def add(self, values: np.ndarray, indices: np.ndarray, distance: np.ndarray) -> None:
        finite, unstable = np.where(np.isfinite(values), values, -np.inf), values == np.inf
        self.unstable += int(unstable.sum())
        self.undecided += int(np.isnan(values).sum())
        if finite.max() > self.largest:
            self.largest, self.largest_at = float(finite.max()), int(indices[finite.argmax()])
        if (away := np.where(unstable, distance, np.inf)).min() < self.nearest:
            self.nearest, self.nearest_at = float(away.min()), int(indices[away.argmin()])


def survey(
    problem: ModelProblem, results: sweep.Results, names: Sequence[str]
) -> dict[str, Extremes]:
    counts = [axis.count for axis in problem.axes]
    sides = [min(count, CELLS) for count in counts]
    pairs = list(itertools.combinations(range(min(len(counts), MAPPED_AXES)), 2))
    found = {
        name: Extremes({(i, j): np.full((sides[i], sides[j]), np.nan) for i, j in pairs})
        for name in names
    }
    for chunk in results.chunks("index", *names):
        places = np.unravel_index(chunk["index"], counts)
        shares = [
            axis.share(problem.nominal[axis.name], axis.values[place])
            for axis, place in zip(problem.axes, places, strict=True)
        ]
        distance = np.linalg.norm(shares, axis=0)
        cells = [at * side // count for at, side, count in zip(places, sides, counts, strict=True)]
        for name, extremes in found.items():
            values = chunk[name].astype(float)
            extremes.add(values, chunk["index"], distance)
            for (i, j), cell_map in extremes.maps.items():
                np.fmax.at(cell_map.reshape(-1), cells[i] * sides[j] + cells[j], values)
    return found
