"""The grid of systems, and each one's plant and tasks."""

import itertools
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import pandas as pd

from safegap_sims import families, linear
from safegap_studies.papers.lipschitz.config import Config

FAMILIES = ("commuting", "general")
OWN = "own"
"""The family of a user's plant."""
KEY = ["family", "norm_a", "norm_b", "min_r", "seed"]
_DRAWING_THREADS = 4  # NumPy lets go of the interpreter for most of the work

PUBLISHED = {
    "commuting": {0.05: 210, 0.1: 60, 0.2: 18, 0.4: 11},
    "general": {0.1: 950, 0.4: 150, 0.7: 68},
}
"""The geometric mean ratio for each ‖A‖ at n = 4, read off the paper's Figure 1."""


def grid(config: Config) -> pd.DataFrame:
    """One row per system.

    The slower measurements use the `featured` ones: each published ‖A‖ and each end of its range,
    at the middle ‖B‖ and the least λmin(R).
    """
    axes = {
        "commuting": (config.commuting_norms_a, (0.5,), (1.0,)),
        "general": (config.general_norms_a, config.general_norms_b, config.general_min_rs),
    }
    rows = []
    for family, (norms_a, norms_b, min_rs) in axes.items():
        shown = {*PUBLISHED[family], min(norms_a), max(norms_a)}
        middle = sorted(norms_b)[len(norms_b) // 2], min(min_rs)
        for a, b, r, seed in itertools.product(sorted(norms_a), norms_b, min_rs, config.seeds):
            rows.append((family, a, b, r, seed, a in shown and (b, r) == middle))
    return pd.DataFrame(rows, columns=[*KEY, "featured"])


def own(
    config: Config, plant: linear.Plant
) -> tuple[pd.DataFrame, tuple[linear.Plant, np.ndarray]]:
    """The same plant for every seed, as `grid` and `draw` would give it, with the seed's tasks."""
    a, b = (float(np.linalg.norm(matrix, 2)) for matrix in (plant.A, plant.B))
    r = float(np.linalg.eigvalsh(plant.R)[0])
    rows = [(OWN, a, b, r, seed, True) for seed in config.seeds]
    # The search keeps to costs of norm at most 1, so the tasks do too.
    draws = map(np.random.default_rng, config.seeds)
    Q = np.stack([families.tasks(rng, config.n, config.group_size, min(a, 1)) for rng in draws])
    plants = jax.tree.map(lambda x: np.stack([x] * len(rows)), plant)
    return pd.DataFrame(rows, columns=[*KEY, "featured"]), (plants, Q)


def draw(config: Config, table: pd.DataFrame) -> tuple[linear.Plant, np.ndarray]:
    """Return every system's plant and tasks. Each depends on its own row alone."""
    Q = np.empty((len(table), 3 * config.group_size, config.n, config.n))

    def system(i: int, key: tuple[Any, ...]) -> linear.Plant:
        family, a, b, r, seed = key
        rng = np.random.default_rng([seed, zlib.crc32(f"{family} {a:g} {b:g} {r:g}".encode())])
        if family == "commuting":
            plant = families.commuting_plant(rng, config.n, a, b, r, config.alpha)
        else:
            plant = families.general_plant(rng, config.n, a, b, r)
        Q[i] = families.tasks(rng, config.n, config.group_size, a)
        return plant

    with ThreadPoolExecutor(_DRAWING_THREADS) as pool:
        plants = list(pool.map(system, range(len(table)), table[KEY].itertuples(index=False)))
    return jax.tree.map(lambda *x: np.stack(x), *plants), Q
