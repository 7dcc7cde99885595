"""Timing a call that has been compiled."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

_LEAST_CALLS = 3


class Timing(NamedTuple):
    first: float
    """The seconds of the first call, which may load or compile a kernel."""
    median: float
    """Those of the calls after it."""
    fastest: float
    result: Any
    """What the last call gave."""


def timed(call: Callable[[], Any], repeat_seconds: float) -> Timing:
    """Time calls one by one, each until the device has finished it."""
    seconds, spent, result = [], 0.0, None
    while len(seconds) <= _LEAST_CALLS or spent - seconds[0] < repeat_seconds:
        result = None  # the next call may need its memory
        start = time.perf_counter()
        result = jax.block_until_ready(call())
        seconds.append(time.perf_counter() - start)
        spent += seconds[-1]
    return Timing(seconds[0], statistics.median(seconds[1:]), min(seconds[1:]), result)
