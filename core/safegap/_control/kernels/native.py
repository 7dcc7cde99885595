"""The native back end: the functions of `portable.py`, each as one call into `core/native`."""

import enum
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap._control import contract
from safegap._control.kernels.backend import TARGET

LARGEST = 256
"""Beyond this many rows or columns, LAPACK's blocked routines win."""


class _Kernel(enum.IntEnum):
    """As `Kernel` in job.h."""

    RICCATI, LYAPUNOV, STEIN, SOLVE, PULL_BACK, GAME, NORM = range(7)


_Result = tuple[int, ...] | type
"""The shape of a result in the operands' float type, or the type of one that is not a float."""

_VERDICT = (jnp.int32, jnp.bool_, jnp.bool_)


def riccati(
    discrete: bool, A: Array, B: Array, Q: Array, R: Array, S: Array | None = None
) -> contract.Riccati:
    n, m = B.shape[1:]
    results = [(n, n), (m, n), (n, n), (), *_VERDICT]
    return contract.Riccati(*_call(_Kernel.RICCATI, [A, B, Q, R, S], results, discrete))


def lyapunov(discrete: bool, F: Array, C: Array) -> contract.Lyapunov:
    return contract.Lyapunov(*_call(_Kernel.LYAPUNOV, [F, C], [C.shape[1:], *_VERDICT], discrete))


def stein(discrete: bool, Phi: Array, C: Array) -> Array:
    return _call(_Kernel.STEIN, [Phi, C], [C.shape[1:]], discrete)[0]


def solve(matrix: Array, right: Array) -> Array:
    return _call(_Kernel.SOLVE, [matrix, right], [right.shape[1:]])[0]


def pull_back(discrete: bool, wanted: Sequence[int], *stacks: Array) -> list[Array]:
    n, m = stacks[0].shape[1:]
    shapes = [(n, n), (n, m), (n, n), (m, m), (n, m)]
    results = [shape if index in wanted else (0, 0) for index, shape in enumerate(shapes)]
    found = _call(_Kernel.PULL_BACK, stacks, results, discrete)
    return [found[index] for index in wanted]


def game(discrete: bool, full: bool, least: bool, *stacks: Array) -> contract.Game:
    (n, m), p = stacks[1].shape[1:], stacks[2].shape[2]
    results = [(), (), (n, n), (m, n), (m, p), *_VERDICT, (), jnp.bool_, (n, n), (n, n), (1, n)]
    return contract.Game(*_call(_Kernel.GAME, stacks, results, discrete, full, least))


def norm(discrete: bool, A: Array, B: Array, C: Array, D: Array | None = None) -> contract.Norm:
    return contract.Norm(*_call(_Kernel.NORM, [A, B, C, D], [(), (), *_VERDICT], discrete))


def _call(
    kernel: _Kernel,
    operands: Sequence[Array | None],
    results: Sequence[_Result],
    discrete: bool = False,
    full: bool = False,
    least: bool = False,
) -> Sequence[Array]:
    stacks = [x for x in operands if x is not None]
    tasks = max(len(x) for x in stacks)
    described = [
        jax.ShapeDtypeStruct((tasks, *result), stacks[0].dtype)
        if isinstance(result, tuple)
        else jax.ShapeDtypeStruct((tasks,), result)
        for result in results
    ]
    call = jax.ffi.ffi_call(TARGET, described)
    return call(*stacks, kernel=np.int32(kernel), discrete=discrete, full=full, least=least)
