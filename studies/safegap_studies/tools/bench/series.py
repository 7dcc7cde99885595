"""Timing one kernel, at one n and precision, at rising batch sizes."""

import dataclasses
import time
from typing import Any

import jax
import numpy as np

from safegap_studies.tools.bench import device
from safegap_studies.tools.bench.config import SLOW_TO_COMPILE, Effort
from safegap_studies.tools.bench.kernels.check import check
from safegap_studies.tools.bench.kernels.kernel import Arrays, Kernel
from safegap_studies.tools.bench.ladder import next_batch
from safegap_studies.tools.bench.results import Row
from safegap_studies.tools.bench.timing import timed

SEED = 0
DISTINCT = 251
"""A batch repeats this many tasks. With a prime, an index that is off by a tile meets another."""
_COUNTED = 16
"""The operations of a task are a mean over this many."""


def series(name: str, kernel: Kernel, n: int, dtype: str, effort: Effort) -> list[Row]:
    """Return a row for each batch. A call that the device cannot make gives a last, failed row."""
    distinct = kernel.draw(np.random.default_rng(SEED), DISTINCT, n)
    operations = kernel.operations(tuple(x[:_COUNTED] for x in distinct), dtype)
    distinct, wide = _stored(distinct, dtype), jax.default_backend() != "cpu"
    batch = max(effort.slow_start if name in SLOW_TO_COMPILE else 1, 2 if kernel.pairs else 1)
    rows, seconds = [], []
    while batch is not None:
        row = Row(name, n, dtype, batch, tasks=kernel.tasks(batch), operations_per_task=operations)
        try:
            row, taken, fits = _measure(row, kernel, _tasks(row, kernel, distinct), effort)
        except (jax.errors.JaxRuntimeError, MemoryError) as error:
            if rows and (isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)):
                break
            cause = str(error).strip().partition("\n")[0] or "out of memory"
            return [*rows, dataclasses.replace(row, failure=f"the call failed: {cause}")]
        rows.append(row)
        seconds.append(taken)
        batch = next_batch(batch, seconds, fits, effort, wide=wide, pairs=kernel.pairs)
    return rows


def _tasks(row: Row, kernel: Kernel, distinct: Arrays) -> Arrays:
    if kernel.pairs:
        return _stored(kernel.draw(np.random.default_rng(SEED), row.batch, row.n), row.dtype)
    return tuple(np.resize(x, (row.batch, *x.shape[1:])) for x in distinct)


def _stored(tasks: Arrays, dtype: str) -> Arrays:
    return tuple(x if x.dtype == bool else x.astype(dtype) for x in tasks)


def _measure(row: Row, kernel: Kernel, tasks: Arrays, effort: Effort) -> tuple[Row, float, int]:
    """Return the row filled in, the seconds of a call, and the largest batch that would fit."""
    device_room, host_room = device.device_room(), device.host_room()
    inputs = jax.block_until_ready(jax.device_put(tasks))
    start = time.perf_counter()
    program = jax.jit(kernel.call).lower(*inputs).compile()
    compile_seconds = time.perf_counter() - start
    timing = timed(lambda: program(*inputs), effort.repeat_seconds)
    verdict = check(kernel, row.dtype, tasks, timing.result)

    read, moved = _bytes(tasks), _bytes((tasks, timing.result))
    held = max(_footprint(program), moved)
    growth = min(effort.largest_bytes / read, host_room / moved, device_room / held)
    row = dataclasses.replace(
        row,
        tasks_per_second=verdict.answered * row.tasks / timing.median,
        checked=verdict.failure is None,
        seconds=timing.median,
        compile_seconds=compile_seconds,
        first_call_seconds=timing.first,
        bytes_per_task=moved / row.tasks,
        **verdict._asdict(),
    )
    return row, timing.median, int(growth * row.batch)


def _bytes(arrays: Any) -> int:
    return sum(x.nbytes for x in jax.tree.leaves(arrays))


def _footprint(program: Any) -> int:
    """Return what the compiler says that a call holds, with its padding and its temporaries."""
    if (sizes := program.memory_analysis()) is None:
        return 0
    return sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes
