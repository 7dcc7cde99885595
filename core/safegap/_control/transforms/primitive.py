"""One JAX primitive for every solver.

It sees whole batches even under `vmap`, so the native kernel is called once and the careful route
runs only for the tasks that need it. The back end is chosen when it is lowered for a platform.
"""

import abc
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from safegap._control.kernels import cuda, native, portable
from safegap._linalg import tiles

Output = tuple[tuple[int, ...], Any]
"""The shape of one task's result, and its dtype; None stands for the operands'."""

Kernel = Callable[..., Any]

FLAGS: tuple[Output, ...] = (((), jnp.int32), ((), jnp.bool_), ((), jnp.bool_))
"""`status`, `ok` and `differentiable`."""

Tangent = Array | None
"""None stands for zero, so that what is not differentiated costs nothing."""


@dataclasses.dataclass(frozen=True)
class Operation(abc.ABC):
    """A map from matrices to results, task by task. Calling it broadcasts their leading axes."""

    kernel: ClassVar[str]
    """The function of each back end that does the work, or `in_float64`."""
    backend: str

    @abc.abstractmethod
    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        """Describe the results, from the shapes of one task's matrices."""

    @abc.abstractmethod
    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        """Compute the results. Nothing here is differentiated or mapped."""

    def suits_native(self, exported: bool, *shapes: tuple[int, ...]) -> bool:
        """Whether the CPU's native kernel should take matrices of these shapes."""
        return max(map(max, shapes)) <= native.LARGEST

    def formula(self, *stacks: Array) -> Sequence[Array]:
        """The same in JAX, for an operation whose kernel only the CPU has."""
        raise TypeError(f"{self} needs a kernel")

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        """Return the tangents of the first results, in differentiable JAX. The rest are zero."""
        raise TypeError(f"{self} is differentiated only through `lax.custom_linear_solve`")

    def cotangents(self, stacks: Sequence[Tangent], bars: Sequence[Array]) -> Sequence[Array]:
        """For an operation that is linear in the operands given as None, their cotangents."""
        raise TypeError(f"{self} has no transpose")

    def __call__(self, *matrices: Array) -> list[Array]:
        batch = jnp.broadcast_shapes(*(x.shape[:-2] for x in matrices))
        stacks = [tiles.stacked(x, batch) for x in matrices]
        # Under `shard_map`, all operands of a primitive must vary over the same mesh axes.
        varying = [jax.typeof(x).mat.varying for x in stacks]
        every = frozenset().union(*varying)
        stacks = [
            lax.pcast(x, tuple(every - own), to="varying") if every - own else x
            for x, own in zip(stacks, varying, strict=True)
        ]
        return [x.reshape(batch + x.shape[1:]) for x in _solver.bind(*stacks, operation=self)]


def _describe(*stacks: Any, operation: Operation) -> list[ShapedArray]:
    first, tasks = stacks[0], tiles.count(*stacks)
    sharding = first.sharding.update(spec=jax.P())
    return [
        first.update((tasks, *shape), dtype or first.dtype, weak_type=False, sharding=sharding)
        for shape, dtype in operation.outputs(*(x.shape[1:] for x in stacks))
    ]


def _in_float64(function: Kernel, *stacks: Array) -> list[Array]:
    wide = (x.astype(jnp.float64) if x.dtype == jnp.float32 else x for x in stacks)
    return [x.astype(jnp.float32) for x in function(*wide)]


def _kernel(context: Any, operation: Operation, platform: str | None) -> Kernel | None:
    name, exported = operation.kernel, context.module_context.lowering_parameters.for_export
    if name == "in_float64":
        return _in_float64 if platform else lambda function, *stacks: function(*stacks)
    wanted, shapes = operation.backend == "native", (x.shape[1:] for x in context.avals_in)
    if wanted and platform == "cpu" and operation.suits_native(exported, *shapes):
        return getattr(native.CPU, name)
    if not hasattr(portable, name):
        return None
    # Fused code is for the GPU that is here, and an exported program may run on any.
    if wanted and platform == "cuda" and not exported:
        return cuda.kernel(name)
    return functools.partial(getattr(portable, name), on_cpu=platform == "cpu")


def _lower(context: Any, *values: Any, operation: Operation, platform: str | None) -> Any:
    kernel = _kernel(context, operation, platform)

    def evaluate(*stacks: Array) -> Sequence[Array]:
        if tiles.count(*stacks) == 0:
            return [jnp.zeros(x.shape, x.dtype) for x in context.avals_out]
        results = operation.evaluate(kernel, *stacks) if kernel else operation.formula(*stacks)
        return [
            jnp.broadcast_to(x, y.shape) for x, y in zip(results, context.avals_out, strict=True)
        ]

    # Inside a shard nothing varies any more, and loops need not track which of their values do.
    local = [ShapedArray(x.shape, x.dtype) for x in context.avals_in]
    with jax.enable_x64(True) if kernel is _in_float64 else contextlib.nullcontext():
        return mlir.lower_fun(evaluate)(context.replace(avals_in=local), *values)


def _batch(stacks: Sequence[Array], axes: Sequence[int | None], *, operation: Operation) -> Any:
    pairs = zip(stacks, axes, strict=True)
    results = operation(
        *(x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs)
    )
    return results, [0] * len(results)


def _differentiate(stacks: Sequence[Array], dots: Sequence[Any], *, operation: Operation) -> Any:
    results = _solver.bind(*stacks, operation=operation)
    dots = [None if type(d) is ad.Zero or d.dtype == jax.dtypes.float0 else d for d in dots]
    known = operation.tangents(stacks, results, dots)
    known = [*known, *[None] * (len(results) - len(known))]
    return results, [
        ad.Zero(jax.typeof(x).to_tangent_aval()) if dot is None else jnp.broadcast_to(dot, x.shape)
        for x, dot in zip(results, known, strict=True)
    ]


def _transpose(bars: Sequence[Any], *stacks: Any, operation: Operation) -> list[Tangent]:
    known = [None if ad.is_undefined_primal(x) else x for x in stacks]

    def shared_zero(bar: Any) -> Array:
        return jnp.zeros((1, *bar.aval.shape[1:]), bar.aval.dtype)

    bars = [shared_zero(bar) if type(bar) is ad.Zero else bar for bar in bars]
    found = iter(operation.cotangents(known, bars))

    def summed(bar: Array, operand: Any) -> Array:
        return bar.sum(0, keepdims=True) if operand.aval.shape[0] == 1 else bar

    return [summed(next(found), x) if ad.is_undefined_primal(x) else None for x in stacks]


@functools.partial(jax.jit, static_argnames="operation")
def _compiled(*stacks: Array, operation: Operation) -> Any:
    return _solver.bind(*stacks, operation=operation)


def _run(*stacks: Array, operation: Operation) -> Any:
    with jax.disable_jit(False):
        return _compiled(*stacks, operation=operation)


_solver = Primitive("safegap_solver")
_solver.multiple_results = True
_solver.def_impl(_run)
_solver.def_abstract_eval(_describe)
for _platform in (None, "cpu", "cuda"):
    mlir.register_lowering(_solver, functools.partial(_lower, platform=_platform), _platform)
batching.primitive_batchers[_solver] = _batch
ad.primitive_jvps[_solver] = _differentiate
ad.primitive_transposes[_solver] = _transpose
