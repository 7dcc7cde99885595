"""The simulator's vehicle: separate scalars, which `vmap` turns into whole vectors."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

GRAVITY = 9.81
DRAG_PER_THRUST = 7.94e-12 / 3.16e-10
"""A rotor's drag torque over its thrust, in metres."""
ROTORS = ((1, 1, -1), (-1, 1, 1), (-1, -1, -1), (1, -1, 1))
"""Each rotor's x and y in levers, and the sign of its drag torque."""
STATES = 12
HALF_TURN_SLACK = 1e-5
"""How far rounding may carry the squared sine of half an attitude's angle past 1."""

Scalar = Array | float


class Body(NamedTuple):
    """A rigid body's state."""

    position: tuple[Array, ...]
    rotation: tuple[Array, ...]
    """A unit quaternion (w, x, y, z), from the body's frame to the world's."""
    velocity: tuple[Array, ...]
    spin: tuple[Array, ...]
    """The angular velocity in the body's frame."""

    @classmethod
    def of(cls, q: Sequence[Array] | Array, qd: Sequence[Array] | Array) -> "Body":
        x, v = tuple(q), tuple(qd)
        return cls(x[:3], x[3:], v[:3], v[3:])

    @classmethod
    def at(cls, state: Array) -> "Body":
        """From the twelve entries of `state`, or at rest from the first three."""
        if len(state) == 3:
            zero = jnp.zeros_like(state[0])
            return cls(tuple(state), (zero + 1, zero, zero, zero), (zero,) * 3, (zero,) * 3)
        x, y, z = state[3:6] / 2
        square = 1 - (x * x + y * y + z * z)
        w = jnp.sqrt(jnp.where((square < 0) & (square > -HALF_TURN_SLACK), 0, square))
        return cls(tuple(state[:3]), (w, x, y, z), tuple(state[6:9]), tuple(state[9:]))

    def state(self) -> list[Array]:
        # Twice the quaternion's vector part is roll, pitch and yaw to first order, with no poles.
        w, *axis = self.rotation
        attitude = [jnp.where(w < 0, -2 * x, 2 * x) for x in axis]
        return [*self.position, *attitude, *self.velocity, *self.spin]

    def coordinates(self) -> tuple[Array, Array]:
        """Return Brax's q and qd."""
        return jnp.stack(self.position + self.rotation), jnp.stack(self.velocity + self.spin)


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True)
class Airframe:
    """A `Vehicle`'s numbers. Python's floats are no leaves, and so compile as constants."""

    mass: Scalar
    arm: Scalar
    inertia: tuple[Scalar, ...]
    thrusts: tuple[Scalar, ...]
    """Each rotor's, at zero action."""
    wind: tuple[Scalar, ...]

    @property
    def lever(self) -> Scalar:
        """A rotor's distance from the x and from the y axis."""
        return self.arm / math.sqrt(2)

    def forces(self, action: Array) -> tuple[Array, ...]:
        """Thrust goes with the square of a rotor's speed, which is `1 + u/2` times that at zero."""
        pairs = zip(self.thrusts, action, strict=True)
        return tuple(thrust * (1 + jnp.clip(u, -1, 1) / 2) ** 2 for thrust, u in pairs)

    def in_gust(self, gust: Array | None) -> "Airframe":
        if gust is None:
            return self
        wind = tuple(steady + more for steady, more in zip(self.wind, gust, strict=True))
        return dataclasses.replace(self, wind=wind)

    def tree_flatten(self) -> tuple[list[Any], tuple[float | None, ...]]:
        numbers = self.mass, self.arm, *self.inertia, *self.thrusts, *self.wind
        constants = tuple(x if isinstance(x, float) else None for x in numbers)
        return [None if isinstance(x, float) else x for x in numbers], constants

    @classmethod
    def tree_unflatten(cls, constants: Sequence[float | None], leaves: Sequence[Any]) -> "Airframe":
        x = tuple(leaf if c is None else c for c, leaf in zip(constants, leaves, strict=True))
        return cls(x[0], x[1], x[2:5], x[5:9], x[9:])


def rates(body: Body, forces: Sequence[Array], frame: Airframe) -> list[Array]:
    """Newton's and Euler's equations: the derivative in time of `body.state()`, for w ≥ 0."""
    (w, x, y, z), (p, q, r), (Ix, Iy, Iz) = body.rotation, body.spin, frame.inertia
    lift, roll, pitch, yaw = _mixed(forces)
    up = 2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)
    ax, ay, az = ((lift * e + push) / frame.mass for e, push in zip(up, frame.wind, strict=True))
    return [
        *body.velocity,
        *(w * p + y * r - z * q, w * q + z * p - x * r, w * r + x * q - y * p),
        *(ax, ay, az - GRAVITY),
        (frame.lever * roll + (Iy - Iz) * q * r) / Ix,
        (frame.lever * pitch + (Iz - Ix) * r * p) / Iy,
        (DRAG_PER_THRUST * yaw + (Ix - Iy) * p * q) / Iz,
    ]


def kicked(body: Body, forces: Sequence[Array], frame: Airframe, dt: float, gravity: float) -> Body:
    """Apply the impulses of the rotors, the wind, the gyroscopic term and `gravity` over `dt`."""
    (w, x, y, z), (vx, vy, vz), (p, q, r) = body.rotation, body.velocity, body.spin
    (lift, roll, pitch, yaw), (Ix, Iy, Iz) = _mixed(forces), frame.inertia
    gain = dt / frame.mass * lift
    velocity = (
        vx + gain * 2 * (x * z + w * y),
        vy + gain * 2 * (y * z - w * x),
        vz + gain * (1 - 2 * (x * x + y * y)) - dt * gravity,
    )
    pushed = (_plus(v, dt / frame.mass * f, 1.0) for v, f in zip(velocity, frame.wind, strict=True))
    # Euler's equations turn the spin of a symmetric body about its axis. The implicit midpoint rule
    # does that without changing its length, where an explicit step would blow up a fast tumble.
    # What a body that is not symmetric adds to r comes half before that turn and half after.
    p_free = p + dt / 2 * frame.lever / Ix * roll
    q_free = q + dt / 2 * frame.lever / Iy * pitch
    skew = dt / 2 * (Ix - Iy) / Iz
    r_middle = _plus(r + dt / 2 * DRAG_PER_THRUST / Iz * yaw, skew, p * q)
    p_turn = dt / 2 * (Iz / Ix - Iy / Ix) * r_middle
    q_turn = p_turn if _is_zero(skew) else dt / 2 * (Iz / Iy - Ix / Iy) * r_middle
    twice = 2 / (1 + p_turn * q_turn)
    p_end, q_end = twice * (p_free - p_turn * q_free) - p, twice * (q_free + q_turn * p_free) - q
    spin = p_end, q_end, _plus(2 * r_middle - r, skew, p_end * q_end - p * q)
    return body._replace(velocity=tuple(pushed), spin=spin)


def _mixed(forces: Sequence[Array]) -> tuple[Array, ...]:
    """The lift, and the sums of thrusts that roll, pitch and yaw the vehicle."""
    f0, f1, f2, f3 = forces
    return f0 + f1 + f2 + f3, f0 + f1 - f2 - f3, f1 + f2 - f0 - f3, f1 + f3 - f0 - f2


def _plus(total: Array, factor: Scalar, term: Scalar) -> Array:
    """XLA keeps a product with a constant zero, in case the term is not finite."""
    return total if _is_zero(factor) else total + factor * term


def _is_zero(x: Scalar) -> bool:
    return isinstance(x, float) and x == 0
