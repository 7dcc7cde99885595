"""A model with a grid of its parameters, and the gains that are tested all over it."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np

import safegap as sg
from safegap import sweep
from safegap.sweep import digest
from safegap_studies.errors import InputError
from safegap_studies.inputs import UNNAMED, check_memory, read_arrays
from safegap_studies.plants import Model, OwnPlant, Time
from safegap_studies.runs import compiled_quickly
from safegap_studies.tools.sweep.config import Config
from safegap_studies.tools.sweep.model.axes import Axis, parse_axes
from safegap_studies.tools.sweep.problem import CONTROLLERS, Note, Problem, Task, check_device


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelProblem(Problem):
    """`plant` is the nominal plant, and a task is a point of the grid."""

    model: Model
    axes: tuple[Axis, ...]
    nominal: dict[str, float]
    """The defaults of the parameters that vary."""
    gains: dict[str, np.ndarray]
    """`nominal_safe`, `nominal_unsafe`, and the user's own `gain`."""

    @classmethod
    def read(cls, path: Path, config: Config, note: Note) -> "ModelProblem":
        axes = parse_axes(word for group in config.vary for word in group)
        if not axes:
            raise InputError(
                f"{path}: a model's tasks are its parameters; give --vary NAME=LOW:HIGH:COUNT"
            )
        check_device(config, note)
        check_memory(8 * sum(axis.count for axis in axes), "--vary")
        model = Model.load(str(path))
        nominal = model.nominal_values(axis.name for axis in axes)
        plant, time = model.nominal()
        own = {"gain": _read_gain(config.gain, plant["B"].shape[::-1])} if config.gain else {}
        tasks = sweep.grid(**{axis.name: axis.values for axis in axes})
        problem = cls(plant, tasks, config, time, model=model, axes=axes, nominal=nominal, gains={})
        with jax.enable_x64(problem.x64):
            jax.eval_shape(lambda task: problem.matrices_of(task)[0], nominal)
            return dataclasses.replace(problem, gains=_nominal_gains(problem) | own)

    @property
    def x64(self) -> bool:
        """The model's own arithmetic follows the precision too."""
        return self.precision == "float64"

    def matrices_of(self, task: Task) -> tuple[dict[str, Any], Time]:
        return self.model.at(task, OwnPlant(self.plant, self.time))

    def fixed_gains(self) -> dict[str, np.ndarray]:
        return self.gains

    def point(self, index: int) -> dict[str, float]:
        places = np.unravel_index(index, [axis.count for axis in self.axes])
        return {a.name: float(a.values[i]) for a, i in zip(self.axes, places, strict=True)}

    def _source(self) -> dict[str, Any]:
        n, m = self.plant["B"].shape
        return {
            "model": f"{self.model.reference.rpartition(':')[2]}, n = {n}, m = {m}",
            "vary": " ".join(map(str, self.axes)),
            "nominal": " ".join(f"{name}={value!r}" for name, value in self.nominal.items()),
            "tasks": len(self.tasks),
        } | ({"gain": f"hash {digest(self.gains['gain'])[:16]}"} if "gain" in self.gains else {})


def _nominal_gains(problem: ModelProblem) -> dict[str, np.ndarray]:
    alone = Problem(problem.plant, problem.tasks, problem.config, problem.time)
    matrices = {name: m.astype(problem.precision) for name, m in problem.plant.items()}
    gains = {}
    with compiled_quickly(len(problem.plant["A"])):
        for controller in CONTROLLERS:
            design = jax.jit(functools.partial(alone.design, controller))(matrices)
            if (status := sg.Status(int(design.status))) != sg.Status.OK:
                needs_slack = status == sg.Status.NEEDS_SLACK
                advice = "the least γ needs infinite gain; give --slack 0.1" * needs_slack
                raise InputError(
                    f"{problem.model.reference}: has no {controller} controller at its defaults "
                    f"({status.name}): {advice or status.advice}"
                )
            gains[f"nominal_{controller}"] = np.asarray(design.K)
    return gains


def _read_gain(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    file = read_arrays(path, ["K"])
    name = UNNAMED if file.names == (UNNAMED,) else "K"
    K = file.get(name)
    if K.shape != shape and (K.ndim > 1 or min(shape) > 1 or np.prod(K.shape) != max(shape)):
        hint = " (is it transposed?)" * (K.shape == shape[::-1])
        raise InputError(
            f"{file.where(name)}: has shape {K.shape}, but u = −K x needs {shape}{hint}; correct it"
        )
    if not np.isfinite(K := K[...].reshape(shape)).all():
        raise InputError(f"{file.where(name)}: holds {K[~np.isfinite(K)][0]}; make it finite")
    return K
