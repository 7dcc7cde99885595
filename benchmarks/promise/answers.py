"""safegap's answers, compiled as users do: under `jit`, and float32 without `jax_enable_x64`."""

import functools
import os
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import numpy as np

import safegap as sg

from . import cache
from .cache import Arrays
from .jobs import Job

_FIELDS = ("ok", "status", "differentiable", "X", "K", "Kw", "gamma", "gamma_lower", "value")
_DIFFERENTIATED = ("X", "K", "gamma", "value")
_EMITTERS = "xla_cpu_use_fusion_emitters"


def as_users_do(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jit` with XLA's usual emitters, which the tests turn off to compile sooner."""
    restored = _EMITTERS in os.environ.get("XLA_FLAGS", "")
    return jax.jit(function, compiler_options={_EMITTERS: True} if restored else None)


@functools.cache
def _compiled(job: Job, backend: str) -> Callable[[Arrays], dict[str, Any]]:
    """The back end is read when a solver is traced, so each has a function of its own."""

    def solve(problems: Arrays) -> dict[str, Any]:
        options: dict[str, Any] = {name: problems[name] for name in job.options}
        if job.solver.startswith("hinf"):
            options["discrete"] = job.discrete
        if job.information:
            options["information"] = job.information

        def call(*matrices: Any) -> Any:
            return getattr(sg, job.solver)(*matrices, **options)

        matrices = [problems[name] for name in job.matrices if name in problems]
        with mock.patch.dict(os.environ, SAFEGAP_BACKEND=backend):
            if job.derivative:
                moves = [problems["d" + name] for name in job.matrices if name in problems]
                result, change = jax.jvp(call, matrices, moves)
            else:
                result, change = call(*matrices), None
        found = {name: getattr(result, name, None) for name in _FIELDS}
        found |= {"d" + name: getattr(change, name, None) for name in _DIFFERENTIATED}
        return {name: x for name, x in found.items() if x is not None}

    return as_users_do(solve)


def answer(job: Job, problems: Arrays, backend: str, batch: int = 128) -> Arrays:
    """The result's fields, and `dX` for X's derivative. Every call has `batch` tasks."""
    names = [name for name in job.matrices if name != "S" or problems[name].any()]
    names += ["d" + name for name in names if job.derivative] + job.options
    wanted, count, blocks = {name: problems[name] for name in names}, len(problems["A"]), []
    with jax.enable_x64(problems["A"].dtype == np.float64):
        for start in range(0, count, batch):
            chosen = np.resize(np.arange(start, min(start + batch, count)), batch)
            blocks.append(jax.device_get(_compiled(job, backend)(cache.rows(wanted, chosen))))
    return cache.rows(cache.joined(blocks), slice(count))


def status_name(status: int) -> str:
    return sg.Status(status).name
