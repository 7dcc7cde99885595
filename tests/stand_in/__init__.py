"""Run the GPU's code on the host: its tiers built by the C++ compiler, behind a stand-in driver."""

import ctypes
import functools
import platform
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import filelock

from safegap._control.kernels import cuda, native
from safegap._control.kernels.cuda import cache, choice, compiler, launch, program
from safegap._control.transforms import primitive

HERE = Path(__file__).parent
SOURCE = HERE.parents[1] / "core" / "native"
FLAGS = ["-std=c++17", "-O1", "-fPIC", "-ffp-contract=off", "-fno-math-errno", "-U_FORTIFY_SOURCE"]
FLAGS += ["-march=native"] * (platform.machine() == "x86_64")  # for fma in one instruction


class Record(ctypes.Structure):
    _fields_ = (
        *(
            (x, ctypes.c_int)
            for x in ("context", "reverse", "loads", "launches", "blocks", "depth")
        ),
        ("fullest", ctypes.c_double),
    )


class StandIn:
    def __init__(self, folder):
        self.folder = folder
        self.version = cache.digest(
            compiler.sources(), [x.read_text() for x in HERE.glob("*.[ch]*")]
        )
        driver = self._build("-shared", "-O2", HERE / "driver.cc", "-ldl")
        self.gpu = launch.Gpu("stand-in", "host", 0, "cpu", driver, "safegap_cuda_without_stream")
        self.record = Record.in_dll(ctypes.CDLL(driver), "record")

    def _build(self, *arguments):
        file = self.folder / cache.digest(self.version, arguments)
        with filelock.FileLock(f"{file}.lock"):
            if not file.exists():
                command = ["c++", *FLAGS, "-I", SOURCE, *arguments, "-o", f"{file}.partial"]
                subprocess.run(command, check=True)
                Path(f"{file}.partial").rename(file)
        return str(file)

    def image(self, program, architecture):
        def part(tier):
            source = "-include", HERE / "device.h", "-x", "c++", SOURCE / "gpu" / "tier.cu"
            return self._build("-c", *tier.definitions(), *source)

        with ThreadPoolExecutor(2) as pool:
            parts = list(pool.map(part, program.tiers()))
        return self._build("-shared", "-Wl,-Bsymbolic", *parts, self.gpu.driver).encode()

    def take_over(self, patch, threads=True, checked=False):
        """Send the CPU's native calls the GPU's way. Without `threads`, teams take every size."""
        names = {x.name.lower(): x in native.EVERYWHERE for x in native.Kernel}
        fused = SimpleNamespace(**{x: cuda.kernel(x) if names[x] else None for x in names})
        patch.setattr(primitive, "native", SimpleNamespace(CPU=fused, LARGEST=program.LARGEST))
        patch.setattr(compiler, "image", self.image)
        patch.setattr(choice, "_devices", lambda: [self.gpu])
        patch.setattr(choice, "find_gpu", lambda: self.gpu)
        patch.setattr(choice, "_faults", [])
        patch.setattr(choice, "_prepared", functools.cache(choice._prepared.__wrapped__))
        if not threads:
            patch.setattr(program, "LARGEST_IN_THREAD", 0)
        if not checked:
            patch.setattr(choice.trial, "require", lambda *_: None)
