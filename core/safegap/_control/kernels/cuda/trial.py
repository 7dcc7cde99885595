"""Before a program touches a user's tasks, a child process tries it on tasks with known answers.

There a crash or a hang harms nobody. The first program on a device is compared with the portable
back end. Later ones are compared with the CPU's kernel, which takes no time to compile.
"""

import functools
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from safegap._control.kernels import backend, native, portable
from safegap._control.kernels.cuda import cache, launch
from safegap._control.kernels.cuda.program import Program
from safegap._control.kernels.cuda.toolkit import Unavailable
from safegap._control.kernels.native import Kernel, Request

_TASKS = 75  # two warps and part of a third
_PATIENCE_SECONDS = 600
_PASSED, _STARTED = "passed", "started"
_CHILD = "from safegap._control.kernels.cuda import trial; trial.main()"

# Those results that both back ends define alike for every task.
_COMPARED = {
    Kernel.RICCATI: ("status", "X", "K"),
    Kernel.LYAPUNOV: ("status", "X"),
    Kernel.GAME: ("status", "gamma", "X", "K"),
    Kernel.NORM: ("status", "value"),
}


def require(gpu: launch.Gpu, program: Program, image: bytes) -> None:
    """Raise `Unavailable` unless the program passes, or has passed before."""
    device = cache.digest(gpu.name, gpu.driver, jax.__version__)
    first = not any(cache.folder().glob(f"{device}-*.verdict"))
    name = f"{device}-{cache.digest(program, image)}.verdict"
    verdict = cache.kept(name, lambda: _in_child(gpu, program, image, first).encode()).decode()
    if verdict != _PASSED:
        raise Unavailable(f"it failed its check ({verdict}); to retry, delete {cache.folder()}")


def _in_child(gpu: launch.Gpu, program: Program, image: bytes, first: bool) -> str:
    command = [sys.executable, "-c", _CHILD, json.dumps([gpu, program, first])]
    settings = {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_PLATFORMS": ",".join(dict.fromkeys([gpu.platform, "cpu"])),
        "JAX_CUDA_VISIBLE_DEVICES": str(gpu.number),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    try:
        done = subprocess.run(
            command,
            input=image,
            env=os.environ | settings,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {_PATIENCE_SECONDS} s"
    said = done.stdout.decode(errors="replace").splitlines()
    complaints = done.stderr.decode(errors="replace").splitlines()
    cause = complaints[-1] if complaints else f"exit status {done.returncode}"
    if _STARTED not in said or "OUT_OF_MEMORY" in cause or "RESOURCE_EXHAUSTED" in cause:
        raise Unavailable(f"a second process cannot use the GPU to check it ({cause})")
    return cause if done.returncode else said[-1]


def main() -> None:
    described, (request, single, shapes), first = json.loads(sys.argv[1])
    gpu, request = launch.Gpu(*described), Request(Kernel(request[0]), *request[1:])
    program = Program(request, single, tuple(map(tuple, shapes)))
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_traceback_filtering", "off")  # which would have the last word
    backend.library()
    stacks = tasks(program)
    on_gpu, on_cpu = (jax.device_put(stacks, jax.devices(x)[0]) for x in (gpu.platform, "cpu"))
    print(_STARTED, flush=True)

    name = launch.add(gpu, program, sys.stdin.buffer.read())
    fused = native.Kernels(lambda _, *rest: launch.call(gpu, program, name, *rest))
    found = jax.jit(functools.partial(solve, fused, request))(*on_gpu)
    known = jax.jit(functools.partial(solve, portable if first else native.CPU, request))(*on_cpu)
    print(_PASSED if agree(found, known, tolerance(program)) else "wrong answers")


def tolerance(program: Program) -> float:
    return 1e-2 if program.single else 1e-6


def solve(kernels: Any, request: Request, *stacks: Any) -> list[Any]:
    kernel, options = request.kernel, [request.discrete]
    match kernel:
        case Kernel.SOLVE:
            options = []
        case Kernel.PULL_BACK:
            options += [range(5)]
        case Kernel.GAME:
            options += [request.full, request.least]
    found = getattr(kernels, kernel.name.lower())(*options, *stacks)
    return [getattr(found, x) for x in _COMPARED.get(kernel, ())] or jax.tree.leaves(found)


def agree(found: Sequence[Any], known: Sequence[Any], tolerance: float) -> bool:
    """Task by task, relative to the largest entry. NaN and infinity must be in the same places."""
    for ours, theirs in zip(found, known, strict=True):
        ours, theirs = (np.asarray(x, float).reshape(_TASKS, -1) for x in (ours, theirs))
        scale = np.where(np.isfinite(theirs), abs(theirs), 0).max(1, keepdims=True)
        if not np.isclose(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True).all():
            return False
    return True


def tasks(program: Program) -> list[np.ndarray]:
    """Well-conditioned problems. Where there are statuses, the first few reach the later tiers."""
    rng, (kernel, discrete, _, least) = np.random.default_rng(0), program.request
    x = [rng.normal(size=(_TASKS, *shape)) / max(shape) ** 0.5 for shape in program.shapes]
    eye = np.eye(len(x[0][0]))

    def definite(a: np.ndarray) -> np.ndarray:
        return a @ a.mT + np.eye(a.shape[-1])

    def stable(a: np.ndarray, shift: bool) -> np.ndarray:
        return 0.7 * a / np.linalg.norm(a, 2, (1, 2), keepdims=True) - shift * eye

    if kernel == Kernel.PULL_BACK:
        x[1], x[2], x[4], x[5] = definite(x[1]), definite(x[2]), stable(x[4], True), x[5] > -1
    else:
        x[0] = stable(x[0], kernel in (Kernel.STEIN, Kernel.SOLVE) or not discrete)
    if kernel in _COMPARED:
        x[0][0, 0, 0] = np.nan
        x[0][1] = 2 * eye
    if kernel == Kernel.LYAPUNOV and not discrete:
        x[0][1] *= 0
    if kernel in (Kernel.RICCATI, Kernel.GAME):
        q = 2 + (kernel == Kernel.GAME)
        x[q], x[q + 1], x[1][1] = definite(x[q]), definite(x[q + 1]), 0
        x[q][2:6, 1:], x[q][2:6, :, 1:] = 0, 0
    if kernel == Kernel.RICCATI and len(x) == 5:
        x[4] /= 10
    if kernel == Kernel.GAME:
        x[5][:] = 0.01 if least else 100
        x[5][6] = 0.5 if least else 1e-6
    return [a.astype(np.float32) if program.single and a.dtype != bool else a for a in x]
