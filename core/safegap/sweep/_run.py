"""Run a sweep: into memory, or into a folder that it can resume."""

import collections
import contextlib
import dataclasses
import functools
import json
import operator
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

from safegap.sweep._files import FolderError, sole_writer
from safegap.sweep._folder import Folder
from safegap.sweep._hosts import Team, together
from safegap.sweep._program import MIN_STEPS, Arrays, Program, power_of_two_below
from safegap.sweep._results import Results
from safegap.sweep._tasks import as_tasks
from safegap.sweep._trace import fingerprint

_CHUNK_BYTES = 2**25
_MAX_BATCHES_PER_CHUNK = 64
_WRITES_WAITING = 2


def collect(
    f: Callable[[Any], Any],
    tasks: Any,
    *,
    batch_size: int | None = None,
    devices: Sequence[Any] | None = None,
    progress: Callable[[int], object] | None = None,
) -> dict[str, np.ndarray]:
    """Compute `f(task)` for every task on this process's devices, and keep the columns in memory.

    The arguments are those of `run`. There is no column `index`.

    Returns:
        A dict from the columns' names to arrays, with the tasks on the first axis.

    >>> from safegap import sweep
    >>> table = sweep.collect(lambda t: {"area": t["w"] * t["h"]}, sweep.grid(w=[1, 2], h=[3, 4]))
    >>> table["area"].tolist(), table["w"].tolist()
    ([3, 4, 6, 8], [1, 1, 2, 2])
    """
    _check_sizes(batch_size=batch_size)
    program = Program(f, as_tasks(tasks), devices)
    count = len(program.tasks)
    results = {name: np.empty((count, *c.shape), c.dtype) for name, c in program.columns.items()}
    for span, arrays in _every_batch(program, batch_size):
        for name, values in arrays.items():
            results[name][span.start : span.stop] = values
        if progress is not None:
            progress(len(span))
    return results


def stream(
    f: Callable[[Any], Any],
    tasks: Any,
    *,
    batch_size: int | None = None,
    devices: Sequence[Any] | None = None,
) -> Iterator[tuple[range, dict[str, np.ndarray]]]:
    """Yield the indices and the columns of each batch in turn, and keep nothing.

    The arguments are those of `collect`. The next batches are computed while the caller works.

    Yields:
        A `range` of the tasks' indices, and a dict of their columns.

    >>> import numpy as np
    >>> from safegap import sweep
    >>> for indices, columns in sweep.stream(lambda x: x**2, np.arange(3), batch_size=2):
    ...     print(indices, columns["value"].tolist())
    range(0, 2) [0, 1]
    range(2, 3) [4]
    """
    _check_sizes(batch_size=batch_size)
    return _every_batch(Program(f, as_tasks(tasks), devices), batch_size)


def _every_batch(program: Program, batch_size: int | None) -> Iterator[tuple[range, Arrays]]:
    count, batch = len(program.tasks), batch_size or program.fitting_batch()
    spans = [range(start, min(start + batch, count)) for start in range(0, count, batch)]
    return program.chunks(spans, batch)


def run(
    f: Callable[[Any], Any],
    tasks: Any,
    out: str | os.PathLike[str],
    *,
    config: Mapping[str, Any] | None = None,
    chunk_size: int | None = None,
    batch_size: int | None = None,
    devices: Sequence[Any] | None = None,
    progress: Callable[[int], object] | None = None,
    check_function: bool = True,
) -> Results:
    """Compute `f(task)` for every task, and stream the results to Parquet files in `out`.

    The same call resumes a sweep that was cut off, and computes only its unfinished chunks. On one
    kind of device and with one `batch_size`, the results are the same to the last bit for any chunk
    size, number of devices or hosts, and interruption. After `jax.distributed.initialize`, every
    process makes this call with an `out` that they all see, and they share the chunks.

    Args:
        f: Maps one task to an array, or to a pytree of arrays whose paths name the columns.
        tasks: A `grid`, a `sample`, or a pytree of arrays with the tasks on their first axis. A
            list counts as one array. Arrays need only `shape`, `dtype` and slicing, so they may
            stay on disk.
        out: The folder.
        config: JSON to store with the sweep. It must be the same to resume.
        chunk_size: Tasks in each file. By default, up to 32 MB. A resumed sweep keeps its own.
        batch_size: Tasks that a device computes at once. By default it is sized to memory, and a
            resumed sweep keeps its own.
        devices: By default, every local device.
        progress: Called with a number of tasks each time they are safely on disk, beginning with
            those that an earlier attempt finished. The numbers add up to all the tasks.
        check_function: Whether to refuse a folder that was written by other operations or other
            closed-over values than `f` has now. Without the check, `f` may also return more than it
            did, and the sweep keeps the columns that it began with.

    Returns:
        The folder's `Results`: each task's `index`, the columns of `f`, and those of a `grid`.

    Raises:
        FolderError: The folder holds something else or is being written. It is left as it was.

    >>> import tempfile
    >>> import numpy as np
    >>> from safegap import sweep
    >>> with tempfile.TemporaryDirectory() as out:
    ...     sweep.run(lambda x: {"square": x**2}, np.arange(4), out)["square"].tolist()
    [0, 1, 4, 9]
    """
    path = Path(out)
    # The lock outlasts the last meeting, so it is held for as long as any process writes.
    with contextlib.ExitStack() as lock, together() as team:
        _check_sizes(batch_size=batch_size, chunk_size=chunk_size)
        program = Program(f, as_tasks(tasks), devices)
        wanted = _describe(path, program, config or {})
        resumable = functools.partial(_resumable, wanted, program.outputs, check_function)
        unfinished = None
        if team.leads:
            resumable()  # a folder that is refused gets no lock file
            lock.enter_context(sole_writer(path))
            folder = resumable()
            if folder is None:
                batch = batch_size or program.fitting_batch()
                chunk = chunk_size or _fitting_chunk(program, batch)
                folder = dataclasses.replace(wanted, batch_size=int(batch), chunk_size=int(chunk))
                folder.create()
            folder.remove_leftovers()
            unfinished = folder.unfinished()
        unfinished = team.meet(unfinished)[0]
        folder = resumable()
        if folder is None:
            raise FolderError(
                f"{path}: process {team.rank} does not see what process 0 wrote there; "
                "choose a folder that all hosts share"
            )
        team.meet()
        tally = _Tally(team, progress)
        tally.show(folder.count - sum(len(folder.span(chunk)) for chunk in unfinished))
        mine = np.array_split(np.array(unfinished, np.int64), team.size)[team.rank]
        spans = [folder.span(chunk) for chunk in mine.tolist()]
        _write_all(folder, program.chunks(spans, batch_size or folder.batch_size), tally.add)
        team.meet(waiting=tally.add)
        tally.add()
    return Results(folder)


def _check_sizes(**sizes: int | None) -> None:
    for name, size in sizes.items():
        if size is not None and operator.index(size) < 1:
            raise ValueError(f"{name} must be at least 1, not {size}")


def _fitting_chunk(program: Program, batch: int) -> int:
    row = sum(column.nbytes for column in program.columns.values())
    tasks = min(_CHUNK_BYTES / row, len(program.tasks) / MIN_STEPS)
    return batch * power_of_two_below(min(tasks / batch, _MAX_BATCHES_PER_CHUNK))


def _describe(path: Path, program: Program, config: Mapping[str, Any]) -> Folder:
    columns = program.columns.items()
    identity = {
        "config": dict(config),
        "count": len(program.tasks),
        "tasks": program.tasks._identity(),
        "columns": {name: {"shape": c.shape, "dtype": c.dtype.name} for name, c in columns},
    }
    identity = json.loads(json.dumps(identity, default=_as_json))
    return Folder(path, identity, fingerprint(program.traced), jax.__version__, 1, 1)


def _as_json(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"config must hold JSON values, arrays or paths, not {type(value).__name__}")


def _resumable(wanted: Folder, outputs: Collection[str], check_function: bool) -> Folder | None:
    """Return the stored description of this same sweep, or None if the folder is new."""
    stored = Folder.read(wanted.path)
    if stored is None:
        return None
    # A function that returns more than it did, as when a solver's result gains a field, is another
    # function of the same sweep. A sweep that began without a grid's parameters goes on without.
    offered = wanted.identity["columns"]
    kept = {name: column for name, column in offered.items() if name in stored.columns}
    if any(_changes(stored.identity, wanted.identity | {"columns": kept}, "")):
        change = next(_changes(stored.identity, wanted.identity, ""))
        raise FolderError(f"{wanted.path}: holds another sweep ({change}); choose another folder")
    if check_function and (stored.function != wanted.function or not kept.keys() >= set(outputs)):
        cause, remedy = "another function, or one that closed over other values", ""
        cause += " or called other versions of the solvers"
        if stored.jax_version != wanted.jax_version:
            cause += f", or traced by JAX {stored.jax_version}"
            remedy = f"install JAX {stored.jax_version}, "
        raise FolderError(
            f"{wanted.path}: holds the results of {cause}; {remedy}choose another folder, "
            "or mix the two with --no-check-function (in Python, check_function=False)"
        )
    return stored


def _changes(there: Any, here: Any, name: str) -> Iterator[str]:
    if isinstance(there, dict) and isinstance(here, dict):
        for key in here | there:
            yield from _changes(there.get(key), here.get(key), f"{name}.{key}".lstrip("."))
    elif (old := json.dumps(there)) != (new := json.dumps(here)):  # as text, NaN equals NaN
        short = max(len(old), len(new)) <= 40
        yield f"{name} = {old} there, {new} here" if short else f"{name} differs"


class _Tally:
    """Tell the caller of the tasks that this process and the others have written."""

    def __init__(self, team: Team, progress: Callable[[int], object] | None) -> None:
        self._team, self._progress, self._mine, self._all = team, progress, 0, 0

    def add(self, tasks: int = 0) -> None:
        if tasks:
            self._mine += tasks
            self._team.post("written", self._mine)
        before, self._all = self._all, self._mine + sum(self._team.others("written").values())
        self.show(self._all - before)

    def show(self, tasks: int) -> None:
        if tasks and self._progress is not None:
            self._progress(tasks)


def _write_all(
    folder: Folder, chunks: Iterator[tuple[range, Arrays]], written: Callable[[int], None]
) -> None:
    """Write in a second thread. On any error, Ctrl-C too, computed chunks are written first."""
    writes: collections.deque[tuple[Future[None], int]] = collections.deque()

    def settle(leave: int) -> None:
        while writes and (len(writes) > leave or writes[0][0].done()):
            write, tasks = writes.popleft()
            write.result()
            written(tasks)

    with ThreadPoolExecutor(1, thread_name_prefix="sweep-writer") as writer:
        for span, arrays in chunks:
            writes.append((writer.submit(folder.write, span, arrays), len(span)))
            settle(_WRITES_WAITING)
        settle(0)
