"""Choosing the next batch size from the calls so far, so that any device is filled."""

import math
from collections.abc import Sequence

from safegap_studies.tools.bench.config import Effort

_OVER_LATENCY = 8
"""A call this many times as long as the first is mostly work, however slowly a device starts."""
_WIDE = 2**16
"""The tasks that it takes to occupy a GPU. Below that its time follows the hardest one."""
_WIDE_SECONDS = 2.0
"""How long a call may get on the way there."""
_FOR_PAIRS = 8
"""Tiles of pairs grow with the batch, so their rate levels off at calls this much longer."""
_OVERSHOOT = 1.5
"""Aiming this far past the goal saves a last small step, and its compilation."""


def next_batch(
    batch: int, seconds: Sequence[float], fits: int, effort: Effort, *, wide: bool, pairs: bool
) -> int | None:
    """Return a larger batch, or None if the device is filled or no more fits.

    Args:
        batch: The last batch, a power of two.
        seconds: The time of a call at each batch so far.
        fits: The largest batch that there is memory for.
        wide: The device is an accelerator.
        pairs: The work grows as the square of the batch.
    """
    goal = max(effort.call_seconds * (_FOR_PAIRS if pairs else 1), _OVER_LATENCY * seconds[0])
    if wide and batch < _WIDE:
        goal = max(goal, _WIDE_SECONDS)
    most = min(effort.stride, fits // batch, effort.largest_batch // batch)
    if seconds[-1] >= goal or most < 2:
        return None
    doublings = math.ceil(math.log2(_OVERSHOOT * goal / seconds[-1]) / (2 if pairs else 1))
    return batch << min(doublings, most.bit_length() - 1)
