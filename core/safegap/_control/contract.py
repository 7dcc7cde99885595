"""What a back end returns. `portable.py` says what each field means, on failure too.

Every field has one entry for each task. `status` is int32, flags are bool, and the rest have the
operands' float type.
"""

from typing import NamedTuple

from jax import Array


class Riccati(NamedTuple):
    X: Array
    K: Array
    Phi: Array
    residual: Array
    status: Array
    ok: Array
    differentiable: Array


class Lyapunov(NamedTuple):
    X: Array
    status: Array
    ok: Array
    differentiable: Array


class Game(NamedTuple):
    gamma: Array
    gamma_lower: Array
    X: Array
    K: Array
    Kw: Array
    status: Array
    ok: Array
    differentiable: Array
    least: Array
    on_circle: Array
    least_Y: Array
    Y: Array
    sigma: Array
    smooth_level: Array


class Norm(NamedTuple):
    value: Array
    frequency: Array
    status: Array
    ok: Array
    differentiable: Array
