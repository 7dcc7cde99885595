"""H∞ controllers: at a given γ, at the least γ, or with slack."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from safegap._control import game, game_tangents, linear, routes
from safegap._control.arguments import Numbers, checked
from safegap._control.certificate import input_status
from safegap._control.layout import DENSE as la
from safegap._control.portable import Kernels
from safegap._control.primitive import Output, Tangent
from safegap._control.results import HinfResult
from safegap._control.riccati import Riccati
from safegap._control.status import Status
from safegap._control.tangents import only, settled


def hinf(
    A: Numbers,
    B: Numbers,
    D: Numbers,
    Q: Numbers,
    R: Numbers,
    *,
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
        Q: `[..., n, n]`, positive semidefinite.
        R: `[..., m, m]`, positive definite. A scalar r means `r I`.
        gamma: The level to achieve. By default the least, to 1e-10 (1e-4 in float32).
        slack: Design at `1 + slack` times the least γ.
        information: With "full" the control may also use w: `u = −K x − Kw w`.
        discrete: False for continuous time.

    >>> import safegap as sg
    >>> result = sg.hinf(0.5, 0.5, 1, 3, 1)
    >>> print(f"γ = {result.gamma:.8f}, K = {result.K[0, 0]:.8f}")
    γ = 2.00000000, K = 1.00000000
    """
    if information not in ("state", "full"):
        raise ValueError(f'information must be "state" or "full", not {information!r}')
    if not isinstance(discrete, bool | np.bool_):
        raise ValueError(f"discrete must be True or False, not {discrete!r}")
    plain = isinstance(slack, int | float) and slack == 0
    *problem, levels, slacks = checked(
        A=(A, "nn"),
        B=(B, "nm"),
        D=(D, "np"),
        Q=(Q, "nn"),
        R=(R, "mm"),
        gamma=(gamma, ""),
        slack=(None if plain else slack, ""),
    )
    if slacks is not None and gamma is not None:
        raise ValueError("give gamma or slack, not both: slack is relative to the least γ")
    if isinstance(slacks, np.ndarray) and (slacks < 0).any():
        raise ValueError(f"slack must be at least 0, not {slacks.min()}")
    compiled = _full_information if information == "full" else _state_feedback
    return routes.solve(compiled, _Game, bool(discrete), *problem, levels, slacks)


@dataclasses.dataclass(frozen=True)
class _Game(routes.Routed):
    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        n, m = shapes[1]
        numbers: list[Output] = [((), None), ((n, n), None), ((m, n), None), ((1, n), None)]
        return [*numbers, ((), jnp.int32), ((), jnp.bool_), ((), jnp.bool_)]

    def evaluate(self, kernels: Kernels, *stacks: Array) -> game.Solution:
        if self.discrete:
            found, hard = game.fast(kernels, *stacks)
            found = self.finish(kernels, game.careful_route, stacks, hard, found)
        else:
            A, B, _, Q, R, *_ = stacks
            lqr = Riccati(self.backend, False, self.careful).evaluate(kernels, A, B, Q, R)
            found = game.continuous(kernels, lqr, *stacks)
        return game.conclude(kernels, found, given=len(stacks) == 6)

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        solution = game.Solution(*results)
        return game_tangents.tangents(self.backend, self.discrete, stacks, solution, dots)


@functools.partial(jax.jit, static_argnums=0)
def _state_feedback(operation: _Game, *arguments: Array | None) -> HinfResult:
    *matrices, gamma, slack = arguments
    problem = [x for x in matrices if x is not None]
    if gamma is not None:
        return _design(operation, problem, gamma)
    least = _design(operation, problem, None)
    if slack is None:
        return least
    # A task whose least γ is unknown keeps its status, and is not solved a second time.
    again = (least.gamma > 0) & (slack != 0)
    eased = _design(
        operation,
        problem,
        jnp.where(again, (1 + slack) * jnp.where(again, least.gamma, 1), jnp.inf),
    )
    smooth = eased.differentiable & least.differentiable
    values = {name: settled(eased.ok, smooth, getattr(eased, name)) for name in ("gamma", "X", "K")}
    eased = dataclasses.replace(eased, differentiable=smooth, **values)
    return jax.tree.map(
        lambda a, b: jnp.where(again if a.ndim == again.ndim else la.each(again), a, b),
        eased,
        least,
    )


def _design(operation: _Game, problem: Sequence[Array], gamma: Array | None) -> HinfResult:
    level = [] if gamma is None else [la.each(gamma)]
    found = game.Solution(*operation(*problem, *level))
    ok, smooth, X, K = found.status == Status.OK, found.differentiable, found.X, found.K
    if not operation.discrete:
        _, B, _, _, R = problem
        (B, Y, sigma), R = only(ok, B, X, found.sigma), la.where(ok, la.symmetric(R), la.eye(R))
        X = la.symmetric(linear.solve(operation.backend, la.eye(Y) - Y * sigma, Y))
        K = linear.solve(operation.backend, R, la.mm(B.mT, X))
        X, K = settled(ok, smooth, X), settled(ok, smooth, K)
    gamma = found.gamma if gamma is None else settled(ok, smooth, jnp.broadcast_to(gamma, ok.shape))
    return HinfResult(
        gamma=gamma, X=X, K=K, Kw=None, ok=ok, status=found.status, differentiable=smooth
    )


@functools.partial(jax.jit, static_argnums=0)
def _full_information(operation: _Game, *arguments: Array) -> HinfResult:
    """Full information is state feedback half a step earlier.

    A controller that sees x and w acts on `ξ = A x + D w`. Then `ξ⁺ = A ξ + AB u + D w⁺`, at the
    cost `|ξ + Bu|²_Q + |u|²_R`, and completing the square in u removes the cross term. The solution
    Z of that game stays finite at the least γ, where X does not.
    """
    A, B, D, Q, R, *level = arguments
    if not operation.discrete:  # w acts through an integrator, so seeing it gains nothing
        result = _state_feedback(operation, *arguments)
        Kw = jnp.zeros((*result.K.shape[:-1], D.shape[-1]), D.dtype)
        return dataclasses.replace(result, Kw=la.where(result.ok, Kw, jnp.nan))

    solve = functools.partial(linear.solve, operation.backend)
    flaw = input_status(*lax.stop_gradient((Q, R, A, B, D)), game=True)
    sound = flaw == Status.OK
    (A, B, D, Q), R = (
        only(sound, A, B, D, la.symmetric(Q)),
        la.where(sound, la.symmetric(R), la.eye(R)),
    )
    weight = la.symmetric(R + la.mm(B.mT, Q, B))
    L = solve(weight, la.mm(B.mT, Q))
    kept = la.eye(A) - la.mm(B, L)
    cost = la.symmetric(la.mm(kept.mT, Q, kept) + la.mm(L.mT, R, L))
    early = _state_feedback(operation, la.mm(A, kept), la.mm(A, B), D, cost, weight, *level)

    status = jnp.where(flaw == Status.OK, early.status, flaw)
    ok = status == Status.OK
    smooth = ok & early.differentiable
    Z, K = only(ok, early.X, early.K)
    usable = ok & (early.gamma > 0)
    E = D / la.each(jnp.where(usable, early.gamma, 1))
    ZA, ZE = la.mm(Z, A), la.mm(Z, E)
    pull = la.mm(E.mT, ZA)
    X = la.symmetric(Q + la.mm(A.mT, ZA) + la.mm(pull.mT, solve(la.eye(E) - la.mm(E.mT, ZE), pull)))
    values = {"gamma": early.gamma, "X": X, "K": la.mm(K + L, A), "Kw": la.mm(K + L, D)}
    values = {name: settled(ok, smooth, value) for name, value in values.items()}
    return HinfResult(ok=ok, status=status, differentiable=smooth, **values)
