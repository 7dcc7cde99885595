"""What a composition of solvers needs to treat its tasks apart, as each solver does."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap._control.kernels.tiling import plan
from safegap._control.status import Status
from safegap._control.transforms.primitive import Kernel, Operation
from safegap._linalg import Layout

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Formula(Operation):
    """An operation in JAX, unless the CPU has a kernel for it. Even under `vmap` it sees the whole
    batch, and works tile by tile."""

    kernel = "formula"
    backend: str = dataclasses.field(default="portable", kw_only=True)

    @abc.abstractmethod
    def tile(self, la: Layout, *matrices: Array) -> Sequence[Array]: ...

    def formula(self, *stacks: Array) -> Sequence[Array]:
        return plan(stacks, jax.default_backend() == "cpu").each_tile(self.tile, stacks)

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        return kernel(*stacks)


class Verdict(NamedTuple):
    status: Array
    differentiable: Array

    def fields(self) -> dict[str, Array]:
        """Those that every result has."""
        return self._asdict() | {"ok": self.status == Status.OK}


def first_cause(*causes: tuple[Array, Any], otherwise: Any = Status.OK) -> Array:
    """The status of the first condition that holds."""
    status = jnp.asarray(otherwise, jnp.int32)
    for holds, cause in reversed(causes):
        status = jnp.where(holds, jnp.asarray(cause, jnp.int32), status)
    return status


def finite(*stacks: Array) -> Array:
    each = (jnp.isfinite(x).all(tuple(range(1, x.ndim))) for x in stacks)
    return functools.reduce(jnp.logical_and, each)


def chosen(where: Array, new: T, old: T) -> T:
    """Choose whole tasks of every leaf."""
    return jax.tree.map(
        lambda a, b: jnp.where(where.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, old
    )


def kept(where: Array, values: T, otherwise: float = np.nan) -> T:
    return chosen(where, values, jax.tree.map(lambda _: otherwise, values))


def task_by_task(
    function: Callable[..., tuple[T, Verdict]], tasks: tuple[int, ...], *operands: Array
) -> tuple[T, Verdict]:
    """Call `function` on stacks, one entry for each of `tasks`, with which the operands start.

    A task that is not differentiable gets a zero derivative, and its NaN reaches no other's.
    """

    @jax.custom_jvp
    def guarded(*stacks: Array) -> tuple[T, Verdict]:
        return function(*stacks)

    @guarded.defjvp
    def _(stacks: Sequence[Array], dots: Sequence[Array]) -> Any:
        values, linear, verdict = jax.linearize(function, *stacks, has_aux=True)
        moved = kept(verdict.differentiable, linear(*kept(verdict.differentiable, dots, 0)), 0)
        still = jax.tree.map(lambda x: np.zeros(x.shape, jax.dtypes.float0), verdict)
        return (values, verdict), (moved, still)

    def stacked(x: Array) -> Array:
        own = x.shape[len(tasks) :]
        return jnp.broadcast_to(x, tasks + own).reshape(int(np.prod(tasks)), *own)

    return jax.tree.map(lambda x: x.reshape(tasks + x.shape[1:]), guarded(*map(stacked, operands)))


def tasks_of(*matrices: Array) -> tuple[int, ...]:
    return jnp.broadcast_shapes(*(x.shape[:-2] for x in matrices))
