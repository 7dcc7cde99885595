"""A plant with its tasks, and what is computed for each task."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import safegap as sg
from safegap import sweep
from safegap.sweep import as_tasks
from safegap_sims.controllers import closed_loop_norm, gain_error
from safegap_sims.linear import Plant, imitation_task
from safegap_studies.errors import InputError
from safegap_studies.tools.sweep.config import Config
from safegap_studies.tools.sweep.plant_file import Matrices, read_plant
from safegap_studies.tools.sweep.task_file import read_tasks

CONTROLLERS = ("safe", "unsafe")

Task = dict[str, Array]
"""Q, and any of the plant's matrices that the task replaces."""


@dataclasses.dataclass(frozen=True)
class Problem:
    plant: Matrices
    tasks: sweep.Tasks
    config: Config

    @classmethod
    def read(cls, path: Path, config: Config, note: Callable[[str], None]) -> "Problem":
        if jax.default_backend() == "tpu":
            if config.precision == "float64":
                raise InputError(
                    "a TPU cannot solve in float64; leave --precision out, or set JAX_PLATFORMS=cpu"
                )
            if config.precision == "auto":
                note("solving in float32, as a TPU has no float64")
        plant = read_plant(path, note)
        if config.tasks is not None:
            return cls(plant, as_tasks(read_tasks(config.tasks, plant, note)), config)
        draw = functools.partial(_draw, n=len(plant["A"]))
        return cls(plant, sweep.sample(draw, config.sample or 0, seed=config.seed), config)

    @property
    def precision(self) -> str:
        if self.config.precision != "auto":
            return self.config.precision
        return "float32" if jax.default_backend() == "tpu" else "float64"

    def design(self, controller: str, task: Task) -> Any:
        A, B, D, Q, R = self._matrices(task)
        if controller == "safe":
            return sg.hinf(A, B, D, Q, R, slack=self.config.slack)
        return sg.dare(A, B, Q, R)

    def gain_error(self, controller: str) -> float:
        return gain_error(controller, self.precision, self.config.slack)

    def solve(self, task: Task) -> Task:
        """Return a row of the results. Its status is that of the first step that failed."""
        safe, unsafe = (self.design(controller, task) for controller in CONTROLLERS)
        row = {"K_safe": safe.K, "K_unsafe": unsafe.K, "gamma": safe.gamma}
        statuses = [safe.status, unsafe.status]
        if self.config.norms:
            A, B, D, Q, R = self._matrices(task)
            norm = closed_loop_norm(Plant(A, B, D, R), Q, jnp.stack([safe.K, unsafe.K]))
            row |= {"norm_safe": norm.value[0], "norm_unsafe": norm.value[1]}
            statuses += list(norm.status)
        return row | {"status": functools.reduce(lambda a, b: jnp.where(a != 0, a, b), statuses)}

    def _matrices(self, task: Task) -> list[Array]:
        matrices = self.plant | task
        return [jnp.asarray(matrices[name], self.precision) for name in "ABDQR"]


def _draw(key: Array, n: int) -> Task:
    # Always in float64, so that a task is the same in either precision.
    return {"Q": imitation_task(key, n, np.float64)}
