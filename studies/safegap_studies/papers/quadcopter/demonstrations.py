"""A teacher's flights to the eight targets, as rows for a student."""

from typing import Literal, NamedTuple

import numpy as np

from safegap_sims.quadcopter import STEPS
from safegap_studies.learning.imitation import Examples, Split
from safegap_studies.papers.quadcopter import flying, tasks
from safegap_studies.papers.quadcopter.config import Config
from safegap_studies.papers.quadcopter.network import Flyer

Kind = Literal["published", "whole"]
KINDS: tuple[Kind, ...] = ("published", "whole")
OPENING = 40
"""The steps that the published demonstrations draw half of their states from."""
NOISE = 0.15


class Demonstrations(NamedTuple):
    """Arrays of `[targets, 2, rows, ...]`. Only the first of the two halves can train."""

    observations: np.ndarray
    actions: np.ndarray

    def split(self, trains: np.ndarray) -> Split:
        def part(targets: np.ndarray, half: int) -> Examples:
            seen, actions = (np.concatenate(x[targets, half]) for x in self)
            return Examples(seen[:, 12:], seen[:, :12], actions)

        return Split(part(trains, 0), part(trains, 1), part(~trains, 0))


def demonstrate(config: Config, seed: int, teacher: Flyer, kind: Kind) -> Demonstrations:
    random, count = tasks.stream(seed, kind), len(tasks.TARGETS)
    if kind == "published":
        flown = flying.fly(teacher, "spring", np.zeros_like(tasks.TARGETS), tasks.TARGETS)
        steps = random.permuted(np.tile(np.arange(OPENING), (count, 1)), axis=1)
        rows = np.arange(count)[:, None, None], steps.reshape(count, 2, -1)
        return Demonstrations(flown.observations[rows], flown.actions[rows])
    # Noise in what is flown, but not in what is recorded, shows the student how to recover.
    targets = np.repeat(tasks.TARGETS, 2 * config.whole_flights, axis=0)
    noise = random.normal(0, NOISE, (len(targets), STEPS, 4)).astype(np.float32)
    flown = flying.fly(teacher, "spring", tasks.starts(random, len(targets)), targets, noise)
    arrays = flown.observations[:, :-1], flown.actions
    return Demonstrations(*(x.reshape(count, 2, -1, x.shape[-1]) for x in arrays))
