"""NVRTC and nvJitLink, which `jax[cuda12]` and `jax[cuda13]` bring with them."""

import ctypes
import functools
import importlib.util
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

_CUBIN = 1  # NVJITLINK_INPUT_CUBIN


class Unavailable(Exception):
    """The fused kernel cannot be used, for this reason."""


class Built(NamedTuple):
    image: bytes
    log: str


class Toolkit(NamedTuple):
    nvrtc: ctypes.CDLL
    linker: ctypes.CDLL
    version: tuple[int, int]

    def compile(self, source: str, headers: Mapping[str, str], options: Sequence[str]) -> Built:
        nvrtc, program = self.nvrtc, c_void_p()
        texts, names = _strings(list(headers.values())), _strings(list(headers))
        nvrtc.nvrtcCreateProgram(byref(program), source.encode(), None, len(headers), texts, names)
        try:
            failed = nvrtc.nvrtcCompileProgram(program, len(options), _strings(options))
            log = _text(_fetch(nvrtc, "nvrtcGetProgramLog{}", program))
            if failed:
                raise Unavailable(f"NVRTC failed: {log}")
            return Built(_fetch(nvrtc, "nvrtcGetCUBIN{}", program), log)
        finally:
            nvrtc.nvrtcDestroyProgram(byref(program))

    def link(self, images: Sequence[bytes], options: Sequence[str]) -> Built:
        linker, handle, name = self.linker, c_void_p(), f"__nvJitLink%s_{self.version[0]}_0"
        if linker[name % "Create"](byref(handle), len(options), _strings(options)):
            raise Unavailable(f"nvJitLink refuses {' '.join(options)}")
        try:
            add = linker[name % "AddData"]
            failed = any(add(handle, _CUBIN, x, c_size_t(len(x)), b"tier") for x in images)
            if failed or linker[name % "Complete"](handle):
                log = _text(_fetch(linker, name % "GetErrorLog{}", handle))
                raise Unavailable(f"nvJitLink failed: {log}")
            log = _text(_fetch(linker, name % "GetInfoLog{}", handle))
            return Built(_fetch(linker, name % "GetLinkedCubin{}", handle), log)
        finally:
            linker[name % "Destroy"](byref(handle))


@functools.cache
def toolkit() -> Toolkit:
    """That of the same major version as JAX's plugin, which the driver is known to run."""
    major = 12 if importlib.util.find_spec("jax_cuda12_plugin") else 13
    try:
        nvrtc, linker = _load(f"libnvrtc.so.{major}"), _load(f"libnvJitLink.so.{major}")
        minor = c_int()
        nvrtc.nvrtcVersion(byref(c_int()), byref(minor))
        # NVRTC opens this by its bare name, which misses a wheel's unless it is loaded.
        _load(f"libnvrtc-builtins.so.{major}.{minor.value}")
    except OSError as error:
        raise Unavailable(f'{error}; run pip install "jax[cuda{major}]"') from None
    return Toolkit(nvrtc, linker, (major, minor.value))


def _load(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(located("lib", name))


def located(folder: str, name: str) -> str:
    """A file of NVIDIA's wheels, or else its bare name, for the system to find."""
    wheels = importlib.util.find_spec("nvidia")
    roots = (wheels and wheels.submodule_search_locations) or []
    found = (str(file) for root in roots for file in Path(root).glob(f"*/{folder}/{name}"))
    return next(found, name)


def _strings(values: Sequence[str]) -> Any:
    return (c_char_p * len(values))(*(value.encode() for value in values))


def _fetch(library: ctypes.CDLL, getter: str, handle: c_void_p) -> bytes:
    size = c_size_t()
    library[getter.format("Size")](handle, byref(size))
    buffer = ctypes.create_string_buffer(size.value + 1)
    library[getter.format("")](handle, buffer)
    return buffer.raw[:-1]


def _text(log: bytes) -> str:
    return log.rstrip(b"\0").decode(errors="replace")
