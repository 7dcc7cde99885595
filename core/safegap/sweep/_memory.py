"""How much memory this process may still take."""

import contextlib
import sys
from pathlib import Path
from typing import Any, NamedTuple

import psutil

_CGROUP = Path("/sys/fs/cgroup")
# The limit and the statistics of a container, in versions 2 and 1 of control groups.
_CONTAINER = (
    ("memory.max", "memory.stat", "anon"),
    ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
)


class Room(NamedTuple):
    size: int
    limit: str | None = None
    """What allows no more, unless it is the machine's memory."""

    def __str__(self) -> str:
        return f"{self.size / 1e9:,.2f} GB is available" + f" under {self.limit}" * bool(self.limit)


def available_memory() -> Room:
    """Return the least that the machine, a container and the process's own limits leave."""
    rooms = [Room(psutil.virtual_memory().available)]
    for limit, statistics, used in _CONTAINER:
        with contextlib.suppress(OSError, ValueError, KeyError):
            taken = dict(line.split() for line in (_CGROUP / statistics).read_text().splitlines())
            free = int((_CGROUP / limit).read_text()) - int(taken[used])
            rooms.append(Room(max(free, 0), "the container's limit"))
    if sys.platform == "linux":  # the others do not enforce these
        process = psutil.Process()
        held = process.memory_info()
        for resource, used, flag in (
            (psutil.RLIMIT_AS, held.vms, "-v"),
            (psutil.RLIMIT_DATA, held.data, "-d"),
        ):
            if (allowed := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                rooms.append(Room(max(allowed - used, 0), f"`ulimit {flag}`"))
    return min(rooms, key=lambda room: room.size)


def available_on(device: Any) -> Room:
    """Return an accelerator's free memory, or the host's for a device that has none of its own."""
    statistics = {} if device.platform == "cpu" else device.memory_stats() or {}
    if "bytes_limit" not in statistics:
        return available_memory()
    return Room(statistics["bytes_limit"] - statistics.get("bytes_in_use", 0))
