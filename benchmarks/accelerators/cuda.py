"""Compile each fused kernel for an H100 that need not be there, and fail on a regression.

    python benchmarks/accelerators/cuda.py [--quick]

It needs NVIDIA's wheels for NVRTC, nvJitLink and nvdisasm. Nothing here is a device's rate.
"""

import argparse
import contextlib
import functools
import math
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import jax
import machine_code
import numpy as np
from rich.console import Console
from rich.table import Table

import safegap as sg
from safegap._control.kernels.cuda import choice, compiler, launch
from safegap._control.kernels.cuda.program import Program, Tier
from safegap._control.kernels.cuda.toolkit import Built

_GPU = launch.Gpu("H100", "sm_90", 0)
_TASKS = 2**20
_MOST_STACK = 16_000  # a device keeps this much for every thread that it can hold
_MOST_TRAFFIC = 2  # times the operands and results


class Case(NamedTuple):
    name: str
    solve: Callable[..., Any]
    operands: int
    launches: int = 1
    quick: bool = False
    most_spill: int | None = None
    """Bytes, in float64 at n = 4, where the whole first tier is one function."""


def _gradient(*x: jax.Array) -> Any:
    return jax.grad(lambda *x: sg.dare(*x).K.sum(), range(4))(*x)


CASES = [
    Case("dare", sg.dare, 4, quick=True, most_spill=320),
    Case("care", sg.care, 4, most_spill=320),
    Case("dlyap", sg.dlyap, 2),
    Case("lyap", sg.lyap, 2),
    Case("hinf", sg.hinf, 5, quick=True),
    Case("hinf, given γ", functools.partial(sg.hinf, gamma=10.0), 5),
    Case("hinf, continuous", functools.partial(sg.hinf, discrete=False), 5),
    Case("hinf_norm", sg.hinf_norm, 3),
    Case("gradient of dare", _gradient, 4, launches=2),
    Case("tangent of dare", lambda *x: jax.jvp(lambda *x: sg.dare(*x).K, x, x), 4, launches=3),
]


@contextlib.contextmanager
def _as_if_present(calls: list[tuple[Program, int]]) -> Iterator[None]:
    """Lower as for a GPU, and note each program with the bytes of a task's operands and results."""
    call = launch.call

    def noted(gpu: Any, program: Program, name: str, stacks: Any, results: Any) -> Any:
        sizes = (math.prod(x.shape[1:]) * x.dtype.itemsize for x in (*stacks, *results))
        calls.append((program, sum(sizes)))
        return call(gpu, program, name, stacks, results)

    fakes = {"_devices": lambda: [_GPU], "find_gpu": lambda: _GPU, "_prepared": lambda _: "program"}
    with mock.patch.multiple(choice, **fakes), mock.patch.object(launch, "call", noted):
        yield


_built: dict[str, tuple[Built, float]] = {}


def _compiled(tier: Tier) -> tuple[Built, float]:
    if repr(tier) not in _built:
        start = time.process_time()
        _built[repr(tier)] = compiler.compile_tier(tier, "sm_90"), time.process_time() - start
    return _built[repr(tier)]


def measure(case: Case, n: int, dtype: str) -> tuple[dict[str, Any], list[str]]:
    calls, operands = [], [jax.ShapeDtypeStruct((_TASKS, n, n), np.dtype(dtype))] * case.operands
    with _as_if_present(calls):
        text = jax.jit(case.solve).trace(*operands).lower(lowering_platforms=("cuda",)).as_text()
    program, needed = calls[-1]
    tiers = program.tiers()
    parts, seconds = zip(*map(_compiled, tiers), strict=True)
    linked = compiler.link([part.image for part in parts], "sm_90").log
    registers, stack = map(int, re.findall(r"used (\d+) registers.*? (\d+) stack", linked)[0])
    row: dict[str, Any] = {"kernel": case.name, "n": n, "dtype": dtype}
    row |= {"launches": text.count(f"custom_call @{_GPU.handler}"), "registers": registers}
    row |= {
        "stack": stack,
        "spill": None,
        "loop, bytes": None,
        "bytes a task": None,
        "needed": needed,
    }
    row |= {"compile, CPU-s": round(sum(seconds), 1), "longest tier, s": round(max(seconds), 1)}

    if "FLAT" in tiers[0].macros:
        row["spill"] = int(
            re.findall(r"safegap_solve.*?(\d+) bytes spill st", parts[0].log, re.S)[0]
        )
        row["bytes a task"] = machine_code.bytes_moved(
            machine_code.function(parts[0].image, "safegap_solve")
        )
    if tiers[0].by_thread and tiers[0].macros["METHOD"] == "definite_search":
        loop = machine_code.longest_loop(machine_code.function(parts[0].image, "6reduceI"))
        row["loop, bytes"] = machine_code.bytes_moved(loop)

    extra = 1 if dtype == "float32" and case.launches > 1 else 0  # it is solved again in float64
    limits = {"launches": case.launches + extra, "stack": _MOST_STACK, "loop, bytes": 0}
    if case.most_spill is not None:
        limits |= {"spill": case.most_spill * (dtype == "float64")}
        limits |= {"bytes a task": _MOST_TRAFFIC * needed}
    faults = [
        f"{key} is {row[key]}, over {most}"
        for key, most in limits.items()
        if (row[key] or 0) > most
    ]
    faults += ["the host waits for a loop"] * ("stablehlo.while" in text)
    return row, [f"{case.name}, n = {n}, {dtype}: {fault}" for fault in faults]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only dare and hinf, in float64")
    quick = parser.parse_args().quick
    jax.config.update("jax_enable_x64", True)
    results = [
        measure(case, n, dtype)
        for case in CASES
        if case.quick or not quick
        for n in (4, 10)
        for dtype in ("float64", "float32")[: 2 - quick]
    ]
    table = Table(*results[0][0], box=None)
    for row, _ in results:
        table.add_row(*("" if x is None else str(x) for x in row.values()))
    Console(width=160).print(table)
    faults = [fault for _, found in results for fault in found]
    print(*faults or ["Every limit holds."], sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
