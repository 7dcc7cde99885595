"""Compile each kernel for a TPU v5e that need not be there, and fail on a regression.

    python benchmarks/accelerators/tpu.py                 # needs the libtpu that matches JAX
    python benchmarks/accelerators/tpu.py --lower-only    # needs none, and compiles nothing

Lowering gives the size of each program, and finds some operations that a TPU may reject. Only the
compiler shows that there are no others, and how long it takes. Nothing here is a device's rate.
The exit status is 1 for a failure or a missed limit, and 2 if libtpu is wanted and missing.
"""

import os

# Without these libtpu asks the cloud's metadata service what it runs on, as soon as it is loaded.
os.environ["TPU_SKIP_MDS_QUERY"] = "1"
os.environ["TPU_ACCELERATOR_TYPE"] = "v5litepod-4"
os.environ["TPU_WORKER_HOSTNAMES"] = "localhost"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"

import argparse
import importlib.util
import sys
import time
from typing import Any

import jax
import lowered
import tpu_kernels
from jax.experimental import topologies
from jax.sharding import SingleDeviceSharding
from rich.console import Console
from rich.table import Table
from tpu_kernels import Kernel

_TOPOLOGY = "v5e:2x2"
_COLUMNS = "tasks", "operations", "loops", "compile, CPU-s", "temporary bytes a task"


def measure(kernel: Kernel, device: Any) -> tuple[dict[str, float], list[str]]:
    """Return the kernel's figures and its faults. With no device, it is only lowered."""
    sharding = device and SingleDeviceSharding(device)
    with jax.enable_x64(kernel.x64):
        function, shapes = kernel.build()
        shapes = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), shapes
        )
        traced = jax.jit(function).trace(*shapes)
        program = traced.lower() if device else traced.lower(lowering_platforms=("tpu",))
    contents = lowered.read(program)
    figures: dict[str, float] = {
        "tasks": kernel.tasks,
        "operations": contents.operations,
        "loops": contents.loops,
    }
    faults = [f"a TPU may reject {risk}" for risk in sorted(contents.risks)]
    if device:
        start = time.process_time()
        memory: Any = program.compile().memory_analysis()
        figures["compile, CPU-s"] = time.process_time() - start
        figures["temporary bytes a task"] = memory.temp_size_in_bytes / kernel.tasks
    limits = {"operations": kernel.operations, "compile, CPU-s": kernel.seconds}
    return figures, faults + [
        f"{column}: {figures[column]:,.0f} is over the limit of {limit:,}"
        for column, limit in limits.items()
        if figures.get(column, 0) > limit
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--lower-only", action="store_true", help="leave the compiler out")
    parser.add_argument("--only", default="", metavar="WORD", help="the kernels named so")
    flags = parser.parse_args()
    kernels = [kernel for kernel in tpu_kernels.KERNELS if flags.only in kernel.name]
    if not kernels:
        parser.error(f"no kernel has {flags.only!r} in its name")
    if not flags.lower_only and importlib.util.find_spec("libtpu") is None:
        parser.error('libtpu is missing: pip install "jax[tpu]", or pass --lower-only')
    device = None if flags.lower_only else topologies.get_topology_desc(_TOPOLOGY, "tpu").devices[0]

    columns = _COLUMNS if device else _COLUMNS[:3]
    title = "Compiled for a TPU v5e" if device else "Lowered for a TPU, and not compiled"
    table, failures = Table("kernel", *columns, title=title, box=None), []
    for kernel in kernels:
        try:
            figures, faults = measure(kernel, device)
        except (jax.errors.JaxRuntimeError, NotImplementedError, ValueError) as error:
            figures, faults = {}, [str(error).partition("\n")[0]]
        table.add_row(kernel.name, *(f"{figures[c]:,.0f}" if figures else "–" for c in columns))
        failures += [f"{kernel.name}: {fault}" for fault in faults]
    Console(width=120).print(table)
    for failure in failures:
        print(failure, file=sys.stderr)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
