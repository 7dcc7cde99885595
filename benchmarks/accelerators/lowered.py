"""What a program that was lowered for a TPU holds, once its calls are inlined."""

import collections
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

_FREE = {"stablehlo.constant", "stablehlo.return", "func.return", "func.call"}


class Contents(NamedTuple):
    operations: int
    loops: int
    risks: set[str]
    """Operations on 64 bits that a TPU's emulation fails on. The scatter is only suspected."""


def read(program: Any) -> Contents:
    """`program` is what `jax.jit(...).lower` returns."""
    module = program.compiler_ir()
    functions = {f.name.value: f for f in module.body.operations if f.operation.name == "func.func"}
    risks: set[str] = set()

    @functools.cache
    def counted(function: str) -> collections.Counter[str]:
        counts: collections.Counter[str] = collections.Counter()
        for step in _within(functions[function]):
            if step.name == "func.call":
                counts += counted(step.attributes["callee"].value)
            counts[step.name] += step.name not in _FREE
            risks.update(_risks(step))
        return counts

    counts = counted("main")
    return Contents(counts.total(), counts["stablehlo.while"], risks)


def _within(parent: Any) -> Iterator[Any]:
    for region in parent.regions:
        for block in region.blocks:
            for step in block.operations:
                yield step.operation
                yield from _within(step.operation)


def _risks(step: Any) -> Iterator[str]:
    def takes(kind: str) -> bool:
        return any(str(operand.type).endswith(f"{kind}>") for operand in step.operands)

    if step.name == "stablehlo.bitcast_convert" and takes("f64"):
        yield "reading a float64 as an integer"
    elif step.name == "stablehlo.custom_call" and takes("f64"):
        yield f"{step.attributes['call_target_name'].value} in float64"
    elif step.name == "stablehlo.scatter" and takes("i64"):
        yield "a scatter with 64-bit integers"
