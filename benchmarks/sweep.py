"""`safegap sweep` against the bare solvers: its rate, its memory, and how both scale.

    python benchmarks/sweep.py

The bare rate is that of `hinf` and `dare` in one compiled call, on tasks that are already on the
device, at their best batch size. The command is timed from its start to its exit, so imports,
sampling, writing and the report all count. It runs once beforehand to fill the compilation cache.

A million points of the example model, with all four norms, must take under a minute.
"""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro

import safegap as sg
from harness import RESULTS, save
from safegap_studies.tools.sweep import Config
from safegap_studies.tools.sweep.problem import Problem

EXAMPLES = Path(__file__).parents[1] / "examples"
MODEL_SECONDS = 60


@dataclasses.dataclass(frozen=True)
class Flags:
    tasks: int = 10_000_000
    """A tenth as many are also run. Ten million take 3 GB of temporary disk."""
    plant: Path = EXAMPLES / "plant.toml"
    cold: bool = False
    """Time the command without the compilation cache."""
    out: Path = RESULTS


def bare_rate(path: Path) -> float:
    problem = Problem.read(path, Config(sample=2**16), print)
    tasks = problem.tasks[np.arange(len(problem.tasks))]["Q"]

    @jax.jit
    def solve(A: Any, B: Any, D: Any, R: Any, Q: Any) -> Any:
        safe, unsafe = sg.hinf(A, B, D, Q, R), sg.dare(A, B, Q, R)
        return safe.K, safe.gamma, safe.status, unsafe.K, unsafe.status

    plant, rates = jax.device_put(problem.plant), []
    for batch in (2**13, 2**16):
        Q = tasks[:batch]
        jax.block_until_ready(solve(**plant, Q=Q))
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < 3:
            jax.block_until_ready(solve(**plant, Q=Q))
            calls += 1
        rates.append(calls * batch / elapsed)
    return max(rates)


def sampled(flags: Flags, tasks: int) -> dict[str, float]:
    return command(flags, str(flags.plant), "--no-norms", "--sample", str(tasks))


def varied(flags: Flags, side: int) -> dict[str, float]:
    ranges = f"length=0.1:2.5:{side}", f"cart=log:0.2:8:{side}"
    return command(flags, f"{EXAMPLES}/cart_pole.py:plant", "--slack", "0.1", "--vary", *ranges)


def command(flags: Flags, *arguments: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        words = [sys.executable, "-m", "safegap_studies", "sweep", *arguments]
        cache = {"JAX_ENABLE_COMPILATION_CACHE": "false"} if flags.cold else {}
        start = time.perf_counter()
        child = subprocess.Popen(
            [*words, "--out", out],
            stdout=subprocess.DEVNULL,
            env=os.environ | cache,
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            raise SystemExit("safegap sweep failed")
        summary = json.loads(Path(out, "summary.json").read_text())
        row = {
            "tasks": summary["tasks"],
            "solved": summary["statuses"].get("OK", 0),
            "seconds": seconds,
            "cpu_seconds": usage.ru_utime + usage.ru_stime,
            "sweep_seconds": json.loads(Path(out, "run.json").read_text())["timings"]["total"],
            "peak_bytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
            "disk_bytes": sum(file.stat().st_size for file in Path(out).rglob("*.parquet")),
        }
        print(row, file=sys.stderr)
        return row


def main(flags: Flags) -> None:
    jax.config.update("jax_enable_x64", True)
    if not flags.cold:
        sampled(flags, min(flags.tasks // 10, 2**18))
        varied(flags, 100)
    small, large = sampled(flags, flags.tasks // 10), sampled(flags, flags.tasks)
    model = varied(flags, 1000)
    bare = bare_rate(flags.plant)
    result = {
        "backend": sg.backend(),
        "cold": flags.cold,
        "bare_tasks_per_second": bare,
        "runs": [small, large],
        "model": model,
        "command_share_of_bare": flags.tasks / large["seconds"] / bare,
        "sweep_share_of_bare": flags.tasks / large["sweep_seconds"] / bare,
        "time_for_ten_times_the_tasks": large["seconds"] / small["seconds"],
        "memory_for_ten_times_the_tasks": large["peak_bytes"] / small["peak_bytes"],
    }
    print(json.dumps(result, indent=2))
    save(flags.out / "sweep.json", **result)
    if model["seconds"] > MODEL_SECONDS:
        raise SystemExit(f"Missed: the model took {model['seconds']:.0f} s, not {MODEL_SECONDS}.")


if __name__ == "__main__":
    main(tyro.cli(Flags, description=__doc__))
