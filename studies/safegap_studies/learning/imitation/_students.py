"""Trained students: their policies and their errors."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx
from jax import Array

from safegap_studies.learning.imitation._data import PARTS, Examples


class Scaling(NamedTuple):
    """From the data's units to the network's, by the training rows alone.

    Actions share one scale, so that the loss stays proportional to the reported error.
    """

    input_mean: np.ndarray
    input_scale: np.ndarray
    action_mean: np.ndarray
    action_scale: np.ndarray

    @classmethod
    def of(cls, train: Examples) -> "Scaling":
        inputs, actions = train.inputs, train.action
        mean, spread = inputs.mean(axis=0), inputs.std(axis=0)
        # A feature that is constant but for rounding must not have that rounding magnified.
        varies = spread > 1e-6 * np.abs(mean)
        scale = np.where(varies, spread, np.where(mean != 0, np.abs(mean), 1))
        size = np.sqrt(actions.var(axis=0).mean()) or 1.0
        return cls(mean, scale, actions.mean(axis=0), np.asarray(size))

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        return ((rows - self.input_mean) / self.input_scale).astype(np.float32)

    def targets(self, actions: np.ndarray) -> np.ndarray:
        return ((actions - self.action_mean) / self.action_scale).astype(np.float32)

    def actions(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * self.action_scale + self.action_mean


def forward(graph: Any, weights: Any, inputs: Array) -> Array:
    # Errors near 1e-6 are below what an accelerator's default products resolve.
    with jax.default_matmul_precision("highest"):
        return nnx.merge(graph, weights)(inputs)


_forward = jax.jit(forward, static_argnums=0)


def predict(graph: Any, weights: Any, scaling: Scaling, rows: np.ndarray, tile: int) -> np.ndarray:
    """Return one student's actions. Tiles of one size bound the memory and compile once."""
    padded = np.pad(scaling.inputs(rows), ((0, -len(rows) % tile), (0, 0)))
    outputs = [_forward(graph, weights, part) for part in np.split(padded, len(padded) // tile)]
    if (found := outputs[0].shape) != (wanted := (tile, len(scaling.action_mean))):
        raise ValueError(f"the network gives shape {found}, but the actions have shape {wanted}")
    return scaling.actions(np.concatenate(outputs)[: len(rows)])


def relative_error(actions: np.ndarray, targets: np.ndarray) -> float:
    """The mean squared error over the targets' mean square.

    Returns:
        One number for all rows. Predicting zero gives 1.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.mean((actions - targets) ** 2) / np.mean(targets**2))


def member(stacked: Any, i: int) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[i], stacked)


def stack(members: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *members)


@dataclasses.dataclass(frozen=True, eq=False)
class Students:
    """The result of `train`, in the order of its splits."""

    errors: pd.DataFrame
    """A row for each student: `train`, `seen` and `unseen` over all rows, and `steps`."""
    curves: pd.DataFrame
    """Those three errors for each `student` at each evaluation's `step`."""
    parameters: Any
    """A pytree whose leading axis is the student, for `act`."""
    _graph: Any = dataclasses.field(repr=False)
    _tile: int = dataclasses.field(repr=False)

    def act(self, parameters: Any, task: Array, state: Array | None = None) -> Array:
        """Return the action for one task and state. JAX can jit, vmap and differentiate this.

        `parameters` are one student's: index `self.parameters`, or `vmap` over it.
        """
        weights, scaling = parameters
        row = jnp.concatenate([jnp.ravel(x) for x in (task, state) if x is not None])
        scaled = ((row - scaling.input_mean) / scaling.input_scale).astype(jnp.float32)
        return scaling.actions(forward(self._graph, weights, scaled[None])[0]).astype(row.dtype)

    def predict(self, student: int, task: Any, state: Any = None) -> np.ndarray:
        """Return one student's actions, `[rows, action]`, for rows of tasks and states."""
        rows = Examples(task, state, np.zeros(len(task))).inputs
        weights, scaling = member(self.parameters, student)
        if rows.shape[1] != (wanted := len(scaling.input_mean)):
            raise ValueError(f"a task and state have {rows.shape[1]} numbers in all, not {wanted}")
        return predict(self._graph, weights, scaling, rows, self._tile)


def part_errors(
    graph: Any, weights: Any, scaling: Scaling, parts: Sequence[Examples | None], tile: int
) -> list[float]:
    """Return the error on each of `PARTS`, and NaN for one that is missing."""
    act = functools.partial(predict, graph, jax.device_put(weights), scaling, tile=tile)
    return [
        relative_error(act(part.inputs), part.action) if part else np.nan
        for _, part in zip(PARTS, parts, strict=True)
    ]
