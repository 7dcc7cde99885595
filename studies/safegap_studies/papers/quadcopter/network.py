"""The network that teachers and students share, and the two ways to put it in control."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

OBSERVATIONS, ACTIONS = 15, 4
# Position, attitude, velocity, spin and the way to the target, each at its usual size.
_SCALES = np.repeat(np.array([2, 1, 4, 10, 2], np.float32), 3)


class Pilot(nnx.Module):
    """Three ReLU layers with skips. Its output starts at zero, so an untrained teacher hovers."""

    def __init__(self, inputs: int, outputs: int, *, rngs: nnx.Rngs, width: int) -> None:
        self.first = nnx.Linear(inputs, width, rngs=rngs)
        self.layers = nnx.List([nnx.Linear(width, width, rngs=rngs) for _ in range(2)])
        self.last = nnx.Linear(width, outputs, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        x = jax.nn.relu(self.first(x))
        for layer in self.layers:
            x += jax.nn.relu(layer(x))
        return self.last(x)


def teacher_action(weights: Any, observation: Array) -> Array:
    return jnp.tanh(_apply(weights, _teacher_inputs(observation)))


def from_raw(weights: Any) -> Any:
    """Return the teacher that acts as these weights would on the observation itself."""
    unscale = np.diag(_SCALES)
    unscale[:3, 12:] = unscale[:3, :3]  # the target is the position plus the way to it
    first = weights["first"]["kernel"]
    kernel = first.replace(jnp.matmul(unscale, first.get_value(), precision="highest"))
    return nnx.merge_state(weights, nnx.State({"first": {"kernel": kernel}}))


class Flyer(NamedTuple):
    """A teacher or a student as data of one shape, so that they share compiled code."""

    weights: Any
    is_teacher: Any
    input_mean: Any
    input_scale: Any
    action_mean: Any
    action_scale: Any

    @classmethod
    def teacher(cls, weights: Any) -> "Flyer":
        shapes = (OBSERVATIONS, OBSERVATIONS, ACTIONS, ())
        return cls(weights, np.True_, *(np.ones(shape, np.float32) for shape in shapes))

    @classmethod
    def student(cls, parameters: Any, i: int) -> "Flyer":
        """Take one of the imitation trainer's students, whose task is the target."""
        weights, scaling = jax.tree.map(lambda leaf: np.asarray(leaf[i], np.float32), parameters)
        return cls(weights, np.False_, *scaling)

    def act(self, observation: Array) -> Array:
        standardised = (jnp.roll(observation, 3) - self.input_mean) / self.input_scale
        inputs = jnp.where(self.is_teacher, _teacher_inputs(observation), standardised)
        output = _apply(self.weights, inputs)
        student = output * self.action_scale + self.action_mean
        return jnp.where(self.is_teacher, jnp.tanh(output), student)


def _teacher_inputs(observation: Array) -> Array:
    return jnp.concatenate([observation[:12], observation[12:] - observation[:3]]) / _SCALES


def _apply(weights: Any, inputs: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return nnx.merge(_graph(len(weights["first"]["bias"].get_value())), weights)(inputs[None])[
            0
        ]


@functools.cache
def _graph(width: int) -> Any:
    shapes = nnx.eval_shape(lambda: Pilot(OBSERVATIONS, ACTIONS, rngs=nnx.Rngs(0), width=width))
    return nnx.graphdef(shapes)
