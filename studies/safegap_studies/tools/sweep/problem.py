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
from safegap.sweep import as_tasks, digest, on_host, power_of_two_below
from safegap_sims.controllers import closed_loop_norm, gain_error
from safegap_sims.linear import Plant, imitation_task
from safegap_studies.errors import InputError
from safegap_studies.plants import NAMES, Matrices, Time, read_plant
from safegap_studies.tools.sweep.config import Config
from safegap_studies.tools.sweep.task_file import read_tasks

CONTROLLERS = ("safe", "unsafe")
_CONTINUOUS_SLACK = 0.01
_MAX_CPU_BATCH = 4096
_CPU_BATCH_WORK = 2**22  # tasks times the cube of their size

Task = dict[str, Array]
"""The matrices that the task replaces, or a model's parameters."""
Note = Callable[[str], None]


@dataclasses.dataclass(frozen=True)
class Problem:
    plant: Matrices
    """A, B, D and R, and Q if the tasks have none."""
    tasks: sweep.Tasks
    config: Config
    time: Time = dataclasses.field(default_factory=Time)

    @classmethod
    def read(cls, path: Path, config: Config, note: Note) -> "Problem":
        if config.vary or config.gain:
            raise InputError(
                f"{path}: --vary and --gain need a function of the parameters; name one as "
                "FILE.py:FUNCTION"
            )
        check_device(config, note)
        plant, time = read_plant(path, note, with_cost=config.sample is None)
        if config.sample is not None:
            draw = functools.partial(_draw, n=len(plant["A"]))
            tasks = sweep.sample(draw, config.sample, seed=config.seed)
            return cls(plant, _off_the_tpu(tasks), config, time)
        if config.tasks is None and "Q" not in plant:
            raise InputError(f"{path}: has no Q, so give either --tasks FILE or --sample N")
        own = read_tasks(config.tasks, plant, note) if config.tasks else {"Q": plant["Q"][None]}
        if "Q" in own:
            plant.pop("Q", None)
        return cls(plant, as_tasks(own), config, time)

    @property
    def precision(self) -> str:
        if self.config.precision != "auto":
            return self.config.precision
        return "float32" if _on_tpu() else "float64"

    @property
    def x64(self) -> bool:
        """Whether the devices may be given 64 bits. Without, tasks are narrowed on the host."""
        return not _on_tpu()

    @property
    def slack(self) -> float:
        if self.config.slack is not None:
            return self.config.slack
        return 0.0 if self.time.discrete else _CONTINUOUS_SLACK

    @property
    def cpu_batch(self) -> int:
        """It depends on the plant alone, so a task has the same bits in a sweep of any length."""
        fitting = _CPU_BATCH_WORK / max(self.plant["B"].shape) ** 3
        return power_of_two_below(min(fitting, _MAX_CPU_BATCH))

    def identity(self) -> dict[str, Any]:
        """What decides the results. It holds no path, so the files may move between attempts."""
        return {
            **self._source(),
            **(self.time.as_json() if self.time.continuous else {}),
            "slack": self.slack,
            "norms": self.config.norms,
            "precision": self.precision,
        }

    def matrices_of(self, task: Task) -> tuple[dict[str, Any], Time]:
        """Return one task's plant and cost, as the user states them."""
        return self.plant | task, self.time

    def design(self, controller: str, task: Task) -> Any:
        return self._design(controller, *self._posed(task))

    def gain_error(self, controller: str) -> float:
        return gain_error(controller, self.precision, self.slack)

    def solve(self, task: Task) -> Task:
        """Return a row of the results. Its status is that of the first step that failed."""
        plant, Q = self._posed(task)
        safe, unsafe = (self._design(controller, plant, Q) for controller in CONTROLLERS)
        row = {"K_safe": safe.K, "K_unsafe": unsafe.K, "gamma": safe.gamma}
        statuses = [safe.status, unsafe.status]
        own = {"safe": safe.K, "unsafe": unsafe.K} if self.config.norms else {}
        if gains := own | self.fixed_gains():
            stack = jnp.stack([jnp.asarray(K, self.precision) for K in gains.values()])
            norm = closed_loop_norm(plant, Q, stack, discrete=self.time.discrete)
            for name, value, status in zip(gains, norm.value, norm.status, strict=True):
                row[f"norm_{name}"] = value
                # That a gain from elsewhere leaves this loop unstable is a result, not a failure.
                statuses.append(status if name in own else jnp.where(value == np.inf, 0, status))
        return row | {"status": functools.reduce(lambda a, b: jnp.where(a != 0, a, b), statuses)}

    def fixed_gains(self) -> dict[str, np.ndarray]:
        """Gains that are tested on every task, by the name of their column."""
        return {}

    def _source(self) -> dict[str, Any]:
        n, m = self.plant["B"].shape
        source = (
            {"seed": self.config.seed}
            if self.config.sample
            else {"task_file": self.tasks._identity()["sha256"][:16]}
        )
        plant = f"n = {n}, m = {m}, hash {digest(self.plant)[:16]}"
        return {"plant": plant, "tasks": len(self.tasks), **source}

    def _posed(self, task: Task) -> tuple[Plant, Array]:
        matrices, time = self.matrices_of(task)
        A, B, D, R, Q = (jnp.asarray(matrices[name], self.precision) for name in (*NAMES, "Q"))
        return Plant(*time.sampled(A, B, D), R), Q

    def _design(self, controller: str, plant: Plant, Q: Array) -> Any:
        (A, B, D, R), discrete = plant, self.time.discrete
        if controller == "safe":
            return sg.hinf(A, B, D, Q, R, slack=self.slack, discrete=discrete)
        return (sg.dare if discrete else sg.care)(A, B, Q, R)


def check_device(config: Config, note: Note) -> None:
    if _on_tpu() and config.precision == "float64":
        raise InputError(
            "a TPU cannot solve in float64; leave --precision out, or set JAX_PLATFORMS=cpu"
        )
    if _on_tpu() and config.precision == "auto":
        note("solving in float32, as a TPU has no float64")


def _on_tpu() -> bool:
    return jax.default_backend() == "tpu"


def _draw(key: Array, n: int) -> Task:
    # Always in float64, so that a task is the same in either precision.
    return {"Q": imitation_task(key, n, np.float64)}


def _off_the_tpu(tasks: sweep.Tasks) -> sweep.Tasks:
    try:
        return on_host(tasks) if _on_tpu() else tasks
    except RuntimeError:
        raise InputError(
            "--sample draws its tasks on the CPU, which JAX was told to leave out; "
            "set JAX_PLATFORMS=tpu,cpu"
        ) from None
