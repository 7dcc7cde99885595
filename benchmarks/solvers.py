"""Time safegap's solvers beside their peers, on the same tasks.

    python benchmarks/solvers.py [--sizes 4 10 20] [--only dare gamma] [--out FILE]

Each row runs in a process of its own, which gives it its cores, an empty compilation cache and its
own peak memory. A time is the median of several calls. JAX's rows run on its default device.
A peer that is not installed is skipped.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

import harness
import peers
import safegap as sg
import solver_cases
import solver_targets
from solver_cases import PROBLEMS, Case

_LOOPED_TASKS = 500


def measure(case: Case, file: Path) -> dict[str, Any]:
    x, row = {name: x.astype(case.dtype) for name, x in np.load(file).items()}, {}
    count = max(len(value) for value in x.values() if value.ndim == 3)
    first = [
        {name: (value[i] if value.ndim == 3 else value).astype(float) for name, value in x.items()}
        for i in range(min(count, _LOOPED_TASKS * 12 // max(case.n, 12)))
    ]
    if case.looped:
        count, one = len(first), solver_cases.one_task(case)
        elapsed, result = harness.seconds(lambda: [one(task) for task in first], spend=1)
    else:
        x, start = jax.device_put(x), time.perf_counter()
        compiled = jax.jit(solver_cases.all_tasks(case)).lower(x).compile()
        row["compile_s"] = time.perf_counter() - start
        elapsed, result = harness.seconds(compiled, x, spend=1)
    row = {"tasks": count, "us_per_task": 1e6 * elapsed / count, "peak_mb": peak_megabytes()} | row
    if hasattr(result, "ok"):
        row["failed"] = int((~result.ok).sum())
    if case.problem == "dare" and not case.gradient:
        truth = np.array([peers.refined_solution(*map(t.get, "ABQR")) for t in first[:50]])
        error = np.array(getattr(result, "X", result)[:50]) - truth
        row["error"] = float(
            max(np.linalg.norm(error, axis=(1, 2)) / np.linalg.norm(truth, axis=(1, 2)))
        )
    elif case.problem in ("gamma", "gamma_figure") and not case.gradient:
        truth = np.array([peers.bisected_level(*map(t.get, "ABDQR")) for t in first[:12]])
        row["error"] = float(abs(np.array(result.gamma[:12]) / truth - 1).max())
    return row


def peak_megabytes() -> float:
    """Linux's `ru_maxrss` would include the parent's peak."""
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def in_a_process(case: Case) -> dict[str, Any]:
    backend = "portable" if case.solver == "portable" else "native"
    settings = {"SAFEGAP_BACKEND": backend if sg.backend() == "native" else "portable"}
    settings |= {"JAX_ENABLE_COMPILATION_CACHE": "0", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "tasks.npz"
        np.savez(file, allow_pickle=False, **solver_cases.tasks(case))
        command = [sys.executable, __file__, "--case", json.dumps(case), "--tasks", str(file)]
        done = subprocess.run(
            command, env=os.environ | settings, stdout=subprocess.PIPE, check=True
        )
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=[4, 10, 20])
    parser.add_argument("--only", nargs="+", choices=PROBLEMS, default=PROBLEMS)
    parser.add_argument("--out", type=Path, default=harness.RESULTS / "solvers.json")
    parser.add_argument("--case", help=argparse.SUPPRESS)
    parser.add_argument("--tasks", type=Path, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    if flags.case:
        case = Case(*json.loads(flags.case))
        if cores is not None:  # before JAX starts, which sizes its threads to the cores it may use
            os.sched_setaffinity(0, cores[: case.cores])
        print(json.dumps(measure(case, flags.tasks)))
        return

    # Each row's process needs the accelerator's memory, so this one must not reserve it.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    rows, on_cpu = {}, jax.default_backend() == "cpu"
    if cores is None:
        print("This system cannot pin a process, so every row may use all cores.", file=sys.stderr)
    for case in solver_cases.cases(flags.sizes):
        if case.solver == "native" and not (on_cpu and sg.backend() == "native"):
            case = case._replace(solver="portable")
        if case.problem not in flags.only or case in rows:
            continue
        if not peers.present(case.solver) or case.cores > (len(cores or [0]) if on_cpu else 1):
            print(f"skipping {case}", file=sys.stderr)
            continue
        rows[case] = in_a_process(case)
        print(*case, f"{rows[case]['us_per_task']:.3g} µs", file=sys.stderr)
    table, compared = (
        [case._asdict() | row for case, row in rows.items()],
        list(solver_targets.compared(rows)),
    )
    harness.print_table(table)
    harness.print_table(compared)
    harness.save(flags.out, rows=table, targets=compared)


if __name__ == "__main__":
    main()
