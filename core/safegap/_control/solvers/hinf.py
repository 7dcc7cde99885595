"""H∞ controllers: at a given γ, at the least γ, or with slack."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap._control import contract
from safegap._control.arguments import Numbers, admitted, checked, kind_of_time
from safegap._control.kernels.backend import backend
from safegap._control.precision import precision
from safegap._control.results import HinfResult
from safegap._control.solvers import cross_term
from safegap._control.status import Status
from safegap._control.transforms import fused_least, game_tangents, widened
from safegap._control.transforms.primitive import FLAGS, Kernel, Output, Tangent
from safegap._linalg import DENSE as la


def hinf(
    A: Numbers,
    B: Numbers,
    D: Numbers,
    Q: Numbers,
    R: Numbers,
    *,
    S: Numbers | None = None,
    gamma: Numbers | None = None,
    slack: Numbers = 0.0,
    information: Literal["state", "full"] = "state",
    discrete: bool = True,
) -> HinfResult:
    """Design a controller that keeps the gain from the disturbance w to z below γ.

    The plant is `x⁺ = A x + B u + D w`, or `ẋ = …`, and `‖z‖² = xᵀQx + uᵀRu`. X is the stabilizing
    solution of the Riccati equation with `BR⁻¹Bᵀ − DDᵀ/γ²` in place of `BR⁻¹Bᵀ`.

    Args:
        A: `[..., n, n]`. The leading axes of all arguments broadcast, `gamma` and `slack` too.
        B: `[..., n, m]`.
        D: `[..., n, p]`.
        Q: `[..., n, n]`, positive semidefinite. A scalar q means `q I`.
        R: `[..., m, m]`, positive definite. A scalar r means `r I`.
        S: `[..., n, m]`, which adds `2xᵀSu` to `‖z‖²`. Then `Q − SR⁻¹Sᵀ` must be semidefinite.
        gamma: The level to achieve. By default the least, to 1e-10 (1e-4 in float32).
        slack: Design at `1 + slack` times the least γ.
        information: With "full" the control may also use w: `u = −K x − Kw w`.
        discrete: False for continuous time.

    Returns:
        An `HinfResult`, with X `[..., n, n]`, K `[..., m, n]` and, under full information, Kw
        `[..., m, p]`.

    References:
        Başar and Bernhard, "H∞-Optimal Control and Related Minimax Design Problems" (1995),
            chapters 3 and 4.

    >>> import safegap as sg
    >>> result = sg.hinf(0.5, 0.5, 1, 3, 1)
    >>> print(f"γ = {result.gamma:.2f}, K = {result.K[0, 0]:.2f}")
    γ = 2.00, K = 1.00
    """
    if information not in ("state", "full"):
        raise ValueError(f'information must be "state" or "full", not {information!r}')
    discrete, plain = kind_of_time(discrete), isinstance(slack, int | float) and slack == 0
    if not plain and gamma is not None:
        raise ValueError("give gamma or slack, not both: slack is relative to the least γ")
    *game, slacks = admitted(
        "A B D Q R S gamma slack", A, B, D, Q, R, S, gamma, None if plain else slack
    )
    if isinstance(slacks, float | np.ndarray) and np.any(slacks < 0):
        raise ValueError(f"slack must be at least 0, not {np.min(slacks)}")
    return _solve(backend(), discrete, information == "full", *game, slacks)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _solve(backend: str, discrete: bool, full: bool, *arguments: Array | None) -> HinfResult:
    A, B, D, Q, R, S, gamma, slack = arguments
    A, B, D, Q, R, S, gamma, slack = checked(
        A=(A, "nn"),
        B=(B, "nm"),
        D=(D, "np"),
        Q=(Q, "nn"),
        R=(R, "mm"),
        S=(S, "nm"),
        gamma=(gamma, ""),
        slack=(slack, ""),
    )
    levels = [la.each(level) for level in (gamma, slack) if level is not None]
    A, Q, L = (A, Q, None) if S is None else cross_term.removed(backend, A, B, Q, R, S)
    found = contract.Game(*_Game(backend, discrete, full, gamma is None)(A, B, D, Q, R, *levels))
    if L is not None:
        L = la.where(found.differentiable & found.ok, L, jax.lax.stop_gradient(L))
    return HinfResult(
        gamma=found.gamma,
        X=found.X,
        K=found.K if L is None else found.K + L,
        Kw=found.Kw if full else None,
        gamma_lower=found.gamma_lower,
        status=found.status,
        ok=found.ok,
        differentiable=found.differentiable,
    )


@dataclasses.dataclass(frozen=True)
class _Game(widened.Solver):
    """From A, B, D, Q, R and the level, which is left out for the least γ with no slack."""

    kernel = "game"
    discrete: bool
    full: bool
    least: bool

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        (n, m), p = shapes[1], shapes[2][1]
        number, flag, square = ((), None), ((), jnp.bool_), ((n, n), None)
        design = [number, number, square, ((m, n), None), ((m, p), None)]
        return [*design, *FLAGS, number, flag, square, square, ((1, n), None), flag]

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        level = stacks[5] if len(stacks) == 6 else jnp.zeros((1, 1, 1), stacks[0].dtype)
        return kernel(self.discrete, self.full, self.least, *stacks[:5], level)

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        found = contract.Game(*results)
        if self.widens(stacks[0]):
            masks = map(la.each, (found.smooth_level, found.differentiable & found.ok))
            gamma, lower, *design = widened.tangents(_Again(self), [*stacks, *masks], dots)
            return [gamma[:, 0, 0], lower[:, 0, 0] if self.least else None, *design]
        if self.trusting:
            found = found._replace(differentiable=_solved(found), smooth_level=_solved(found))
        if self.backend == "native" and self.discrete and self.least and not self.full:
            return fused_least.tangents(stacks, found, dots)
        options = self.backend, self.discrete, self.full, self.least
        return game_tangents.tangents(*options, stacks, found, dots)


def _solved(found: contract.Game) -> Array:
    return found.ok | (found.status == Status.NEEDS_SLACK)


@dataclasses.dataclass(frozen=True)
class _Again:
    """A float32 game's γ, its bound, X, K and Kw. Two masks follow the game's own operands."""

    game: _Game

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [((1, 1), None), ((1, 1), None), *self.game.outputs(*shapes)[2:5]]

    def __call__(self, *stacks: Array) -> list[Array]:
        *game, level, design = stacks
        solve = functools.partial(self._solve, design)
        return widened.watched(solve, game, [level, level, design, design, design])

    def _solve(self, design: Array, *stacks: Array) -> tuple[list[Array], Array]:
        if self.game.least and stacks[0].dtype == jnp.float64:  # float32's design is off the limit
            slack = stacks[5] if len(stacks) == 6 else jnp.zeros((1, 1, 1))
            offset = precision(np.float32(0)).offset
            stacks = *stacks[:5], jnp.where(design & (slack == 0), offset / 2, slack)
        found = contract.Game(*self.game.again(stacks[0])(*stacks))
        levels = map(la.each, (found.gamma, found.gamma_lower))
        return [*levels, found.X, found.K, found.Kw], _solved(found)
