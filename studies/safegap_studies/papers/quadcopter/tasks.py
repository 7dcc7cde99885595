"""Starts, targets, beacons and splits, and the random streams that keep their uses apart."""

import itertools
from typing import Literal, get_args

import numpy as np

from safegap_sims.quadcopter import START_RANGE, TARGET_HEIGHT, TARGET_RANGE

TARGETS = np.array([(x, y, 4) for x in (-4, 4) for y in (-4, -1.3, 1.3, 4)], np.float32)
"""The students' tasks."""

_ANGLES = np.arange(6) * np.pi / 3
BEACONS = np.stack([2 * np.cos(_ANGLES), 2 * np.sin(_ANGLES), np.full(6, 1.5)], 1).astype("f4")
"""As many as there are zones, counting the ground."""

Use = Literal["training", "trials", "splits", "published", "whole", "tests", "fixed"]


def stream(seed: int, use: Use, index: int = 0) -> np.random.Generator:
    """The three teachers of a seed get the same draws, so that they can be compared in pairs."""
    return np.random.default_rng([seed, get_args(Use).index(use), index])


def starts(random: np.random.Generator, *shape: int) -> np.ndarray:
    return (random.uniform(-1, 1, (*shape, 3)) * START_RANGE).astype(np.float32)


def targets(random: np.random.Generator, *shape: int) -> np.ndarray:
    points = random.uniform(-TARGET_RANGE, TARGET_RANGE, (*shape, 3)).astype(np.float32)
    points[..., 2] = TARGET_HEIGHT
    return points


def fixed_targets(seed: int) -> np.ndarray:
    """Twelve, as the authors' teachers train on. Which twelve they had is not known."""
    return np.concatenate([TARGETS, targets(stream(seed, "fixed"), 4)])


def splits(seed: int, count: int) -> np.ndarray:
    """Return `[count, targets]`, True for the four that train. No split is drawn twice."""
    places = range(len(TARGETS))
    every = np.array([np.isin(places, four) for four in itertools.combinations(places, 4)])
    return stream(seed, "splits").permutation(every)[:count]
