"""The training loop: groups of students under `vmap`, each on its own data."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from flax import nnx
from jax import Array

from safegap_studies.learning._checkpoints import train_in_rounds
from safegap_studies.learning.imitation._data import PARTS, Split
from safegap_studies.learning.imitation._network import Network, Residual
from safegap_studies.learning.imitation._settings import Settings
from safegap_studies.learning.imitation._students import (
    Scaling,
    Students,
    forward,
    member,
    part_errors,
    stack,
)

_NUMBERS_AT_ONCE = 2**20  # of one student's batches, sent to the device in one call
_ROWS_AT_ONCE = 1024  # when evaluating
_ADAM = optax.scale_by_adam()


class _State(NamedTuple):
    weights: Any
    moments: Any
    curves: Any
    """`[students, evaluations + 1, parts]`. The schedule and the stop are derived from it."""


def train(
    splits: Sequence[Split],
    seeds: Sequence[int],
    settings: Settings | None = None,
    *,
    network: Network = Residual,
    folder: str | os.PathLike[str] | None = None,
    description: str = "Students",
) -> Students:
    """Train one student for each split and seed, which go in pairs.

    A student depends on its own training rows and seed, not on the others. The splits may differ
    in their number of rows.

    Inputs and actions are standardised by the training rows, and the networks are float32.

    Args:
        network: Called as `network(inputs, outputs, rngs=rngs)`. The module takes standardised
            rows of a task and a state, and all its variables are parameters.
        folder: Where checkpoints go. The same call resumes from them. A folder of other data,
            settings or layer sizes is refused.

    Returns:
        The `Students`, with their errors and learning curves.
    """
    settings = settings or Settings()
    _check(splits, seeds)
    longest = max(len(part or ()) for split in splits for part in split)
    tile = min(_ROWS_AT_ONCE, 1 << (longest - 1).bit_length())
    groups = -(-len(splits) // settings.together)
    graph, parameters, curves, errors = None, [], [], []
    for g, chosen in enumerate(np.array_split(np.arange(len(splits)), groups)):
        group = _Group([splits[i] for i in chosen], [seeds[i] for i in chosen], settings, tile)
        graph, first = group.start(network)
        last = train_in_rounds(
            first,
            functools.partial(group.advance, graph),
            len(settings.marks) - 1,
            folder=None if folder is None else Path(folder) / f"group-{g}",
            description=description if groups == 1 else f"{description}, {g + 1} of {groups}",
            identity=None if folder is None else group.identity(first),
        )
        for i, (split, scaling) in enumerate(zip(group.splits, group.scalings, strict=True)):
            weights = member(last.weights, i)
            parameters.append((weights, scaling))
            errors.append(part_errors(graph, weights, scaling, split, tile))
        curves.append(np.asarray(last.curves, float))
    return Students(
        *_tables(errors, np.concatenate(curves), settings), stack(parameters), graph, tile
    )


class _Group:
    def __init__(
        self, splits: list[Split], seeds: list[int], settings: Settings, tile: int
    ) -> None:
        self.splits, self.seeds, self.settings, self.tile = splits, seeds, settings, tile
        self.scalings = [Scaling.of(split.train) for split in splits]
        self.rows = [
            np.concatenate([s.inputs(split.train.inputs), s.targets(split.train.action)], axis=1)
            for s, split in zip(self.scalings, splits, strict=True)
        ]
        most = settings.evaluation_rows
        self.samples = [[part and part[_sample(len(part), most)] for part in s] for s in splits]

    def start(self, network: Network) -> tuple[Any, _State]:
        task, state, action = self.splits[0].train.widths
        members = {}
        for seed in set(self.seeds):
            module = network(task + state, action, rngs=nnx.Rngs(int(seed)))
            graph, members[seed], rest = nnx.split(module, nnx.Param, ...)
            if jax.tree.leaves(rest):
                raise ValueError("the network has variables that are not parameters, as in dropout")
        weights = stack([members[seed] for seed in self.seeds])
        curves = np.full((len(self.seeds), len(self.settings.marks), len(PARTS)), np.nan, "f4")
        curves[:, 0] = self._evaluate(graph, weights)  # pyright: ignore[reportPossiblyUnboundVariable]
        return graph, _State(weights, jax.jit(jax.vmap(_ADAM.init))(weights), curves)  # pyright: ignore[reportPossiblyUnboundVariable]

    def advance(self, graph: Any, state: _State, i: int) -> _State:
        weights, moments, curves = state.weights, state.moments, np.array(state.curves)
        marks, batch = self.settings.marks, self.settings.batch
        rates = _rates(self.settings, curves[:, : i + 1, 0], np.arange(marks[i], marks[i + 1]))
        if not rates.any():
            curves[:, i + 1] = curves[:, i]
            return _State(weights, moments, curves)
        chosen = [
            _shuffled(np.random.default_rng([seed, i]), len(rows), (rates.shape[1], batch))
            for seed, rows in zip(self.seeds, self.rows, strict=True)
        ]
        most = max(1, _NUMBERS_AT_ONCE // (batch * self.rows[0].shape[1]))
        size, outputs = min(most, int(np.diff(marks).max())), self.splits[0].train.widths[2]
        for first in range(0, rates.shape[1], size):
            # The last call repeats its final step as padding, which `count` leaves out.
            at = np.minimum(np.arange(first, first + size), rates.shape[1] - 1)
            batches = np.stack([r[c[at]] for r, c in zip(self.rows, chosen, strict=True)])
            count = np.int32(min(size, rates.shape[1] - first))
            weights, moments = _update(
                graph, outputs, weights, moments, batches, rates[:, at], count
            )
        curves[:, i + 1] = self._evaluate(graph, weights)
        return _State(weights, moments, curves)

    def identity(self, first: _State) -> dict[str, Any]:
        digest = hashlib.sha256()
        for part in (part for split in self.splits for part in split if part):
            digest.update(np.concatenate([part.inputs, part.action], axis=1).tobytes())
        return dataclasses.asdict(self.settings) | {
            "seeds": list(map(int, self.seeds)),
            "data": digest.hexdigest(),
            "network": [leaf.shape for leaf in jax.tree.leaves(first.weights)],
        }

    def _evaluate(self, graph: Any, weights: Any) -> list[list[float]]:
        return [
            part_errors(graph, member(weights, i), scaling, parts, self.tile)
            for i, (scaling, parts) in enumerate(zip(self.scalings, self.samples, strict=True))
        ]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _update(
    graph: Any, outputs: int, weights: Any, moments: Any, batches: Array, rates: Array, count: Array
) -> tuple[Any, Any]:
    chex.assert_tree_shape_prefix((weights, moments, batches), rates.shape[:1])
    chex.assert_equal_shape_prefix([batches, rates], 2)  # JAX would clamp a step out of range

    def loss(weights: Any, rows: Array) -> Array:
        actions, targets = forward(graph, weights, rows[:, :-outputs]), rows[:, -outputs:]
        chex.assert_equal_shape([actions, targets])
        return jnp.mean((actions - targets) ** 2)

    @jax.vmap
    def one(weights: Any, moments: Any, rows: Array, rate: Array) -> tuple[Any, Any]:
        direction, moments = _ADAM.update(jax.grad(loss)(weights, rows), moments)
        return jax.tree.map(lambda w, d: w - rate * d, weights, direction), moments

    def step(k: Array, state: tuple[Any, Any]) -> tuple[Any, Any]:
        return one(*state, batches[:, k], rates[:, k])

    return jax.lax.fori_loop(np.int32(0), count, step, (weights, moments))


def _rates(settings: Settings, errors: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return `[students, steps]` learning rates, from the training errors so far."""
    going = ~(errors <= settings.stop_error).any(axis=1)
    if settings.schedule == "cosine":
        decay = (1 + np.cos(np.pi * steps / settings.steps)) / 2
        shape = np.minimum((steps + 1) / (1 + settings.steps // 50), 1) * decay
        return np.outer(going * settings.learning_rate, shape).astype(np.float32)
    rate, best, waited = going * settings.learning_rate, errors[:, 0], np.zeros(len(errors))
    for error in errors.T[1:]:
        waited, best = np.where(error < best, 0, waited + 1), np.fmin(best, error)
        stalled = waited >= settings.patience
        rate, waited = np.where(stalled, rate / 10, rate), np.where(stalled, 0, waited)
    return np.outer(rate, np.ones(len(steps))).astype(np.float32)


def _shuffled(random: np.random.Generator, rows: int, shape: tuple[int, int]) -> np.ndarray:
    """Go through the rows in a random order, as many times over as the shape needs."""
    size = shape[0] * shape[1]
    epochs = np.broadcast_to(np.arange(rows), (-(-size // rows), rows))
    return random.permuted(epochs, axis=1).ravel()[:size].reshape(shape)


def _sample(rows: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _check(splits: Sequence[Split], seeds: Sequence[int]) -> None:
    if not splits or len(splits) != len(seeds):
        raise ValueError(f"each split needs a seed: there are {len(splits)} and {len(seeds)}")
    widths = splits[0].train.widths
    for i, split in enumerate(splits):
        if not split.train.action.any():
            raise ValueError(f"split {i} has no training row with an action other than 0")
        for name, part in zip(PARTS, split, strict=True):
            if part and part.widths != widths:
                raise ValueError(
                    f"split {i} has {name} rows whose task, state and action have {part.widths} "
                    f"numbers, but the first has {widths}"
                )


def _tables(
    errors: list[list[float]], curves: np.ndarray, settings: Settings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    marks, stopped = np.array(settings.marks), curves[..., 0] <= settings.stop_error
    final = pd.DataFrame(dict(zip(PARTS, np.transpose(errors), strict=True)))
    final["steps"] = np.where(stopped.any(axis=1), marks[stopped.argmax(axis=1)], marks[-1])
    places = {
        "student": np.repeat(np.arange(len(curves)), len(marks)),
        "step": np.tile(marks, len(curves)),
    }
    points = dict(zip(PARTS, curves.reshape(-1, len(PARTS)).T, strict=True))
    return final, pd.DataFrame(places | points)
