"""Finding the steepest of all pairs, a tile of pairs at a time.

A pair beats the best squared slope L so far if `‖Δy‖² − L‖Δx‖² > 0`. Expanded into inner products,
that is one matrix product for a whole tile. The expansion cancels on close pairs, so it only
screens, with a bound on its own rounding error added: first in float32, which is twice as fast,
and again in float64 if that leaves many suspects. Those that remain are measured directly.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike


class _Tiling(NamedTuple):
    """The sizes that suit a kind of device."""

    least: int
    """The side of a tile, unless there are fewer samples."""
    most: int
    """Its side among many samples."""
    strip: int
    """How many suspect rows of a tile are measured together."""
    by_entry: bool
    """Whether a distance is summed in a loop over the entries, or in one reduction."""


# A tile's product stays in cache, and a strip's sums in the first level of it. XLA vectorises the
# loop over entries, which makes it over twice as fast as the reduction.
_CPU = _Tiling(least=512, most=1024, strip=8, by_entry=True)
# The host waits for the test of every loop, so each step must hold much work.
_ACCELERATOR = _Tiling(least=4096, most=4096, strip=256, by_entry=False)

UNSCREENED = 256
"""Up to this many samples, measuring every pair takes less time than the screens would."""
_TILES_ACROSS = 16
"""Half of each tile on the diagonal is wasted, so tiles grow only once there are this many."""
_FIRST_STRIPS = 4
"""These are measured before any screen, so that the first one has a slope to beat."""
_MANY_SUSPECTS = 0.125
"""Measuring this share of a tile takes about as long as screening it in float64."""
_OUT_OF_REACH = 1e30
"""A squared norm that makes a sample lose in any screen, and is finite in float32."""


class _Best(NamedTuple):
    """The strip that holds the steepest pair so far."""

    level: Array
    """That pair's squared slope, or −1 if there is none yet."""
    slopes: Array
    """The squared slopes of the whole strip."""
    rows: Array
    """The sample of each of its rows."""
    column: Array
    """The sample of its first column."""


class _Progress(NamedTuple):
    row: Array
    """The first sample of the tile's rows."""
    column: Array
    """The first sample of its columns, which is never before that."""
    suspects: Array
    """For each row of the tile, whether it is still to be measured."""
    best: _Best


def steepest_pair(x: Array, y: Array, valid: Array) -> Array:
    """Return the indices of the pair, or −1s. Each row of x and y is a sample, 0 if not valid."""
    return lax.platform_dependent(
        x,
        y,
        valid,
        cpu=functools.partial(_steepest_pair, _CPU),
        default=functools.partial(_steepest_pair, _ACCELERATOR),
    )


def _steepest_pair(tiling: _Tiling, x: Array, y: Array, valid: Array) -> Array:
    count, strip = len(x), tiling.strip
    if count <= UNSCREENED:
        everything = jnp.arange(count, dtype=jnp.int32)
        return _pair(_measure(tiling, x.T, y.T, valid, everything, jnp.int32(0), count))

    tiles = -(-count // min(max(count // _TILES_ACROSS, tiling.least), tiling.most))
    strips = -(-count // (tiles * strip))
    side, end = strips * strip, tiles * strips * strip
    x, y = (jnp.pad(z.T, [(0, 0), (0, end - count)]) for z in (x, y))
    valid = jnp.pad(valid, (0, end - count))
    screen, places = _Screen.of(x, y, valid), jnp.arange(side, dtype=jnp.int32)

    def measure_next(at: _Progress) -> _Progress:
        chosen = lax.top_k(at.suspects.astype(jnp.float32), strip)[1]
        new = _measure(tiling, x, y, valid, at.row + chosen, jnp.maximum(at.column, 0), side)
        better = new.level > at.best.level
        best = _Best(*(jnp.where(better, *both) for both in zip(new, at.best, strict=True)))
        return at._replace(
            suspects=at.suspects & (places[None] != chosen[:, None]).all(0), best=best
        )

    def suspects(dtype: DTypeLike, at: _Progress) -> Array:
        return screen.suspects(dtype, side, at.row, at.column, at.best.level)

    def visit(at: _Progress) -> _Progress:
        """Finish one tile and screen the next."""
        at = lax.while_loop(lambda at: at.suspects.any(), measure_next, at)
        last = at.column + side == end
        row = jnp.where(last, at.row + side, at.row)
        at = at._replace(row=row, column=jnp.where(last, row, at.column + side))
        rough = suspects(jnp.float32, at)
        if x.dtype != jnp.float64:
            return at._replace(suspects=rough)

        def again(state: tuple[Array, Array]) -> tuple[Array, Array]:
            many, rough = state
            return jnp.zeros_like(many), rough & suspects(jnp.float64, at)

        # A loop of at most one step: under `vmap`, `lax.cond` would take that step every time.
        many = rough.sum(dtype=jnp.int32) > int(_MANY_SUSPECTS * side)
        return at._replace(suspects=lax.while_loop(lambda state: state[0], again, (many, rough))[1])

    def unfinished(at: _Progress) -> Array:
        return (at.row < end) & (at.best.level < screen.ceiling)

    # Adding zeros gives the start the mesh axes of the data, under `shard_map`.
    zero = jnp.zeros_like(screen.ceiling)
    origin = zero.astype(jnp.int32)
    slopes = zero + jnp.full((strip, side), -1, x.dtype)
    none = _Best(zero - 1, slopes, origin + places[:strip], origin)
    # The first step measures a few strips of the first tile, and moves on to that same tile.
    start = _Progress(origin, origin - side, origin + places < _FIRST_STRIPS * strip, none)
    return _pair(lax.while_loop(unfinished, visit, start).best)


def _measure(
    tiling: _Tiling,
    x: Array,
    y: Array,
    valid: Array,
    rows: Array,
    column: Array,
    width: int,
) -> _Best:
    """Take the slopes of a block of pairs from their differences. The samples are x's columns."""

    def sides(z: Array) -> tuple[Array, Array]:
        chosen = z.at[..., rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return chosen[..., :, None], _part(z, column, width)[..., None, :]

    def squares(z: Array) -> Array:
        return jnp.subtract(*sides(z)) ** 2

    def squared_distances(z: Array) -> Array:
        if not tiling.by_entry:
            return squares(z).sum(0)
        none = jnp.zeros_like(z, shape=(len(rows), width))
        return lax.scan(lambda total, entry: (total + squares(entry), None), none, z)[0]

    slopes = squared_distances(y) / squared_distances(x)
    ordered = rows[:, None] < column + jnp.arange(width, dtype=jnp.int32)[None]
    slopes = jnp.where(jnp.logical_and(*sides(valid)) & ordered & (slopes >= 0), slopes, -1)
    return _Best(slopes.max(), slopes, rows, column)


def _pair(best: _Best) -> Array:
    place, width = best.slopes.argmax().astype(jnp.int32), best.slopes.shape[1]
    pair = jnp.stack([best.rows[place // width], best.column + place % width])
    return jnp.where(best.level < 0, -1, pair)


class _Screen(NamedTuple):
    """The samples as the screens need them. u and v are x and y, centred and at most 1 in size."""

    features: Array
    """A column `[u, v, ‖u‖², ‖v‖²]` for each sample."""
    inputs: int
    """How many entries u has."""
    valid: Array
    scale: Array
    """What turns a slope of y against x into one of v against u."""
    ceiling: Array
    """No squared slope is above this."""

    @classmethod
    def of(cls, x: Array, y: Array, valid: Array) -> "_Screen":
        count = jnp.maximum(valid.sum(dtype=x.dtype), 1)

        def centred(z: Array) -> tuple[Array, Array, Array]:
            # Measured from a sample, the mean of a constant is exact.
            first = z[:, valid.argmax(), None]
            offsets = jnp.where(valid[None], z - first, 0)
            mean = first + offsets.sum(1, keepdims=True) / count
            z = jnp.where(valid[None], z - mean, 0)
            size = abs(z).max(initial=0)
            z = z / jnp.where(size > 0, size, 1)
            return z, (z * z).sum(0), size

        (u, uu, run), (v, vv, rise) = centred(x), centred(y)
        norms = jnp.where(valid, uu, _OUT_OF_REACH), jnp.where(valid, vv, -_OUT_OF_REACH)
        features = jnp.concatenate([u, v, jnp.stack(norms)])
        ceiling = jnp.where(rise > 0, jnp.inf, jnp.zeros_like(run))
        return cls(features, len(u), valid, run / rise, ceiling)

    def suspects(
        self, dtype: DTypeLike, side: int, row: Array, column: Array, level: Array
    ) -> Array:
        """For each row of a tile, whether a pair in it may have a squared slope above `level`."""
        entries, limits = len(self.features) - 2, jnp.finfo(dtype)
        # A sum of k products is off by at most k·eps/2 times the sum of their sizes, which is at
        # most twice the pair's weighted squared norms. Rounding the factors adds 2 eps of those.
        # The centring, the norms and the weights add under entries/2 + 20 of the samples' own eps.
        own_eps = float(jnp.finfo(self.features.dtype).eps)
        slack = (entries + 8) * float(limits.eps) + (entries + 24) * own_eps
        underflow = 16 * (entries + 8) * float(limits.tiny)
        # The test is `b‖Δv‖² − a‖Δu‖² > 0`, where the larger weight is 1 so that none overflows.
        level = (jnp.sqrt(jnp.maximum(level, 0)) * self.scale) ** 2
        a, b = jnp.minimum(level, 1), jnp.minimum(1 / level, 1)
        of_uu, of_vv = -(1 - slack) * a, (1 + slack) * b

        own = _part(self.features, row, side).T
        kind = jnp.arange(entries + 2)[None]
        crossed = jnp.where(kind < self.inputs, 2 * a, -2 * b) * own
        left = jnp.where(kind < entries, crossed, jnp.where(kind == entries, of_uu, of_vv))
        right = _part(self.features.astype(dtype), column, side)
        excess = jnp.matmul(left.astype(dtype), right, precision=lax.Precision.HIGHEST)
        # No sample is paired with itself. Masking the whole tile would take a pass over it.
        diagonal = jnp.arange(side, dtype=jnp.int32)
        excess = excess.at[diagonal, diagonal].add(
            jnp.where(row == column, -jnp.inf, 0).astype(dtype),
            indices_are_sorted=True,
            unique_indices=True,
            mode="promise_in_bounds",
            wrap_negative_indices=False,
        )
        most = excess.max(1).astype(own.dtype) + of_uu * own[:, -2] + of_vv * own[:, -1]
        return _part(self.valid, row, side) & ~(most < -underflow)


def _part(z: Array, start: Array, size: int) -> Array:
    return lax.dynamic_slice_in_dim(z, start, size, z.ndim - 1, allow_negative_indices=False)
