"""Build and call the oracle's C++. A *wide* array's last axis holds a high and a low part."""

import ctypes
import functools
import math
import os
import platform
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from . import cache

_HERE = Path(__file__).parent
# A contracted product would break the error-free sums.
_FLAGS = ("-std=c++17", "-O3", "-march=native", "-ffp-contract=off", "-shared", "-fPIC")


def compiler() -> str:
    return os.environ.get("CXX") or "c++"


@functools.cache
def version() -> str:
    return cache.digest(x.read_bytes() for x in [*sorted(_HERE.glob("*.h")), _HERE / "entry.cc"])


@functools.cache
def _library() -> ctypes.CDLL:
    path = cache.folder() / f"oracle-{platform.node()}-{version()}.so"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            built = Path(scratch) / path.name
            subprocess.run([compiler(), *_FLAGS, _HERE / "entry.cc", "-o", built], check=True)
            built.replace(path)
    return ctypes.CDLL(str(path))


def wide(x: np.ndarray, change: np.ndarray | float = 0.0) -> np.ndarray:
    """Return `x + change` exactly, as `[tasks, rows, columns, 2]`."""
    x = np.asarray(x, float)
    high = x + change
    part = high - x
    pair = np.stack([high, (x - (high - part)) + (change - part)], -1)
    return pair[:, None, None] if x.ndim == 1 else pair


def difference(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x - y).sum(-1)


def call(
    routine: str,
    arguments: Sequence[np.ndarray | float],
    results: Sequence[tuple[int, ...]],
    discrete: bool,
    full: bool = False,
) -> list[np.ndarray]:
    """Run a routine of `entry.cc` on wide arrays. Its `results` have these shapes, or are NaN."""
    tasks = np.shape(arguments[0])[0]
    arrays = [x if isinstance(x, np.ndarray) else wide(np.full(tasks, x)) for x in arguments]
    shapes = np.array([x.shape[1:3] for x in arrays], np.intc)
    flat = [x.reshape(tasks, 2 * x.shape[1] * x.shape[2]) for x in arrays]
    inputs, sizes = np.ascontiguousarray(np.hstack(flat)), [math.prod(x) for x in results]
    outputs = np.full((tasks, sum(sizes), 2), np.nan)
    batch = (tasks, len(arrays), shapes.ctypes, inputs.ctypes, sum(sizes), outputs.ctypes)
    _library().run(routine.encode(), int(discrete), int(full), *batch)
    parts = np.split(outputs, np.cumsum(sizes)[:-1], 1)
    return [x.reshape(tasks, *shape, 2) for x, shape in zip(parts, results, strict=True)]
