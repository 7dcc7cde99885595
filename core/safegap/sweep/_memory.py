"""How much memory this process may still take."""

import contextlib
from pathlib import Path
from typing import Any

import psutil

_CGROUP = Path("/sys/fs/cgroup")
# The limit and the statistics of a container, in versions 2 and 1 of control groups.
_CONTAINER = (
    ("memory.max", "memory.stat", "anon"),
    ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
)


def available_memory() -> int:
    """Return bytes of host memory, within the limit of a container if there is one."""
    free = psutil.virtual_memory().available
    for limit, statistics, used in _CONTAINER:
        with contextlib.suppress(OSError, ValueError, KeyError):
            taken = dict(line.split() for line in (_CGROUP / statistics).read_text().splitlines())
            free = min(free, int((_CGROUP / limit).read_text()) - int(taken[used]))
    return max(free, 0)


def available_on(device: Any) -> int:
    """Return an accelerator's free bytes, or the host's for a device that has none of its own."""
    statistics = {} if device.platform == "cpu" else device.memory_stats() or {}
    if "bytes_limit" not in statistics:
        return available_memory()
    return statistics["bytes_limit"] - statistics.get("bytes_in_use", 0)
