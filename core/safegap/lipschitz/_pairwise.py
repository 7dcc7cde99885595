"""The largest difference quotient over all pairs of samples."""

import dataclasses
import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int32

from safegap._control.arguments import Numbers, as_floats
from safegap._linalg import precise
from safegap.lipschitz._samples import counted

_TILE = 256


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pairwise:
    """The result of `pairwise`."""

    value: Float[Array, ""]
    """Infinite if two samples have the same x and different y. NaN if no two samples differ."""
    pair: Int32[Array, "2"]
    """The indices of a pair that gives the value, the smaller first; −1 if there is none."""
    skipped: Int32[Array, ""]
    """How many samples were masked out or not finite."""


def pairwise(x: Numbers, y: Numbers, valid: Numbers | None = None) -> Pairwise:
    """Return the largest `‖yᵢ − yⱼ‖/‖xᵢ − xⱼ‖`, with memory linear in the number of samples.

    Args:
        x: `[samples, ...]`.
        y: `[samples, ...]`. A sample that is not finite, such as a failed solve, is left out.
        valid: `[samples]`, False for a sample to leave out.

    >>> from safegap import lipschitz
    >>> result = lipschitz.pairwise([0.0, 1.0, 3.0], [0.0, 1.0, 9.0])
    >>> float(result.value), result.pair.tolist()
    (4.0, [1, 2])
    """
    inputs, outputs = as_floats(x=x, y=y)
    if counted("x", inputs) != counted("y", outputs):
        raise ValueError(f"x has shape {inputs.shape} and y {outputs.shape}: their samples differ")
    mask = jnp.ones(len(inputs), bool) if valid is None else jnp.asarray(valid, bool)
    if mask.shape != (len(inputs),):
        raise ValueError(f"valid has shape {mask.shape} but x has shape {inputs.shape}")
    return _pairwise(inputs, outputs, mask)


@jax.jit
def _pairwise(x: Array, y: Array, valid: Array) -> Pairwise:
    x, y = (z.reshape(len(z), math.prod(z.shape[1:])) for z in (x, y))
    valid &= jnp.isfinite(x).all(1) & jnp.isfinite(y).all(1)
    skipped = (~valid).sum(dtype=jnp.int32)
    if len(x) < 2:
        return Pairwise(jnp.array(jnp.nan, x.dtype), jnp.full(2, -1, jnp.int32), skipped)
    (x, x_unit), (y, y_unit) = _scaled(x, valid), _scaled(y, valid)
    pair = _best_pair(*lax.stop_gradient((x, y)), valid)
    rise, run = (jnp.linalg.norm(z[pair[0]] - z[pair[1]]) for z in (y, x))
    return Pairwise(jnp.where(pair[0] < 0, jnp.nan, rise / run * (y_unit / x_unit)), pair, skipped)


def _scaled(z: Array, valid: Array) -> tuple[Array, Array]:
    """Bring the entries near 1 without rounding, so that their squares stay in range."""
    z = jnp.where(valid[:, None], z, 0)
    unit = precise.power_of_two(lax.stop_gradient(abs(z).max(initial=0)))
    unit = jnp.where(unit > 0, unit, 1)
    return z / unit, unit


def _best_pair(x: Array, y: Array, valid: Array) -> Array:
    """Screen each tile of pairs with one matrix product, and measure the suspect rows directly.

    A pair beats the best squared ratio L so far if `‖Δy‖² − L‖Δx‖² > 0`. Expanded into inner
    products that cancels on close pairs, so the screen adds a bound on its own rounding error.
    """
    size = min(_TILE, len(x))
    tiles, slack = -(-len(x) // size), 4 * (x.shape[1] + y.shape[1] + 8) * jnp.finfo(x.dtype).eps

    def tiled(z: Array) -> Array:
        z = jnp.pad(z, [(0, tiles * size - len(z))] + [(0, 0)] * (z.ndim - 1))
        return z.reshape(tiles, size, *z.shape[1:])

    def centred(z: Array) -> Array:
        return tiled(z - z.sum(0, keepdims=True) / jnp.maximum(valid.sum(), 1).astype(z.dtype))

    u, v = centred(x), centred(y)
    x, y, valid = tiled(x), tiled(y), tiled(valid)
    uu, vv, features = (u * u).sum(-1), (v * v).sum(-1), jnp.concatenate([u, v], -1).mT
    place = jnp.arange(size, dtype=jnp.int32)

    def visit(state: tuple) -> tuple:
        i, j, best, pair = state
        level = jnp.maximum(best, 0)
        own = jnp.where(valid, (1 + slack) * vv - (1 - slack) * level * uu, -jnp.inf)
        left = jnp.concatenate([2 * level * u[i], -2 * v[i]], -1)
        inner = jnp.matmul(left, features[j], precision=lax.Precision.HIGHEST)
        earlier = jnp.where((i < j) | (place[:, None] < place[None, :]), 0, -jnp.inf)
        excess = (inner + own[j][None, :] + earlier).max(1) + own[i]

        def measure(found: tuple) -> tuple:
            suspects, best, pair = found
            row = suspects.argmax().astype(jnp.int32)
            rise, run = (((z[j] - z[i, row][None]) ** 2).sum(1) for z in (y, x))
            counts = valid[j] & valid[i, row] & ((i < j) | (row < place)) & (rise / run >= 0)
            ratio = jnp.where(counts, rise / run, -1)
            here = jnp.stack([i * size + row, j * size + ratio.argmax().astype(jnp.int32)])
            pair = jnp.where(ratio.max() > best, here, pair)
            return suspects & (place > row), jnp.maximum(ratio.max(), best), pair

        _, best, pair = lax.while_loop(lambda s: s[0].any(), measure, (~(excess < 0), best, pair))
        last = j == tiles - 1
        return jnp.where(last, i + 1, i), jnp.where(last, i + 1, j + 1), best, pair

    # Adding zeros gives the start the mesh axes of the data, under `shard_map`.
    zero = jnp.zeros_like(uu[0, 0] + vv[0, 0])
    none = jnp.full(2, -1, jnp.int32) + zero.astype(jnp.int32)
    start = (jnp.int32(0), jnp.int32(0), zero - 1, none)
    return lax.while_loop(lambda s: (s[0] < tiles) & (s[2] < jnp.inf), visit, start)[3]
