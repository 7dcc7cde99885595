"""The quadcopter as a kernel: open-loop flights of n steps. It needs the extra `quadcopter`."""

import numpy as np
from jax import Array

from safegap_sims.quadcopter import Quadcopter
from safegap_studies.tools.bench.kernels.kernel import Answers, Arrays, Kernel, relative_errors

# The Crazyflie 2, stated again so that the reference shares nothing with the simulator.
_GRAVITY, _MASS, _INERTIA = 9.81, 0.027, np.array([1.4e-5, 1.4e-5, 2.17e-5])
_LEVER, _DRAG = 0.0397 / np.sqrt(2), 7.94e-12 / 3.16e-10
_TORQUES = np.array([[1, -1, -1], [1, 1, 1], [-1, 1, -1], [-1, -1, 1]]) * [_LEVER, _LEVER, _DRAG]
_DT = 0.02


def _draw(rng: np.random.Generator, count: int, n: int) -> Arrays:
    """Draw starts, and plans that climb with a wobble too slight for a tumble."""
    climb = rng.uniform(0.1, 0.3, (count, 1, 1))
    return rng.uniform(-0.2, 0.2, (count, 3)), climb + 0.005 * rng.normal(size=(count, n, 4))


def _fly(start: Array, plan: Array) -> Answers:
    return Answers((Quadcopter(dt=_DT).fly(None, start, start, offsets=plan).path,))


def _errors(tasks: Arrays, found: Arrays) -> np.ndarray:
    """Compare the way flown with Newton's and Euler's equations, by Runge and Kutta's method."""
    start, plan = tasks
    state = np.zeros((len(start), 6, 3))
    state[:, 3:] = np.eye(3)
    way = [state[:, 0]]
    for action in plan.swapaxes(0, 1):
        thrusts = _MASS * _GRAVITY / 4 * (1 + action / 2) ** 2
        k1 = _rates(state, thrusts)
        k2 = _rates(state + _DT / 2 * k1, thrusts)
        k3 = _rates(state + _DT / 2 * k2, thrusts)
        state = state + _DT / 6 * (k1 + 2 * k2 + 2 * k3 + _rates(state + _DT * k3, thrusts))
        way.append(state[:, 0])
    return relative_errors((found[0] - start[:, None],), (np.stack(way, 1),))


def _rates(state: np.ndarray, thrusts: np.ndarray) -> np.ndarray:
    """A state's rows are the position, the velocity, the spin and the rotation matrix."""
    velocity, spin, R = state[:, 1], state[:, 2], state[:, 3:]
    acceleration = R[..., 2] * thrusts.sum(1, keepdims=True) / _MASS - [0, 0, _GRAVITY]
    spin_up = (thrusts @ _TORQUES - np.cross(spin, _INERTIA * spin)) / _INERTIA
    moving = np.stack([velocity, acceleration, spin_up], 1)
    return np.concatenate([moving, np.cross(R, spin[:, None])], 1)


# The simulator's step is of second order, and that error hides the rounding of either precision.
QUADCOPTER = Kernel(_draw, _fly, _errors, {"float64": 1e-3, "float32": 1e-3})
