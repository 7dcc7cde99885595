"""The only module that imports Brax, and the steps of its two pipelines."""

import contextlib
import functools
import io
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from safegap_sims.quadcopter import _mjcf, _scalars
from safegap_sims.quadcopter._airspace import Airspace
from safegap_sims.quadcopter._body import GRAVITY, Airframe, Body, kicked
from safegap_sims.quadcopter._system import with_body

try:
    with contextlib.redirect_stdout(io.StringIO()):  # MJX prints that it found no Warp
        from brax import base, math
        from brax.envs import register_environment
        from brax.envs.base import PipelineEnv, State
        from brax.io import html, mjcf
        from brax.mjx import pipeline as mjx
        from brax.spring import pipeline as spring
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"the quadcopter needs {error.name}; in the clone, run: pip install '.[quadcopter]'",
        name=error.name,
    ) from None

__all__ = ["PipelineEnv", "State", "register_environment"]

Step = Callable[[Body, Sequence[Array], Airframe], Body]
"""Advances a body under its four thrusts."""


def load(model: str) -> Any:
    with warnings.catch_warnings(), jax.ensure_compile_time_eval():
        warnings.filterwarnings("ignore", "Brax System, pip.*not actively being maintained")
        return mjcf.loads(model)


def system(dt: float) -> Any:
    """Return the vehicle's Brax system, in JAX's default precision."""
    return _system(dt, jnp.result_type(float))


@functools.cache
def _system(dt: float, _precision: Any) -> Any:
    # Brax's validator reads fields that MuJoCo 4 dropped. It skips a system without `mj_model`.
    return load(_mjcf.model(dt)).replace(mj_model=None)


def visible_system(dt: float, airspace: Airspace) -> Any:
    """Return the system among its zones, with the `mj_model` that Brax's viewers need."""
    return load(_mjcf.model(dt, airspace))


@functools.cache
def spring_step(dt: float, *, unroll: bool = True) -> Step:
    """Return a step of the `spring` pipeline. Unrolled, it does the same arithmetic on scalars.

    That pipeline has neither motors on a free body nor a gyroscopic term, so they act as impulses.
    Half come before its step and half after, which is second order. With all of them before, the
    pose runs half a step ahead, and a pilot that learned so clips walls on `mjx`. Between the
    impulses the body coasts, which is the same for every vehicle.
    """

    def coast(coordinates: Array) -> Array:
        with jax.numpy_rank_promotion("allow"):
            sys = system(dt).replace(nu=0)  # its motors are for `mjx`
            state = spring.init(sys, coordinates[:7], coordinates[7:])
            state = spring.step(sys, state, jnp.zeros(0))
        return jnp.concatenate([state.q, state.qd])

    def on_arrays(scalars: Sequence[Array]) -> list[Array]:
        return list(coast(jnp.stack(scalars)).astype(scalars[0].dtype))

    advance = on_arrays
    if unroll:
        try:
            advance = _scalars.unrolled(coast, 13)
        except NotImplementedError as error:
            warnings.warn(f"the quadcopter is slower on this JAX: {error}", stacklevel=3)

    def step(body: Body, forces: Sequence[Array], frame: Airframe) -> Body:
        # Brax applies a whole step of gravity first, so half of it is moved to the end.
        moved = advance(jax.tree.leaves(kicked(body, forces, frame, dt / 2, -GRAVITY)))
        return kicked(Body.of(moved[:7], moved[7:]), forces, frame, dt / 2, GRAVITY)

    return jax.jit(_fenced(step) if unroll else step)


def _fenced(step: Step) -> Step:
    """Keep a loop's slicing out of the step's kernels, which XLA would then not vectorise on a CPU.

    Only control flow stops that fusion, so the step is a branch that is always taken. A gradient
    repeats the step, which costs less than storing its hundred intermediate values.
    """

    def fenced(*arguments: Any) -> Body:
        if jax.default_backend() != "cpu":
            return step(*arguments)
        return lax.cond(lax.optimization_barrier(True), step, lambda body, *_: body, *arguments)

    return jax.checkpoint(fenced, prevent_cse=False)


@functools.cache
def mjx_step(dt: float) -> Step:
    """Return a Runge-Kutta step, in which MuJoCo also applies the rotors."""

    @jax.custom_jvp
    def step(body: Body, forces: Sequence[Array], frame: Airframe) -> Body:
        sys, dtype = with_body(system(dt), frame), body.position[0].dtype
        q, qd, control = (x.astype(float) for x in (*body.coordinates(), jnp.stack(forces)))
        with jax.numpy_rank_promotion("allow"):
            state = mjx.step(sys, mjx.init(sys, q, qd), control)
        return Body.of(state.q.astype(dtype), state.qd.astype(dtype))

    @step.defjvp
    def refuse(*_: Any) -> Any:
        raise ValueError(
            "mjx has wrong derivatives at zero spin; differentiate on backend='spring'"
        )

    return jax.jit(step)


def pipeline_state(body: Body) -> base.State:
    q, qd = body.coordinates()
    x = base.Transform(pos=q[None, :3], rot=q[None, 3:])
    xd = base.Motion(ang=math.rotate(qd[3:], q[3:])[None], vel=qd[None, :3])
    return base.State(q=q, qd=qd, x=x, xd=xd, contact=None)


def viewer(scene: str, positions: np.ndarray, rotations: np.ndarray) -> str:
    """Return Brax's page for bodies whose poses are given as [time, body, ...]."""
    frames: list[Any] = [
        types.SimpleNamespace(x=base.Transform(pos=pos, rot=rot))
        for pos, rot in zip(positions, rotations, strict=True)
    ]
    return html.render(load(scene), frames, height="100vh", colab=False)
