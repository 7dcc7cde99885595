"""A finished sweep, read back as arrays."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from safegap.sweep._files import FolderError
from safegap.sweep._folder import MANIFEST, Folder
from safegap.sweep._tasks import checked_indices


class Results(Mapping[str, np.ndarray]):
    """The columns of a sweep by name. Each is read from disk when it is asked for.

    `results["K"]` has one row for each task, in order. For more than fits in memory, use `chunks`
    or `take`.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    @property
    def count(self) -> int:
        """The number of tasks."""
        return self._folder.count

    @property
    def config(self) -> dict[str, Any]:
        """The `config` that `run` was given."""
        return self._folder.identity["config"]

    def __len__(self) -> int:
        return len(self._folder.columns)

    def __iter__(self) -> Iterator[str]:
        return iter(self._folder.columns)

    def __contains__(self, name: object) -> bool:
        return name in self._folder.columns

    def __getitem__(self, name: str) -> np.ndarray:
        values, at = self._empty((self.count,), (name,))[name], 0
        for chunk in self.chunks(name):
            values[at : at + len(chunk[name])] = chunk[name]
            at += len(chunk[name])
        return values

    def __repr__(self) -> str:
        return f"Results({str(self._folder.path)!r}, {self.count:,} tasks: {', '.join(self)})"

    def chunks(self, *names: str) -> Iterator[dict[str, np.ndarray]]:
        """Yield the named columns, or all of them, a chunk of tasks at a time and in order."""
        names = self._known(names)
        return (self._folder.read_chunk(chunk, names) for chunk in self._folder.chunks)

    def take(self, indices: ArrayLike, *names: str) -> dict[str, np.ndarray]:
        """Return the named columns, or all of them, for some tasks. Only their files are read."""
        indices = checked_indices(indices, self.count)
        taken = self._empty((indices.size,), names)
        chunks, places = np.divmod(indices.ravel(), self._folder.chunk_size)
        order = np.argsort(chunks, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(chunks[order])) + 1):
            if rows.size:
                for name, values in self._folder.read_chunk(int(chunks[rows[0]]), [*taken]).items():
                    taken[name][rows] = values[places[rows]]
        return {name: x.reshape(indices.shape + x.shape[1:]) for name, x in taken.items()}

    def _empty(self, rows: tuple[int, ...], names: tuple[str, ...]) -> dict[str, np.ndarray]:
        columns = {name: self._folder.columns[name] for name in self._known(names)}
        return {name: np.empty(rows + c.shape, c.dtype) for name, c in columns.items()}

    def _known(self, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name not in self:
                raise KeyError(f"no column is called {name!r}; choose from {', '.join(self)}")
        return names or tuple(self)


def load(out: str | os.PathLike[str]) -> Results:
    """Open the folder that `run` wrote. An unfinished one raises `FolderError`.

    Returns:
        Its `Results`.
    """
    path = Path(out)
    if not (path / MANIFEST).is_file():
        inner = [str(found.parent) for found in path.glob(f"*/{MANIFEST}")]
        remedy = f"did you mean {inner[0]}?" if inner else "name the folder that `run` wrote"
        raise FolderError(f"{path}: holds no sweep; {remedy}")
    folder = Folder.read(path)
    assert folder is not None
    if unfinished := folder.unfinished():
        raise FolderError(
            f"{path}: {len(unfinished):,} of {len(folder.chunks):,} chunks are unfinished; "
            "run the sweep again to finish them"
        )
    return Results(folder)
