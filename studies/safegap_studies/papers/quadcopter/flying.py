"""Fly any teacher or student on either engine, with one compiled program for each engine."""

import functools
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap_sims.quadcopter import STEPS, Airspace, Quadcopter
from safegap_studies.papers.quadcopter.network import Flyer

Engine = Literal["spring", "mjx"]
ENGINES: tuple[Engine, ...] = ("spring", "mjx")
ARRIVAL = 0.5
"""A clean flight ends within this many metres of its target, and touches nothing."""
_AT_ONCE = 64


class Flown(NamedTuple):
    """Flights along the first axis. One whose numbers overflowed stays where that happened."""

    observations: np.ndarray
    actions: np.ndarray
    cost: np.ndarray
    hit: np.ndarray
    grounded: np.ndarray
    lost: np.ndarray
    miss: np.ndarray

    def summary(self, chosen: Any = slice(None)) -> dict[str, float]:
        clean = ~(self.hit | self.grounded | self.lost) & (self.miss < ARRIVAL)
        columns = {"hit": self.hit, "grounded": self.grounded, "lost": self.lost}
        columns |= {"clean": clean, "miss": self.miss}
        return {name: float(values[chosen].mean()) for name, values in columns.items()}


def fly(
    flyer: Flyer,
    engine: Engine,
    starts: np.ndarray,
    targets: np.ndarray,
    noise: np.ndarray | None = None,
) -> Flown:
    count = len(starts)
    offsets = np.zeros((count, STEPS, 4), np.float32) if noise is None else noise
    batches = np.resize(np.arange(count), (-(-count // _AT_ONCE), _AT_ONCE))
    parts = [_fly(engine, flyer, starts[i], targets[i], offsets[i]) for i in batches]
    return Flown(*(np.concatenate(column)[:count] for column in zip(*parts, strict=True)))


@functools.partial(jax.jit, static_argnums=0)
def _fly(engine: Engine, flyer: Flyer, start: Array, target: Array, noise: Array) -> tuple:
    flights = Quadcopter(backend=engine).fly(flyer.act, start, target, offsets=noise)
    finite = jnp.isfinite(flights.observations).all(-1)
    last = jnp.minimum(jnp.arange(STEPS + 1)[None], finite.sum(-1, keepdims=True) - 1)
    seen = jnp.take_along_axis(flights.observations, last[..., None], axis=1)
    path, zones = seen[..., :3], Airspace()
    outcome = zones.hits(path), zones.grounded(path), ~finite[:, -1]
    miss = jnp.linalg.norm(path[:, -1] - target, axis=-1)
    return seen, flights.actions, flights.cost, *outcome, miss
