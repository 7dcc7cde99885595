"""The native back end: the functions of `portable.py`, each as one call into `core/native`."""

from collections.abc import Sequence

from jax import Array

from safegap._control import contract
from safegap._control.kernels import portable

LARGEST = 256
"""Beyond this many rows or columns, LAPACK's blocked routines win."""


def riccati(
    discrete: bool, A: Array, B: Array, Q: Array, R: Array, S: Array | None = None
) -> contract.Riccati:
    return portable.riccati(discrete, A, B, Q, R, S)


def lyapunov(discrete: bool, F: Array, C: Array) -> contract.Lyapunov:
    return portable.lyapunov(discrete, F, C)


def stein(discrete: bool, Phi: Array, C: Array) -> Array:
    return portable.stein(discrete, Phi, C)


def solve(matrix: Array, right: Array) -> Array:
    return portable.solve(matrix, right)


def pull_back(discrete: bool, wanted: Sequence[int], *stacks: Array) -> list[Array]:
    return portable.pull_back(discrete, wanted, *stacks)


def game(discrete: bool, full: bool, least: bool, *stacks: Array) -> contract.Game:
    return portable.game(discrete, full, least, *stacks)


def norm(discrete: bool, A: Array, B: Array, C: Array, D: Array | None = None) -> contract.Norm:
    return portable.norm(discrete, A, B, C, D)
