"""The kernels of `portable.py`, as calls into the C++ library of `core/native`."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap._control import portable, tiles
from safegap._control.backend import TARGET
from safegap._control.certificate import Evidence, GameEvidence
from safegap._control.portable import Probe

LARGEST = 32
"""Larger matrices overflow the cache when every entry is a vector, and LAPACK catches up."""

_KERNELS = ("dare", "probe", "certify", "riccati", "stein", "amplification", "solve", "pull_back")


@dataclasses.dataclass(frozen=True)
class Kernels(portable.Kernels):
    def dare(self, *problem: Array) -> tuple[Array, Array, Evidence]:
        n, m = problem[1].shape[1:]
        X, K, measures = _call("dare", problem, [(n, n), (m, n), (1, 4)])
        return X, K, Evidence(*_columns(measures))

    def probe(
        self,
        problem: Sequence[Array],
        mu: Array,
        margin_mu: Array,
        active: Array,
        X: Array,
        base: Array | None = None,
        monotone: bool = False,
    ) -> tuple[Array, Probe]:
        levels = jnp.stack(jnp.broadcast_arrays(mu, margin_mu), axis=-1)[:, None]
        stacks = [*problem, levels, X] + ([] if base is None else [base])
        X, measures = _call("probe", stacks, [X.shape[1:], (1, 8)], monotone, active, {6: 0})
        solved, feasible, *rest = _columns(measures)
        return X, Probe(solved > 0, feasible > 0, *rest)

    def certify(self, *game: Array) -> tuple[Array, Array, GameEvidence]:
        n, m = game[1].shape[1:]
        stacks = [*game[:-1], game[-1][:, None, None]]
        K, F, measures = _call("certify", stacks, [(m, n), (n, n), (1, 6)])
        *control, stable, definite = _columns(measures)
        return K, F, GameEvidence(Evidence(*control), stable > 0, definite > 0)

    def riccati(self, A: Array, G: Array, H: Array) -> tuple[Array, Array]:
        X, converged = _call("riccati", (A, G, H), [H.shape[1:], (1, 1)])
        return X, converged[:, 0, 0] > 0

    def stein(self, F: Array, C: Array) -> tuple[Array, Array]:
        X, amplification = _call("stein", (F, C), [C.shape[1:], (1, 1)])
        return X, amplification[:, 0, 0]

    def amplification(self, F: Array) -> Array:
        return _call("amplification", (F,), [(1, 1)])[0][:, 0, 0]

    def solve(self, matrix: Array, right: Array) -> Array:
        return _call("solve", (matrix, right), [right.shape[1:]])[0]

    def pull_back(
        self, stacks: Sequence[Array], wanted: Sequence[int], shapes: Sequence[tuple[int, ...]]
    ) -> Sequence[Array]:
        """A DARE's cotangents in one pass: see `riccati_tangents`. JAX alone has no need of it."""
        return _call("pull_back", stacks, shapes, sum(1 << index for index in wanted))


def _call(
    kernel: str,
    stacks: Sequence[Array],
    shapes: Sequence[tuple[int, ...]],
    option: int = 0,
    active: Array | None = None,
    in_place: dict[int, int] | None = None,
) -> Sequence[Array]:
    tasks = tiles.count(*stacks)
    results = [jax.ShapeDtypeStruct((tasks, *shape), stacks[0].dtype) for shape in shapes]
    call = jax.ffi.ffi_call(TARGET, results, input_output_aliases=in_place)
    active = jnp.zeros(0, bool) if active is None else active
    return call(active, *stacks, kernel=np.int32(_KERNELS.index(kernel)), option=np.int32(option))


def _columns(measures: Array) -> list[Array]:
    return [measures[:, 0, i] for i in range(measures.shape[2])]
