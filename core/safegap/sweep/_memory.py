"""How much memory this process may still take."""

import contextlib
from pathlib import Path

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
