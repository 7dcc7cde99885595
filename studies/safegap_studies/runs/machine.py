"""What a result was computed on."""

import importlib.metadata
import os
import platform
from pathlib import Path

import jax


def versions() -> dict[str, str]:
    names = ("safegap", "jax", "jaxlib", "numpy")
    return {"python": platform.python_version()} | {n: importlib.metadata.version(n) for n in names}


def devices() -> list[str]:
    """Describe each of JAX's devices: a CPU by its model and the cores that we may use."""
    return [_processor() if d.platform == "cpu" else d.device_kind for d in jax.devices()]


def _processor() -> str:
    model, cpuinfo = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    if cpuinfo.exists():
        lines = (line for line in cpuinfo.read_text().splitlines() if line.startswith("model name"))
        model = next((line.partition(":")[2].strip() for line in lines), model)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{model}, {cores} core{'' if cores == 1 else 's'}"
