"""Two routes to an answer: a fast one for all tasks, and a careful one for those it leaves."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap._control import tiles
from safegap._control.backend import backend
from safegap._control.portable import Kernels
from safegap._control.primitive import Operation

T = TypeVar("T")

_UNSOLVED = -1  # never reaches the caller


@dataclasses.dataclass(frozen=True)
class Routed(Operation):
    discrete: bool
    careful: bool = True
    """Without the careful route, a task that needs it gets a status that `solve` looks for."""

    def finish(
        self,
        kernels: Kernels,
        again: Callable[..., T],
        stacks: Sequence[Array],
        hard: Array,
        fast: T,
    ) -> T:
        """Replace the hard tasks of `fast`, a named tuple with a status, by what `again` gives."""
        if self.careful:
            size = kernels.careful_tile(stacks[0].shape[-1])
            return tiles.over_chosen(again, stacks, size, hard, fast)
        solved: Any = fast
        return solved._replace(status=jnp.where(hard, _UNSOLVED, solved.status))


def solve(compiled: Callable[..., T], kind: type[Routed], discrete: bool, *arguments: Any) -> T:
    """Return `compiled(operation, *arguments)`.

    The careful route takes seconds to compile. Outside any transformation the statuses can be
    read, so it is left out until a task needs it.
    """
    if not any(isinstance(x, jax.core.Tracer) for x in arguments):
        result: Any = compiled(kind(backend(), discrete, careful=False), *arguments)
        status = result.status
        readable = not isinstance(status, jax.core.Tracer) and status.is_fully_addressable
        if readable and np.min(np.asarray(status), initial=0) != _UNSOLVED:
            return result
    return compiled(kind(backend(), discrete), *arguments)
