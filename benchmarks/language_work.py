"""The work that language_model.py and its peer both time. It needs only NumPy."""

import dataclasses
import statistics
import time
from collections.abc import Callable

import numpy as np


@dataclasses.dataclass(frozen=True)
class Work:
    """Prefill reads the rows. Training adapts q, k, v and o to the last tokens of each.

    Decoding samples a batch of replies to one prompt, which has been read already. Long decoding
    continues a few different conversations, whose keys and values are made up to save reading them.
    """

    repeats: int
    rows: int = 2
    length: int = 256
    trained: int = 64
    rank: int = 8
    updates: int = 1
    batch: int = 64
    prompt: int = 64
    steps: int = 16
    long_batch: int = 8
    long_prompt: int = 1400
    long_steps: int = 6

    def tokens(self, vocabulary: int) -> np.ndarray:
        return np.random.RandomState(0).randint(vocabulary, size=(self.rows, self.length))

    def rates(self, **calls: Callable[[], object]) -> dict[str, float]:
        counts = {
            "prefill": self.rows * self.length,
            "training": self.rows * self.length * self.updates,
            "decoding": self.batch * self.steps,
            "long_decoding": self.long_batch * self.long_steps,
        }
        return {
            name: counts[name] / cpu_seconds(call, self.repeats) for name, call in calls.items()
        }


def cpu_seconds(call: Callable[[], object], repeats: int) -> float:
    """The median CPU time of a call, after one that warms up."""
    times = []
    for _ in range(1 + repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return statistics.median(times[1:])
