"""Whether a call on a GPU is fused or portable, and why."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from safegap._control.kernels import native, portable
from safegap._control.kernels.backend import backend
from safegap._control.kernels.cuda import compiler, launch, trial
from safegap._control.kernels.cuda.program import LARGEST, Program
from safegap._control.kernels.cuda.toolkit import Unavailable, toolkit

_OLDEST_CAPABILITY = 70  # before it, a warp's threads cannot wait for each other

_faults: list[str] = []
"""After the first, the process keeps to the portable back end."""


def kernel(name: str) -> Callable[..., Any]:
    """The function of that name in `portable.py`, fused where it can be."""

    def run(*arguments: Any) -> Any:
        small = max(max(x.shape[1:]) for x in arguments if isinstance(x, Array)) <= LARGEST
        if small and not _faults and _devices():
            try:
                return getattr(native.Kernels(_call), name)(*arguments)
            except Unavailable as fault:
                _faults.append(str(fault))
                message = f"safegap uses its slower portable back end on this GPU: {fault}"
                warnings.warn(message, stacklevel=2)
        return getattr(portable, name)(*arguments, on_cpu=False)

    return run


def describe() -> str | None:
    """What solves on the GPU, if there is one. This compiles and checks `dare` if need be."""
    if not _devices():
        return None
    if backend() == "portable":
        return "portable, as on the CPU"
    try:
        _prepared(Program(native.Request(native.Kernel.RICCATI, True), False, ((4, 4),) * 4))
    except Unavailable as fault:
        return f"portable ({fault})"
    major, minor = toolkit().version
    return f"fused up to n = {LARGEST} ({find_gpu().architecture}, NVRTC {major}.{minor}, checked)"


def find_gpu() -> launch.Gpu:
    first, capabilities = _devices()[0], {x.compute_capability for x in _devices()}
    number = first.compute_capability.replace(".", "")
    if len(capabilities) > 1:
        raise Unavailable("its GPUs are of different kinds; choose with CUDA_VISIBLE_DEVICES")
    if int(number) < _OLDEST_CAPABILITY:
        raise Unavailable(f"compute capability {first.compute_capability} is below 7.0")
    name = f"{first.device_kind}, {first.client.platform_version}"
    return launch.Gpu(name, f"sm_{number}", first.local_hardware_id)


def _devices() -> list[Any]:
    try:
        return jax.local_devices(backend="cuda")
    except RuntimeError:  # as when lowering for a GPU that is elsewhere
        return []


def _call(
    request: native.Request, stacks: Sequence[Array], results: Sequence[jax.ShapeDtypeStruct]
) -> Sequence[Array]:
    shapes = tuple((x.shape[1], x.shape[2]) for x in stacks)
    program = Program(request, bool(stacks[0].dtype == np.float32), shapes)
    return launch.call(find_gpu(), program, _prepared(program), stacks, results)


@functools.cache
def _prepared(program: Program) -> str:
    gpu = find_gpu()
    image = compiler.image(program, gpu.architecture)
    trial.require(gpu, program, image)
    return launch.add(gpu, program, image)
