"""H₂ and H∞ controllers that see only some outputs."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from safegap._arguments import require
from safegap._control.arguments import Numbers, admitted, checked
from safegap._control.kernels.backend import backend
from safegap._control.results import H2SynthesisResult, HinfSynthesisResult
from safegap._control.status import Status
from safegap._control.synthesis import batch
from safegap._control.synthesis.composition import Composition
from safegap._control.synthesis.feedback import attempt, ladder, plant, tangents
from safegap._control.system import Model, System, assembled
from safegap._linalg import DENSE as la


def h2syn(P: Model, nmeas: int, ncon: int) -> H2SynthesisResult:
    """Find the `u = K y` that gives the least H₂ norm from w to z.

    Args:
        P: A `System` or a `StateSpace` with the inputs `[w; u]` and the outputs `[z; y]`, in either
            kind of time. D₁₂ and D₂₁ may lack full rank, and D₂₂ is free.
        nmeas: How many of the last outputs are y.
        ncon: How many of the last inputs are u.

    Returns:
        An `H2SynthesisResult`. A discrete K uses the present y.

    References:
        Doyle, Glover, Khargonekar and Francis, "State-space solutions to standard H₂ and H∞ control
            problems", IEEE Transactions on Automatic Control 34 (1989).

    >>> import safegap as sg
    >>> D = [[0, 0, 0], [0, 0, 1], [0, 1, 0]]  # z = (x, u) and y = x + w₂
    >>> P = sg.System(0, [[1, 0, 1]], [[1], [0], [1]], D)
    >>> print(f"{sg.h2syn(P, nmeas=1, ncon=1).value:.4f}")
    1.4142
    """
    value, _, fields = _design("h2", P, nmeas, ncon, 0.0)
    return H2SynthesisResult(value=value, **fields)


def hinfsyn(
    P: Model, nmeas: int, ncon: int, *, gamma: Numbers | None = None, slack: Numbers = 0.01
) -> HinfSynthesisResult:
    """Find a `u = K y` that stabilizes P and keeps the gain from w to z at or below γ.

    Args:
        P: A `System` or a `StateSpace` with the inputs `[w; u]` and the outputs `[z; y]`, in either
            kind of time. D₁₂ and D₂₁ may lack full rank, and D₁₁ and D₂₂ are free.
        nmeas: How many of the last outputs are y.
        ncon: How many of the last inputs are u.
        gamma: The level to achieve. It broadcasts with the tasks of P, as `slack` does.
        slack: With no `gamma`, achieve `1 + slack` times the least γ, at which the controller
            would degenerate.

    Returns:
        An `HinfSynthesisResult`, with the central controller.

    References:
        Glover and Doyle, "State-space formulae for all stabilizing controllers that satisfy an
            H∞-norm bound and relations to risk sensitivity", Systems & Control Letters 11 (1988).

    >>> import safegap as sg
    >>> D = [[0, 0, 0], [0, 0, 1], [0, 1, 0]]  # z = (x, u) and y = x + w₂
    >>> P = sg.System(0, [[1, 0, 1]], [[1], [0], [1]], D)
    >>> result = sg.hinfsyn(P, nmeas=1, ncon=1)
    >>> print(f"{result.gamma_lower:.3f} ≤ γ ≤ {result.gamma:.3f}")
    1.414 ≤ γ ≤ 1.428
    """
    require("slack", slack, lambda slack: (slack >= 0) & (slack < np.inf), "at least 0, and finite")
    goal, level = ("least", slack) if gamma is None else ("given", gamma)
    value, lower, fields = _design(goal, P, nmeas, ncon, level)
    return HinfSynthesisResult(gamma=value, gamma_lower=lower, **fields)


def _design(
    norm: str, model: Model, nmeas: int, ncon: int, level: Numbers
) -> tuple[Array, Array, dict[str, Any]]:
    P = System.of(model)
    outputs, inputs = P.D.shape[-2:]
    sizes = (
        _count("nmeas", nmeas, outputs, "outputs", "z"),
        _count("ncon", ncon, inputs, "inputs", "w"),
    )
    shape = plant.Shape(backend(), P.discrete, P.A.shape[-1], *sizes)
    given = admitted(f"A B C D {_LEVEL[norm]}", P.A, P.B, P.C, P.D, level)
    K, loop, (value, lower, weight), fields = _solve(norm, shape, *given)
    systems = {"K": assembled(K, P.dt), "closed_loop": assembled(loop, P.dt)}
    return value, lower, fields | systems | {"regularization": weight}


_LEVEL = {"h2": "level", "given": "gamma", "least": "slack"}


def _count(name: str, count: Any, total: int, signals: str, rest: str) -> int:
    if isinstance(count, bool) or not hasattr(count, "__index__") or not 1 <= count < total:
        raise ValueError(
            f"{name} must be a whole number, at least 1, that leaves one of P's {total} {signals} "
            f"for {rest}, not {count!r}"
        )
    return operator.index(count)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _solve(norm: str, shape: plant.Shape, *given: Array) -> Any:
    axes = {"A": "nn", "B": "nm", "C": "qn", "D": "qm", _LEVEL[norm]: ""}
    A, B, C, D, level = checked(
        **{name: (x, axes[name]) for name, x in zip(axes, given, strict=True)}
    )
    synthesis = _Synthesis(shape.backend, A.dtype.name, shape, norm)
    values, verdict = synthesis.solve(la.block([[A, B], [C, D]]), la.each(level))
    return values[:4], values[4:8], [x[..., 0, 0] for x in values[8:]], verdict.fields()


@dataclasses.dataclass(frozen=True)
class _Synthesis(Composition):
    """From P and the level: K, the closed loop, the value, its lower bound and the added weight."""

    shape: plant.Shape
    norm: str

    def shapes(self, *shapes: tuple[int, int]) -> Sequence[tuple[int, int]]:
        *_, n, r, m = self.shape
        q, p = shapes[0][0] - n - r, shapes[0][1] - n - m
        loop = [(2 * n, 2 * n), (2 * n, p), (q, 2 * n), (q, p)]
        return [(n, n), (n, r), (m, n), (m, r), *loop, (1, 1), (1, 1), (1, 1)]

    def compute(self, *stacks: Array) -> tuple[Sequence[Array], batch.Verdict]:
        P, level, shape = stacks[0], stacks[1][:, 0, 0], self.shape
        goal, sound = (
            attempt.Goal(shape, self.stored, self.norm),
            batch.finite(P) & ~jnp.isnan(level),
        )
        units = plant.state_units(shape, lax.stop_gradient(P))
        balanced = plant.in_units(units, P)
        eps = plant.centre(shape, lax.stop_gradient(balanced))
        end = ladder.climb(goal, lax.stop_gradient(balanced), eps, lax.stop_gradient(level), sound)
        K, value, least = tangents.attached(goal, balanced, level, eps, end.best)
        K, ok = plant.in_units(1 / units, K), end.best.found
        status = batch.first_cause((~sound, Status.NOT_FINITE), (~ok, end.status))

        weight = end.best.change.weight
        moves = (
            jnp.where(weight == 0, least - lax.stop_gradient(least), 0) if self.norm != "h2" else 0
        )
        # Rounding to the stored precision must not raise a lower bound.
        lower = end.lower * (1 - float(np.finfo(self.stored).eps)) + jnp.where(ok, moves, 0)
        bounded = ok | (status == Status.INFEASIBLE) | (status == Status.INACCURATE)
        found = batch.kept(ok, [*shape.blocks(K), *attempt.closed_loop(goal, P, K)])
        numbers = batch.kept(ok, value), batch.kept(bounded, lower), batch.kept(ok, weight)
        return [*found, *map(la.each, numbers)], batch.Verdict(status, ok & end.best.bounded)
