"""How the portable back end cuts a batch into tiles, and which layout each tile has."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
from jax import Array

from safegap._linalg import CPU_LANES, DENSE, LANES, Layout, ieee, lapack, tiles

T = TypeVar("T")

_LANES_UP_TO = 6  # rows or columns; beyond, spelling products out is slower to compile and to run
_LANES_FROM = 16  # tasks, to fill a vector
_CACHED_ENTRIES = 2**11  # of one matrix over a CPU's tile, so that a few dozen stay in its cache
_DEVICE_ENTRIES = 2**22  # the same on an accelerator, where a tile must fill the device
_DENSE_TASKS = 256  # on a CPU: enough to hide the cost of a library call
_HARD_SHARE = 8  # tiles of hard tasks are this much smaller, since padding is not free


class Plan(NamedTuple):
    layout: Layout
    tile: int

    def each_tile(self, kernel: Callable[..., T], stacks: Sequence[Array]) -> T:
        """Run `kernel(layout, *matrices)` over all tasks."""
        return tiles.over_all(self._laid_out(kernel), stacks, self.tile)

    def hard_tiles(
        self, kernel: Callable[..., T], stacks: Sequence[Array], hard: Array, results: T
    ) -> T:
        """Replace the results of the hard tasks. With none, this costs nothing."""
        size = max(1, self.tile // _HARD_SHARE)
        return tiles.over_chosen(self._laid_out(kernel), stacks, size, hard, results)

    def _laid_out(self, kernel: Callable[..., T]) -> Callable[..., T]:
        la = self.layout

        def run(*stacks: Array) -> Any:
            matrices = (la.enter(ieee.required(x)) for x in stacks)
            results, tasks = kernel(la, *matrices), tiles.count(*stacks)
            return jax.tree.map(
                lambda x: tiles.spread(la.leave(x) if x.ndim == 3 else x, tasks), results
            )

        return run


def plan(stacks: Sequence[Array], on_cpu: bool, width: int = 1) -> Plan:
    """`width` is how many times larger than an operand the largest linear system is."""
    n = max(max(x.shape[1:]) for x in stacks)
    lanes = n <= _LANES_UP_TO and tiles.count(*stacks) >= _LANES_FROM
    if not on_cpu:
        return Plan(LANES if lanes else DENSE, max(1, _DEVICE_ENTRIES // (width * max(n, 4)) ** 2))
    if lanes:
        return Plan(CPU_LANES, _CACHED_ENTRIES // max(n, 4) ** 2)
    return Plan(DENSE, min(_DENSE_TASKS, lapack.batch_limit(width * n, (width + 1) * n)))
