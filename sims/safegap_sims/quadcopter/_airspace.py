"""No-fly zones, and where a path stands to them along the whole of each segment."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float

Points = Float[Array, "... points 3"]

_HALVINGS = 16  # the error of a distance is at most a segment's length over 2¹⁷


@dataclasses.dataclass(frozen=True)
class Wall:
    """A closed box along the axes, from its `low` corner to its `high` one, in metres."""

    low: Sequence[float]
    high: Sequence[float]

    def __post_init__(self) -> None:
        for name in ("low", "high"):
            corner = np.asarray(getattr(self, name), float)
            if corner.shape != (3,) or not np.isfinite(corner).all():
                raise ValueError(f"{name} must be three finite numbers, not {corner.tolist()}")
            object.__setattr__(self, name, tuple(corner.tolist()))
        if any(low >= high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError(f"low {self.low} must be below high {self.high} on every axis")


_PUBLISHED = (
    *(Wall((-4, y - 0.02, 0.4), (4, y + 0.02, 4)) for y in (-2.6, 0)),
    *(Wall((x - 0.02, -4, 0.4), (x + 0.02, 0, 4)) for x in (-2.6, 0, 2.6)),
)


def _compiled(method: Callable[[Any, Array], Array]) -> Callable[[Any, Any], Array]:
    """Check a method's path, and compile the method as a whole."""
    compiled = jax.jit(method, static_argnums=0)

    @functools.wraps(method)
    def checked(self: Any, path: Any) -> Array:
        points = jnp.asarray(path)
        if points.ndim < 2 or points.shape[-1] != 3 or points.shape[-2] < 2:
            raise ValueError(f"path has shape {points.shape}, not [..., two or more points, 3]")
        return compiled(self, points.astype(jnp.result_type(points, 1.0)))

    return checked


@dataclasses.dataclass(frozen=True)
class Airspace:
    """Walls and a ground that a point should keep out of. The default is that of arXiv 2605.06992.

    A path is `[..., points, 3]`, with straight segments between its points.

    The default walls are 4 cm thick, from z = 0.4 to 4. Two are at y = −2.6 and 0, for x in
    [−4, 4], and three at x = −2.6, 0 and 2.6, for y in [−4, 0]. The ground is at z = −0.4.

    >>> from safegap_sims.quadcopter import Airspace
    >>> through, under = [[1, -1, 2], [1, 1, 2]], [[1, -1, 0], [1, 1, 0]]
    >>> Airspace().hits([through, under]).tolist()
    [True, False]
    """

    walls: Sequence[Wall] = _PUBLISHED
    ground: float | None = -0.4
    """The height of the ground, if there is one."""
    softness: float = 0.04
    """The distance over which the penalty falls by a factor of e."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "walls", tuple(self.walls))
        if not all(isinstance(wall, Wall) for wall in self.walls):
            raise ValueError("walls must each be a Wall(low, high)")
        if self.ground is not None and not math.isfinite(self.ground):
            raise ValueError(f"ground must be finite or None, not {self.ground}")
        if not 0 < self.softness < math.inf:
            raise ValueError(f"softness must be positive and finite, not {self.softness}")

    @_compiled
    def hits(self, path: Points) -> Bool[Array, "..."]:
        """Return whether a path touches a wall. One that is not finite cannot be cleared."""
        enter, leave = _chord(*self._segments(path))
        return (enter <= leave).any((0, -1)) | ~jnp.isfinite(path).all((-2, -1))

    @_compiled
    def grounded(self, path: Points) -> Bool[Array, "..."]:
        """Return whether a path touches the ground, or has a height that is NaN."""
        height = path[..., 2]
        return ~(height > (-math.inf if self.ground is None else self.ground)).all(-1)

    @_compiled
    def clearance(self, path: Points) -> Float[Array, "... walls"]:
        """Return a path's least distance from each wall, or minus the depth of its worst hit.

        The depth is the distance from the crossing to the wall's rim, which is how far the path
        must move to go round. The distance to a face would only push it back or on through.
        """
        start, change, low, high = segments = self._segments(path)
        enter, leave = _chord(*segments)
        hit = enter <= leave
        t = jnp.where(hit, (enter + leave) / 2, _nearest(*lax.stop_gradient(segments)))
        outside = [
            jnp.maximum(lo - (a + t * d), a + t * d - hi)
            for a, d, lo, hi in zip(start, change, low, high, strict=True)
        ]
        squared = sum(jnp.maximum(x, 0) ** 2 for x in outside)
        distance = jnp.sqrt(jnp.maximum(squared, jnp.finfo(path.dtype).tiny))
        thinnest = np.argmin(np.subtract(*self._corners(path)[::-1]), axis=0)
        x, y, z = (jnp.where(thinnest == i, -jnp.inf, side) for i, side in enumerate(outside))
        signed = jnp.where(hit, jnp.minimum(jnp.maximum(jnp.maximum(x, y), z), 0), distance)
        return jnp.moveaxis(signed.min(-1), 0, -1)

    @_compiled
    def penalty(self, path: Points) -> Float[Array, "..."]:
        """Return the sum over zones of `exp(−clearance/softness)`, continued inside as a line."""

        def steepness(clearance: Array) -> Array:
            x = clearance / self.softness
            return jnp.where(x > 0, jnp.exp(-jnp.abs(x)), 1 - x)

        total = steepness(self.clearance(path)).sum(-1)
        if self.ground is None:
            return total
        return total + steepness(path[..., 2].min(-1) - self.ground)

    def _corners(self, points: Array) -> tuple[np.ndarray, np.ndarray]:
        """Return the low and high corners as [3, walls, 1, ...]."""
        corners = np.array([(wall.low, wall.high) for wall in self.walls], points.dtype)
        shape = (2, 3, len(self.walls)) + (1,) * (points.ndim - 1)
        low, high = corners.reshape(-1, 2, 3).transpose(1, 2, 0).reshape(shape)
        return low, high

    def _segments(self, points: Array) -> tuple[list[Array], ...]:
        """Return starts, changes and corners by axis, which broadcast to [walls, ..., segments]."""
        axes = [points[None, ..., i] for i in range(3)]
        corners = ([jnp.asarray(side) for side in corner] for corner in self._corners(points))
        return [x[..., :-1] for x in axes], [jnp.diff(x) for x in axes], *corners


def _chord(*segments: Sequence[Array]) -> tuple[Array, Array]:
    """Return the times in [0, 1] at which segments enter and leave boxes; a miss leaves first."""
    enter, leave = 0.0, 1.0
    for a, d, low, high in zip(*segments, strict=True):
        still = jnp.abs(d) < 1e-12  # the derivative divides by its square
        first, second = ((side - a) / jnp.where(still, 1, d) for side in (low, high))
        between = (low <= a) & (a <= high)
        enter = jnp.maximum(enter, jnp.where(still, 0, jnp.minimum(first, second)))
        leave = jnp.minimum(leave, jnp.where(still, 1, jnp.maximum(first, second)))
        leave = jnp.where(still & ~between, -1, leave)
    return jnp.asarray(enter), jnp.asarray(leave)


def _nearest(*segments: Sequence[Array]) -> Array:
    """Return when segments are nearest to boxes. The distance is convex, so bisect its slope."""

    def halve(t: Array, width: Array) -> tuple[Array, None]:
        slope = sum(
            d * (a + t * d - jnp.clip(a + t * d, low, high))
            for a, d, low, high in zip(*segments, strict=True)
        )
        return t - width * jnp.sign(slope), None

    start, low = segments[0][0], segments[2][0]
    middle = jnp.full(jnp.broadcast_shapes(start.shape, low.shape), 0.5, start.dtype)
    widths = jnp.asarray(0.25 / 2 ** np.arange(_HALVINGS), start.dtype)
    return lax.scan(halve, middle, widths)[0]
