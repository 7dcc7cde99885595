"""Which back end solves on the CPU, and loading the native one."""

import ctypes
import functools
import importlib.resources
import os
import subprocess
import sys
from importlib.resources.abc import Traversable
from typing import Literal, NamedTuple

import jax

TARGET = "safegap_kernel"

# XLA accepts old FFI headers for about a year. A handler that it rejects breaks the whole CPU
# back end, past any `try`, so beyond this version a child process tries the kernel first.
_NEWEST_TESTED_JAX = (0, 12)
_TRIAL = """
import ctypes, sys, jax
jax.ffi.register_ffi_target("trial", jax.ffi.pycapsule(ctypes.CDLL(sys.argv[1]).safegap_kernel))
jax.block_until_ready(jax.numpy.ones(2) + 1)
"""


class Library(NamedTuple):
    loaded: bool
    detail: str
    """The instruction set in use, or why the library is not."""


def backend() -> Literal["native", "portable"]:
    """Name the back end that solves on the CPU. With `native`, an NVIDIA GPU uses the same
    source fused into one launch. Other devices always use the portable one.

    The environment variable `SAFEGAP_BACKEND` forces `native` or `portable`. It is read whenever a
    solver is called or traced.

    Returns:
        "native" or "portable".
    """
    setting = os.environ.get("SAFEGAP_BACKEND") or "auto"
    if setting not in ("auto", "native", "portable"):
        raise ValueError(f"SAFEGAP_BACKEND must be auto, native or portable, not {setting!r}")
    if setting != "portable" and library().loaded:
        return "native"
    if setting == "native":
        raise ValueError(f"SAFEGAP_BACKEND is native, but {library().detail}")
    return "portable"


def kernel_file() -> Traversable:
    return importlib.resources.files("safegap._control") / "kernel.bin"


@functools.cache
def library() -> Library:
    """Load and register the kernel, the first time that it is wanted."""
    file = kernel_file()
    if not file.is_file():
        return Library(False, "the kernel was not built; reinstall with GCC or Clang present")
    if jax.__version_info__[:2] > _NEWEST_TESTED_JAX and not _accepted(str(file)):
        return Library(False, f"JAX {jax.__version__} rejects the kernel; upgrade safegap")
    try:
        loaded = ctypes.CDLL(str(file))
    except OSError as error:
        return Library(False, f"the kernel does not load ({error}); reinstall safegap")
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(loaded.safegap_kernel), platform="cpu")
    loaded.safegap_instruction_set.restype = ctypes.c_char_p
    return Library(True, loaded.safegap_instruction_set().decode())


def _accepted(file: str) -> bool:
    command = [sys.executable, "-c", _TRIAL, file]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    return subprocess.run(command, env=environment, capture_output=True).returncode == 0
