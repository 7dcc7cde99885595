"""Climbing to a pair of inputs whose outputs differ most for their distance."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from safegap._linalg import DENSE, lapack
from safegap.lipschitz._local import linearised
from safegap.lipschitz._pairwise import pairwise
from safegap.lipschitz._samples import Map, evaluate, read, require_square

_SIGNAL = 100  # a pair's outputs differ by at least this many times f's error
_HALVINGS = 10
_GROWTH = 1.5  # over the last four halvings; a square-root singularity gives 4


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Search:
    """The result of `search`."""

    value: Float[Array, ""]
    """`‖f(pair[0]) − f(pair[1])‖/‖pair[0] − pair[1]‖`, or NaN if no pair stood out from noise."""
    pair: Any
    """The two inputs themselves, along the first axis, for anyone to evaluate again."""
    growing: Bool[Array, ""]
    """The value still rose as the pair closed in, so the map may have no finite constant."""
    local: Float[Array, ""]
    """The largest `local` norm among the samples."""


class _Pair(NamedTuple):
    ends: Array
    value: Array
    """The quotient, or 0 if it cannot be trusted."""
    pulls: Array
    """`Jᵀu` at each end, for the unit vector u along the outputs' difference."""


def search(
    f: Map,
    x: Any,
    *,
    project: Callable[[Any], Any] | None = None,
    symmetric: bool = False,
    error: float | None = None,
    starts: int = 8,
    steps: int = 150,
) -> Search:
    """Climb from the best samples to a pair with a large difference quotient.

    Pairs start at the samples with the largest `local` norm, and at `pairwise`'s pair. In turn
    each is shifted, turned and halved, and a move is kept only if the quotient rises.

    Args:
        f: As for `local`.
        x: Samples from the set of tasks, as for `local`.
        project: Maps any input into that set. By default the set is the samples'
            bounding box, or with `symmetric`, the symmetric matrices whose eigenvalues lie within
            the samples' range.
        symmetric: The inputs are symmetric matrices.
        error: The relative error of f's values: by default 1e-5, which covers `hinf`'s gain at the
            least γ, and 1e-4 in float32. A pair counts if its outputs differ by 100 times this.
        starts: How many pairs climb.
        steps: How many moves each tries.

    Returns:
        A `Search`: the steepest slope found, and its two inputs. `growing` is True if the slope
        rose by half over the last four halvings of the pair.

    >>> import jax.numpy as jnp
    >>> from safegap import lipschitz
    >>> print(f"{lipschitz.search(jnp.sin, [-1.0, 0.7, 2.0]).value:.2f}")
    1.00
    """
    (samples,) = read(x=x)
    array = samples.array
    if len(array) == 0 or starts < 1 or steps < 0:
        raise ValueError(
            f"needs a sample and a start, not x of shape {array.shape}, {starts=}, {steps=}"
        )
    if symmetric:
        require_square(samples)
    if error is None:
        error = 1e-5 if array.dtype.itemsize == 8 else 1e-4
    maps = (
        lambda z: f(samples.restore(z)),
        None if project is None else lambda z: samples.flatten(project(samples.restore(z))),
    )
    found = jax.jit(functools.partial(_search, *maps, symmetric, error, starts, steps))(array)
    return dataclasses.replace(found, pair=samples.restore(found.pair))


def _search(
    f: Map,
    project: Callable[[Array], Array] | None,
    symmetric: bool,
    error: float,
    starts: int,
    steps: int,
    x: Array,
) -> Search:
    norms, directions, values = linearised(f, symmetric, x)
    inside = jax.vmap(project or _hull(x, symmetric))
    spread = jnp.nanmax(jax.vmap(_norm)(x - jnp.nanmean(x, 0, keepdims=True)))
    spread = jnp.where(spread > 0, spread, 1)

    def measure(ends: Array) -> _Pair:
        ends = inside(DENSE.symmetric(ends) if symmetric else ends)
        y, pull_back, _ = jax.vjp(jax.vmap(functools.partial(evaluate, f)), ends, has_aux=True)
        rise = _norm(y[1] - y[0])
        value = rise / _norm(ends[1] - ends[0])
        trusted = jnp.isfinite(value) & (rise >= _SIGNAL * error * jnp.maximum(*map(_norm, y)))
        (pulls,) = pull_back(jnp.stack([_unit(y[1] - y[0])] * 2))
        pulls = jnp.nan_to_num(DENSE.symmetric(pulls) if symmetric else pulls, posinf=0, neginf=0)
        return _Pair(ends, jnp.where(trusted, value, 0).astype(x.dtype), pulls)

    def around(index: Array) -> Array:
        width = 2.0**_HALVINGS * _SIGNAL * error * _norm(values[index]) / norms[index]
        step = jnp.fmin(jnp.fmax(width, spread * error), spread / 10) / 2 * directions[index]
        return jnp.stack([x[index] - step, x[index] + step]).astype(x.dtype)

    best = lax.top_k(jnp.nan_to_num(norms, nan=-1), min(starts - 1, len(x)))[1]
    ends = jnp.concatenate([x[pairwise(x, values).pair][None], jax.vmap(around)(best)])
    found, earlier = jax.vmap(functools.partial(_climb, measure, steps, spread))(ends)
    top = found.value.argmax()
    value = found.value[top]
    growing = (earlier[top] > 0) & (value > _GROWTH * earlier[top])
    return Search(jnp.where(value > 0, value, jnp.nan), found.ends[top], growing, jnp.nanmax(norms))


def _climb(
    measure: Callable[[Array], _Pair], steps: int, spread: Array, ends: Array
) -> tuple[_Pair, Array]:
    """Return the best pair, and the value that it had four halvings before."""
    period = max(4, steps // _HALVINGS)

    def move(k: Array, state: tuple[_Pair, Array, Array]) -> tuple[_Pair, Array, Array]:
        pair, strides, history = state
        (a, b), (pull_a, pull_b) = pair.ends, pair.pulls
        middle, half = (a + b) / 2, (b - a) / 2
        shift = strides[0] * _unit(pull_b - pull_a)
        # Towards the next iterate of the power method.
        turned = _unit(_unit(half) + strides[1] * _unit(pull_a + pull_b)) * _norm(half)
        proposals = [
            [a + shift, b + shift],
            [middle - turned, middle + turned],
            [a, middle],
            [middle, b],
        ]
        phase = (k - 1) % period
        kind = jnp.where(phase >= period - 2, phase - period + 4, phase % 2)
        new = measure(jnp.where(k == 0, pair.ends, jnp.array(proposals)[kind]))
        better = (k == 0) | (new.value > pair.value)
        factor = jnp.where((jnp.arange(2) == kind) & (k > 0), jnp.where(better, 2, 0.3), 1)
        strides = jnp.minimum(
            strides * factor.astype(strides.dtype), jnp.stack([spread, 0 * spread + 16])
        )
        halved = better & (kind >= 2) & (k > 0)
        history = jnp.where(halved, jnp.append(history[1:], pair.value), history)
        return jax.tree.map(lambda p, q: jnp.where(better, p, q), new, pair), strides, history

    zero = jnp.zeros_like(_norm(ends))
    strides = jnp.stack([zero + spread / 10, zero + 4])
    state = (_Pair(ends, zero, jnp.zeros_like(ends)), strides, jnp.stack([zero] * 4))
    pair, _, history = lax.fori_loop(0, steps + 1, move, state)
    return pair, history[(history > 0).argmax()]


def _hull(x: Array, symmetric: bool) -> Callable[[Array], Array]:
    if not symmetric:
        return functools.partial(jnp.clip, min=jnp.nanmin(x, 0), max=jnp.nanmax(x, 0))
    eigenvalues = lapack.eigh(x)[0]
    low, high = jnp.nanmin(eigenvalues), jnp.nanmax(eigenvalues)

    def project(z: Array) -> Array:
        values, vectors = jnp.linalg.eigh(z)
        return DENSE.symmetric(DENSE.mm(vectors * values.clip(low, high)[..., None, :], vectors.mT))

    return project


def _norm(z: Array) -> Array:
    return jnp.sqrt((z * z).sum())


def _unit(z: Array) -> Array:
    return z / jnp.where(_norm(z) > 0, _norm(z), 1)
