"""The vehicle's parameters and its equations of motion, and the checks on states and actions."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Float

from safegap_sims.quadcopter._body import GRAVITY, HALF_TURN_SLACK, STATES, Airframe, Body, rates

_MASS = 0.027
_TRAILING = {"mass": (), "arm": (), "inertia": (3,), "thrust": (), "efficiency": (4,), "wind": (3,)}
_POSITIVE = "positive and finite", lambda x: (x > 0) & (x < np.inf)
_RULES = {
    "efficiency": ("finite and not negative", lambda x: (x >= 0) & (x < np.inf)),
    "wind": ("finite", np.isfinite),
}


@jax.tree_util.register_pytree_with_keys_class
@dataclasses.dataclass(frozen=True, eq=False)
class Vehicle:
    """A quadcopter's parameters in SI units, as a pytree. The default is a Crazyflie 2.

    The fields' leading axes broadcast, and each field is stored with all of them. So a batch of
    vehicles goes whole to `Quadcopter`, `vmap` or `grad`.

    >>> import jax
    >>> from safegap_sims.quadcopter import Vehicle
    >>> loaded = Vehicle(mass=[0.027, 0.036])
    >>> print(*(f"{u:.3f}" for u in loaded.hover[:, 0]))
    0.000 0.309
    >>> climb = jax.grad(lambda vehicle: vehicle.dynamics([0] * 12, [0] * 4)[8])(Vehicle())
    >>> print(f"{climb.mass / 1000:.3f} m/s² a gram")
    -0.363 m/s² a gram
    """

    mass: Any = _MASS
    arm: Any = 0.0397
    """From the centre to each rotor, in an X."""
    inertia: Any = (1.4e-5, 1.4e-5, 2.17e-5)
    """`[..., 3]`, about the body's x, y and z."""
    thrust: Any = _MASS * GRAVITY
    """Of four sound rotors at zero action. It does not follow `mass`: a heavier vehicle sinks."""
    efficiency: Any = (1.0, 1.0, 1.0, 1.0)
    """`[..., 4]`, each rotor's share of its thrust. Zero stops it."""
    wind: Any = (0.0, 0.0, 0.0)
    """`[..., 3]`, the wind's force on the centre of mass, in the world's frame."""

    def __post_init__(self) -> None:
        fields = {name: _parameter(name, getattr(self, name)) for name in _TRAILING}
        batch = common_batch(
            **{n: x.shape[: x.ndim - len(_TRAILING[n])] for n, x in fields.items()}
        )
        for name, x in fields.items():
            library = jnp if isinstance(x, Tracer) else np
            object.__setattr__(self, name, library.broadcast_to(x, batch + _TRAILING[name]))

    @property
    def shape(self) -> tuple[int, ...]:
        """The leading axes."""
        return np.shape(self.mass)

    @property
    def hover(self) -> Float[Array, "... 4"]:
        """The action that hovers in still air. Above 1, the rotors cannot lift the vehicle."""
        share = self.mass * GRAVITY / self.thrust
        return 2 * (jnp.sqrt(jnp.asarray(share)[..., None] / jnp.asarray(self.efficiency)) - 1)

    def dynamics(
        self,
        state: ArrayLike | Sequence,
        action: ArrayLike | Sequence,
        gust: ArrayLike | Sequence | None = None,
    ) -> Float[Array, "... 12"]:
        """Return the state's derivative in time: the equations that both back ends integrate.

        Args:
            state: `[..., 12]`, the first entries of an observation.
            action: `[..., 4]`, which is clipped to [−1, 1].
            gust: `[..., 3]`, a force that is added to `wind`.
        """
        given = {"state": checked_state("state", state, STATES)}
        given["action"] = with_last_axes("action", action, 4)
        if gust is not None:
            given["gust"] = with_last_axes("gust", gust, 3)
        batch = common_batch(vehicle=self.shape, **{n: x.shape[:-1] for n, x in given.items()})
        dtype = jnp.result_type(*given.values(), 1.0)
        x, u, *w = (inward(a.astype(dtype), batch, 1) for a in given.values())
        frame = airframe(self, dtype, batch).in_gust(w[0] if w else None)
        return outward(jnp.stack(rates(Body.at(x), frame.forces(u), frame)), batch)

    def tree_flatten_with_keys(self) -> tuple[list[Any], None]:
        return [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in _TRAILING], None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: Sequence[Any]) -> "Vehicle":
        """Nothing is checked, as the leaves may be gradients or axes."""
        vehicle = object.__new__(cls)
        vars(vehicle).update(zip(_TRAILING, leaves, strict=True))
        return vehicle


def airframe(vehicle: Vehicle, dtype: DTypeLike, batch: tuple[int, ...] | None = None) -> Airframe:
    """Return one vehicle's scalars, or with `batch`, a vector of each that is not a constant."""

    def entries(name: str) -> tuple[Any, ...]:
        x, trailing = getattr(vehicle, name), len(_TRAILING[name])
        if isinstance(x, np.ndarray) and not vehicle.shape:
            return tuple(x.ravel().tolist())
        x = jnp.asarray(x, dtype)
        x = x if batch is None else inward(x, batch, trailing)
        return tuple(x) if trailing else (x,)

    (mass,), (arm,), inertia, (thrust,), efficiency, wind = map(entries, _TRAILING)
    return Airframe(mass, arm, inertia, tuple(thrust / 4 * share for share in efficiency), wind)


def inward(x: Array, batch: tuple[int, ...], trailing: int) -> Array:
    """Put a whole batch on one last axis, where it fills the vector lanes."""
    shape = x.shape[x.ndim - trailing :]
    flat = jnp.broadcast_to(x, (*batch, *shape)).reshape(int(np.prod(batch)), *shape)
    return jnp.moveaxis(flat, 0, -1)


def outward(x: Array, batch: tuple[int, ...]) -> Array:
    return jnp.moveaxis(x, -1, 0).reshape((*batch, *x.shape[:-1]))


def common_batch(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = " and ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise ValueError(f"the leading axes of {listed} do not broadcast") from None


def with_last_axes(name: str, value: ArrayLike | Sequence, *axes: int) -> Array:
    if (x := jnp.asarray(value)).shape[-len(axes) :] != axes:
        raise ValueError(f"{name} has shape {x.shape}, not [..., {', '.join(map(str, axes))}]")
    return x


def checked_state(name: str, value: ArrayLike | Sequence, *sizes: int) -> Array:
    """Refuse a constant attitude that is no rotation. A traced one gives NaN."""
    if (x := jnp.asarray(value)).shape[-1:] not in [(size,) for size in sizes]:
        wanted = " or ".join(f"[..., {size}]" for size in sizes)
        raise ValueError(f"{name} has shape {x.shape}, not {wanted}")
    if not _traced(value):
        sines = (np.asarray(value, float)[..., 3:6] ** 2).sum(-1) / 4
        if (sines > 1 + HALF_TURN_SLACK).any():
            raise ValueError(
                f"{name} has an attitude of length {2 * np.nanmax(sines) ** 0.5:.3g}, over 2; "
                "a turn by the angle θ has the attitude 2 sin(θ/2) times its axis"
            )
    return x


def _traced(value: Any) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(value))


def _parameter(name: str, value: Any) -> Any:
    try:
        x = jnp.asarray(value) if _traced(value) else np.array(value, float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be an array of numbers, not {value!r}") from None
    if _TRAILING[name] and x.shape[-1:] != _TRAILING[name]:
        raise ValueError(f"{name} has shape {x.shape}, not [..., {_TRAILING[name][0]}]")
    must, holds = _RULES.get(name, _POSITIVE)
    if isinstance(x, np.ndarray) and not holds(x).all():
        raise ValueError(f"{name} must be {must}, not {x[~holds(x)].flat[0]}")
    return x


CRAZYFLIE = airframe(Vehicle(), float)
