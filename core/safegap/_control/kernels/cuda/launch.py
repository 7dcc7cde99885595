"""Handing machine code to the handler in `gpu/handler.cc`, and calling it."""

import ctypes
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from safegap._control.kernels import backend
from safegap._control.kernels.cuda import cache
from safegap._control.kernels.cuda.program import Program
from safegap._control.kernels.cuda.toolkit import Unavailable


class Gpu(NamedTuple):
    name: str
    architecture: str
    number: int
    """Among those that the process can see."""
    platform: str = "cuda"
    driver: str = "libcuda.so.1"
    handler: str = "safegap_cuda"


def add(gpu: Gpu, program: Program, image: bytes) -> str:
    """Return the name by which a call asks for this code."""
    name, add_program = cache.digest(gpu.driver, program, image), _handler(gpu).safegap_add_program
    sizes = ctypes.c_size_t(len(image)), program.tasks_per_block, program.near_bytes
    if error := add_program(name.encode(), gpu.driver.encode(), image, *sizes):
        raise Unavailable(f"the driver does not load: {error.decode()}")
    return name


def call(
    gpu: Gpu,
    program: Program,
    name: str,
    stacks: Sequence[Array],
    results: Sequence[jax.ShapeDtypeStruct],
) -> Sequence[Array]:
    scratch = jax.ShapeDtypeStruct(program.scratch(results[0].shape[0]), np.uint8)
    run = jax.ffi.ffi_call(gpu.handler, [*results, scratch])
    return run(*stacks, program=name, **program.request.attributes())[:-1]


@functools.cache
def _handler(gpu: Gpu) -> ctypes.CDLL:
    library = ctypes.CDLL(str(backend.kernel_file()))
    library.safegap_add_program.restype = ctypes.c_char_p
    platform = "CUDA" if gpu.platform == "cuda" else gpu.platform
    jax.ffi.register_ffi_target(gpu.handler, jax.ffi.pycapsule(library[gpu.handler]), platform)
    return library
