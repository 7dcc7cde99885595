"""The `--plant` of a study, which asks its paper's question of a user's own system."""

import dataclasses
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

import safegap as sg
from safegap.sweep import digest
from safegap_sims.linear import Plant
from safegap_studies.errors import InputError
from safegap_studies.plants._file import read_plant
from safegap_studies.plants._matrices import NAMES, OwnPlant
from safegap_studies.plants._model import Model, names_a_model
from safegap_studies.runs import Run

C = TypeVar("C")


def sized_to_plant(config: C, most_states: int) -> C:
    """Check the config's `plant`, if it has one, and set its `n` to that plant's."""
    fields: Any = config
    if (path := fields.plant) is None:
        return config
    own = _read(path, lambda message: print(f"safegap: note: {message}", file=sys.stderr))
    if (n := len(own.matrices["A"])) > most_states:
        raise InputError(
            f"{path}: has {n} states, over this study's {most_states}; reduce the model"
        )
    if not own.time.discrete:
        raise InputError(
            f"{path}: is in continuous time; the paper's teachers need steps, so add a dt"
        )
    A, B, _, R = _in_steps(own)
    if (status := sg.Status(int(sg.dare(A, B, np.eye(n), R).status))) != sg.Status.OK:
        raise InputError(f"{path}: has no LQR gain for Q = I ({status.name}): {status.advice}")
    return dataclasses.replace(fields, n=n)


def plant_of_run(path: Path, run: Run) -> Plant:
    """Return the plant in discrete time. A run does not resume with another."""
    own = _read(path, lambda _: None)
    hold = np.array([own.time.dt if own.time.held else 0.0])
    version = digest([*(own.matrices[name] for name in NAMES), hold])[:16]
    if run.record.setdefault("plant_version", version) != version:
        raise InputError(f"{path}: has changed since this run began; choose another --out")
    return _in_steps(own)


def _read(path: Path, note: Callable[[str], None]) -> OwnPlant:
    if names_a_model(path):
        return Model.load(str(path)).nominal(with_cost=False)
    return read_plant(path, note, with_cost=False)


def _in_steps(own: OwnPlant) -> Plant:
    A, B, D, R = (jnp.asarray(own.matrices[name]) for name in NAMES)
    return jax.device_get(Plant(*own.time.sampled(A, B, D), R))
