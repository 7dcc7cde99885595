"""The rule of `game_tangents.py` as one call in either direction, for the commonest game: discrete
state feedback at the least γ or with slack. `tasks/least_rule.h` is its kernel, on the CPU."""

import dataclasses
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from safegap._control import contract
from safegap._control.transforms import fused, game_tangents
from safegap._control.transforms.primitive import Kernel, Output, Tangent
from safegap._linalg import DENSE as la

_NUMBER = (1, 1)
_RESULTS = ("least", "gamma", "X", "K", "least_Y")


def tangents(
    stacks: Sequence[Array], found: contract.Game, dots: Sequence[Tangent]
) -> list[Tangent]:
    """Return a tangent for each field of `found`."""
    slack = stacks[5][:, 0, 0] if len(stacks) == 6 else 0
    flags = found.smooth_level, found.differentiable & found.ok, found.on_circle
    numbers = jnp.broadcast_arrays(found.least, found.gamma, slack, *flags)
    numbers = jnp.stack(numbers, 1, dtype=found.gamma.dtype)[:, None]
    moved = {index: dot for index, dot in enumerate(dots) if dot is not None}
    point = *stacks[:5], numbers, found.least_Y, found.X
    least, gamma, *matrices = _Forward("native", tuple(moved))(*point, *moved.values())
    results = least[:, 0, 0], gamma[:, 0, 0], *matrices
    known: dict[str, Array] = dict(zip(_RESULTS, results, strict=True))
    return [known.get("least" if name == "gamma_lower" else name) for name in found._fields]


def _moves(*shapes: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Of A, B, D, Q, R and the slack."""
    return [*shapes[:5], _NUMBER]


@dataclasses.dataclass(frozen=True)
class _Forward(fused.Forward):
    """The fixed operands are A, B, D, Q, R, a row of six numbers, `least_Y` and X."""

    kernel = "least_push"
    fixed = 8

    def rule(self, point: Sequence[Array], dots: dict[int, Array]) -> list[Array]:
        *game, numbers, least_Y, X = point
        least, gamma, slack, *flags = jnp.unstack(numbers[:, 0], axis=1)
        smooth, designed, on_circle = (flag > 0 for flag in flags)
        read = {"least": least, "gamma": gamma, "X": X, "least_Y": least_Y, "on_circle": on_circle}
        read |= {"smooth_level": smooth, "ok": designed, "differentiable": designed}
        unread = dict.fromkeys(contract.Game._fields, jnp.zeros_like(X[:, :1]))
        found, moves = contract.Game(**unread | read), [dots.get(index) for index in range(6)]
        if all(move is None for move in moves[:5]):
            moves[3] = jnp.zeros_like(X)
        stacks = *game, la.each(slack)
        known = game_tangents.tangents(self.backend, True, False, True, stacks, found, moves)
        results = [known[found._fields.index(name)] for name in _RESULTS]
        return [la.each(x) if x.ndim == 1 else x for x in results if x is not None]

    def transposed(self, wanted: tuple[int, ...]) -> fused.Backward:
        return _Backward(self.backend, _Forward(self.backend, wanted))

    def outputs(self, *shapes: tuple[int, ...]) -> Sequence[Output]:
        square, (n, m) = shapes[0], shapes[1]
        return [(shape, None) for shape in (_NUMBER, _NUMBER, square, (m, n), square)]

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        point, dots = self.split(stacks)
        shapes = [x.shape[1:] for x in point]
        zeros = [jnp.zeros((1, *shape), point[0].dtype) for shape in _moves(*shapes)]
        moves = [dots.get(index, zero) for index, zero in enumerate(zeros)]
        return kernel([shape for shape, _ in self.outputs(*shapes)], *point, *moves)


@dataclasses.dataclass(frozen=True)
class _Backward(fused.Backward):
    kernel = "least_pull"

    def outputs(self, *shapes: tuple[int, ...]) -> Sequence[Output]:
        return [(_moves(*shapes)[index], None) for index in self.forward.moved]

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        return kernel(_moves(*(x.shape[1:] for x in stacks)), self.forward.moved, *stacks)
