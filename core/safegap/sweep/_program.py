"""The user's function, traced once and compiled once for every local device.

XLA vectorises and fuses differently for each batch size, which changes the last bits. So each
device always runs the same program on `batch_size` tasks, and task i always sits at place
`i % batch_size`. Chunks, devices and hosts then only decide when and where a batch runs.
"""

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from safegap.sweep._columns import INDEX, Column, describe
from safegap.sweep._memory import available_memory
from safegap.sweep._tasks import Tasks
from safegap.sweep._trace import may_block_threads, working_bytes

MIN_STEPS = 16
"""A sweep is cut at least this finely by default, so that it shows progress and can resume."""
_CPU_BATCH_BYTES = 2**25
_DEVICE_MEMORY_SHARE = 32
_MAX_BATCH = 2**20
_IN_FLIGHT = 2

Arrays = dict[str, np.ndarray]


def power_of_two_below(limit: float) -> int:
    return 1 << max(int(limit).bit_length() - 1, 0)


class Program:
    def __init__(
        self, f: Callable[[Any], Any], tasks: Tasks, devices: Sequence[Any] | None
    ) -> None:
        self.tasks = tasks
        self.devices = list(jax.local_devices() if devices is None else devices)
        if not self.devices or any(d.process_index != jax.process_index() for d in self.devices):
            raise ValueError("devices must name one or more of this process's local devices")
        first = tasks._feed(np.zeros(1, np.int64))
        self._task = [jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in jax.tree.leaves(first)]
        self.traced, shapes = jax.make_jaxpr(lambda fed: f(tasks._build(fed)), return_shape=True)(
            jax.tree.unflatten(jax.tree.structure(first), self._task)
        )
        self.outputs: dict[str, Column] = describe(shapes)
        self.columns = dict(self.outputs)
        """The outputs, and then the tasks' parameters."""
        for name, values in tasks._parameters(np.zeros(1, np.int64)).items():
            while name == INDEX or name in self.columns:
                name = f"grid_{name}"
            self.columns[name] = Column(values.shape[1:], values.dtype)
        self._compiled: dict[int, Any] = {}
        mesh = Mesh(np.array(self.devices), ("tasks",))
        self._split, self._shared = (
            NamedSharding(mesh, PartitionSpec(*a)) for a in (["tasks"], [])
        )

    def fitting_batch(self) -> int:
        """Choose a batch size from the function and the kind of device, not from their number."""
        memory = self._device_memory()
        budget = _CPU_BATCH_BYTES if memory is None else memory // _DEVICE_MEMORY_SHARE
        batch = power_of_two_below(
            min(budget / working_bytes(self.traced), len(self.tasks) / MIN_STEPS, _MAX_BATCH)
        )
        # The guess cannot see inside primitives. Only if it was far off is there a second try.
        room = (memory or available_memory().size / len(self.devices)) / (2 * _IN_FLIGHT)
        while batch > 1 and (used := self._memory_used(batch)) > room:
            batch = power_of_two_below(batch * room / used)
        return batch

    def chunks(self, spans: Sequence[range], batch: int) -> Iterator[tuple[range, Arrays]]:
        """Yield the results of each span of tasks. The spans are disjoint and in rising order."""
        batches = self._batches(_covering(spans, batch), batch)
        start, results = -batch, {}
        for span in spans:
            chunk = {k: np.empty((len(span), *c.shape), c.dtype) for k, c in self.outputs.items()}
            parameters = self.tasks._parameters(np.arange(span.start, span.stop)).values()
            chunk |= zip(list(self.columns)[len(self.outputs) :], parameters, strict=True)
            at = span.start
            while at < span.stop:
                if at >= start + batch:
                    start, results = next(batches)
                stop = min(span.stop, start + batch)
                for name, values in results.items():
                    chunk[name][at - span.start : stop - span.start] = values[
                        at - start : stop - start
                    ]
                at = stop
            yield span, chunk

    def sweep_batch(self, constants: list[Any], fed: list[Any]) -> list[Any]:
        """What each device runs.

        Closed-over arrays are passed as `constants`, so that another plant of the same shape finds
        this program in the compilation cache.
        """

        def one(*task: Any) -> list[Any]:
            return jax.core.eval_jaxpr(self.traced.jaxpr, constants, *task)  # pyright: ignore

        if len(fed[0]) == 1:  # without vmap, `lax.cond` runs only the branch that is taken
            return [y[None] for y in map(jax.numpy.asarray, one(*(x[0] for x in fed)))]
        return jax.vmap(one)(*fed)

    def _batches(self, starts: Iterator[int], batch: int) -> Iterator[tuple[int, Arrays]]:
        """Yield each batch's results, while the devices are already at work on the next.

        Each call has a thread. On a CPU, one call then uses the cores that the serial parts of
        the other leave idle; on an accelerator, it computes while the other's results are copied.
        """
        constants = jax.device_put(list(self.traced.consts), self._shared)

        def call(compiled: Any, fed: list[jax.Array]) -> Arrays:
            return dict(zip(self.outputs, jax.device_get(compiled(constants, fed)), strict=True))

        running: collections.deque[tuple[list[int], Future[Arrays]]] = collections.deque()
        alone = self.devices[0].platform == "cpu" and may_block_threads(self.traced, batch)
        callers = ThreadPoolExecutor(1 if alone else _IN_FLIGHT, thread_name_prefix="sweep-caller")
        try:
            while True:
                while len(running) <= _IN_FLIGHT and (
                    group := [*islice(starts, len(self.devices))]
                ):
                    compiled, fed = self._compile(batch), self._feed(group, batch)
                    running.append((group, callers.submit(call, compiled, fed)))
                if not running:
                    return
                group, called = running.popleft()
                arrays = called.result()
                for i, start in enumerate(group):
                    yield start, {k: v[i * batch : (i + 1) * batch] for k, v in arrays.items()}
        finally:
            callers.shutdown(wait=False, cancel_futures=True)

    def _feed(self, starts: list[int], batch: int) -> list[jax.Array]:
        # Spare devices and the end of the last batch repeat real tasks, which is safe for any
        # function, where zeros might send a loop on for ever.
        padded = np.pad(starts, (0, len(self.devices) - len(starts)), mode="edge")
        indices = np.minimum(padded[:, None] + np.arange(batch), len(self.tasks) - 1)
        return jax.device_put(jax.tree.leaves(self.tasks._feed(indices.ravel())), self._split)

    def _compile(self, batch: int) -> Any:
        if batch in self._compiled:
            return self._compiled[batch]

        # Nothing passes between devices, so the function need not say which values vary by device.
        sharded = jax.shard_map(
            self.sweep_batch,
            mesh=self._split.mesh,
            in_specs=(self._shared.spec, self._split.spec),
            out_specs=self._split.spec,
            check_vma=False,
        )
        rows = batch * len(self.devices)
        fed = [
            jax.ShapeDtypeStruct((rows, *x.shape), x.dtype, sharding=self._split)
            for x in self._task
        ]
        constants = jax.device_put(list(self.traced.consts), self._shared)
        self._compiled[batch] = jax.jit(sharded).lower(constants, fed).compile()
        return self._compiled[batch]

    def _memory_used(self, batch: int) -> int:
        analysis = self._compile(batch).memory_analysis()
        return analysis.temp_size_in_bytes + analysis.output_size_in_bytes if analysis else 0

    def _device_memory(self) -> int | None:
        device = self.devices[0]
        return (
            None if device.platform == "cpu" else (device.memory_stats() or {}).get("bytes_limit")
        )


def _covering(spans: Iterable[range], batch: int) -> Iterator[int]:
    """Yield the first task of each batch that the spans touch, once."""
    covered = 0
    for span in spans:
        for start in range(max(covered, span.start - span.start % batch), span.stop, batch):
            covered = start + batch
            yield start
