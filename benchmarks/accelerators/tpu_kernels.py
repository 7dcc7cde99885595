"""The kernels that must compile for a TPU, and their limits. All are float32 unless named so."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

import safegap as sg
from safegap import bon, lipschitz, sweep
from safegap.sweep import on_host
from safegap.sweep._program import Program
from safegap_sims.linear import imitation_task
from safegap_studies.tools.sweep import Config
from safegap_studies.tools.sweep.problem import Problem

_TASKS, _POOLS, _CANDIDATES, _SAMPLES = 2**16, 2**8, 2**10, 100_000
_SHAPES = {"A": (4, 4), "B": (4, 2), "C": (2, 4), "D": (4, 2), "Q": (4, 4), "R": (2, 2)}

Built = tuple[Callable[..., Any], list[Any]]
"""A function, and the shapes of its arguments."""


class Kernel(NamedTuple):
    name: str
    build: Callable[[], Built]
    tasks: int
    operations: int
    """The most that its lowered program may hold: about a tenth more than it does with JAX 0.10."""
    seconds: int = 60
    """The most CPU-seconds that compiling it may take. It is a target, not a past measurement."""
    x64: bool = False


def _solver(function: Callable[..., Any], operands: str) -> Built:
    return function, [jax.ShapeDtypeStruct((_TASKS, *_SHAPES[x]), np.float32) for x in operands]


def _dare_gradient(*matrices: Array) -> Any:
    return jax.grad(lambda x: sg.dare(*x).K.sum())(matrices)


def _curve(dtype: type) -> Built:
    def curve(reward: Array, unsafe: Array, feasible: Array) -> bon.Curve:
        return bon.curve(reward, 2 ** np.arange(11), unsafe=unsafe, feasible=feasible)

    return curve, [jax.ShapeDtypeStruct((_POOLS, _CANDIDATES), x) for x in (dtype, bool, bool)]


def _pairwise() -> Built:
    return lipschitz.pairwise, [jax.ShapeDtypeStruct((_SAMPLES, n), np.float32) for n in (16, 8)]


def _sweep_step() -> Built:
    """What a device runs for `safegap sweep --sample`: two designs and their norms."""
    plant = {name: np.eye(*_SHAPES[name]) for name in "ABDR"}
    tasks = on_host(sweep.sample(lambda key: {"Q": imitation_task(key, 4, np.float64)}, _TASKS))
    problem = Problem(plant, tasks, Config(sample=_TASKS, precision="float32"))
    program = Program(problem.solve, tasks, None)
    costs = jax.ShapeDtypeStruct((_TASKS, 4, 4), np.float32)
    return program.sweep_batch, [list(program.traced.consts), [costs]]


_of = functools.partial
KERNELS = (
    Kernel("dare", _of(_solver, sg.dare, "ABQR"), _TASKS, 5_500),
    Kernel("dare, gradient", _of(_solver, _dare_gradient, "ABQR"), _TASKS, 6_300, 90),
    Kernel("care", _of(_solver, sg.care, "ABQR"), _TASKS, 5_200),
    Kernel("dlyap", _of(_solver, sg.dlyap, "AQ"), _TASKS, 1_700),
    Kernel("hinf", _of(_solver, sg.hinf, "ABDQR"), _TASKS, 11_800),
    Kernel("hinf_norm", _of(_solver, sg.hinf_norm, "ABC"), _TASKS, 5_300),
    Kernel("bon.curve", _of(_curve, np.float32), _POOLS, 450),
    Kernel("bon.curve, x64 on", _of(_curve, np.float32), _POOLS, 450, x64=True),
    Kernel("bon.curve, float64", _of(_curve, np.float64), _POOLS, 460, x64=True),
    Kernel("pairwise", _pairwise, _SAMPLES, 490),
    Kernel("pairwise, x64 on", _pairwise, _SAMPLES, 490, x64=True),
    Kernel("sweep step", _sweep_step, _TASKS, 29_000, 180),
)
