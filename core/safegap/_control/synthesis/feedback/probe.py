"""Whether output feedback achieves a level. native/feedback/probe.h does the same on the CPU.

It does if the control game and the filter game have stabilizing solutions X, Y ⪰ 0 with
`ρ(XY) < γ²` (Doyle, Glover, Khargonekar and Francis, IEEE TAC 34, 1989). At a feasible level each
one's difference from the H₂ solution can only rise with the horizon. So a fall refutes the level,
where a failure to converge proves nothing.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from safegap._control.synthesis.batch import Formula
from safegap._control.synthesis.feedback import doubling
from safegap._control.synthesis.feedback.doubling import LOOSEST
from safegap._control.synthesis.feedback.h2_start import Reduced
from safegap._control.transforms.primitive import Output
from safegap._linalg import DENSE, Layout

_STACKS = len(Reduced._fields)


class Games(NamedTuple):
    control: Reduced
    filter: Reduced
    tolerance: Array
    """The relative fall in X or Y that may be rounding."""


class Probe(NamedTuple):
    feasible: Array
    refuted: Array
    doubt: Array
    """How far, relatively, rounding may have moved the limit of t."""
    tension: Array
    """It has a pole or a branch point at that limit. NaN without X and Y."""
    decays: Array
    """`[tasks, 2]`: `−log ρ` of each game's loop, where there is a tension."""
    X: Array
    Y: Array


def probe(backend: str, games: Games, t: Array) -> Probe:
    """At the level `t = 1/γ²`. NaN asks for nothing."""
    request = jnp.stack([t, games.tolerance], -1)[:, None]
    X, Y, report = _Probe(backend=backend)(*games.control, *games.filter, request)
    (verdict, doubt, tension), decays = report[:, 0, :3].T, report[:, 0, 3:]
    return Probe(verdict > 0, verdict < 0, doubt, tension, decays, X, Y)


def storage(backend: str, A: Array, B: Array, C: Array, D: Array) -> Array:
    """The solution of a discrete system's bounded-real equation at the level 1, unchecked."""
    la, zero = DENSE, jnp.zeros_like(A)
    loop, unwatched = la.block([[A], [zero], [la.mm(C.mT, C)]]), zero[:, :1] + jnp.inf
    request = la.where(jnp.isfinite(la.size(A)), zero[:, :1, :2] + 1, jnp.nan)
    game = Reduced(zero, loop, B, la.mm(C.mT, D), la.mm(D.mT, D), unwatched)
    return _Probe(backend=backend)(*game, request)[0]


def tension(la: Layout, resolvent: Array, *sides: tuple[Reduced, Array, Array]) -> Array:
    """From `(I − tYX)⁻¹`, and for each side its game, its solution and `(I − tN)⁻¹` there."""
    x, y = (la.inner(resolvent, X) / la.total(g.scale) + la.trace(V) for g, X, V in sides)
    return x + y


@dataclasses.dataclass(frozen=True)
class _Probe(Formula):
    """From one game or two, and the level with its tolerance. One game gives its X alone."""

    kernel = "probe"

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        X = shapes[0], None
        return [X] if len(shapes) == _STACKS + 1 else [X, X, ((1, 5), None)]

    def tile(self, la: Layout, *matrices: Array) -> Sequence[Array]:
        *stacks, request = matrices
        t, tolerance = (la.total(la.part(request, columns=slice(k, k + 1))) for k in range(2))
        control, n = Reduced(*stacks[:_STACKS]), la.shape(stacks[0])[0]
        x = _play(la, control, t, tolerance, t >= 0)
        if len(stacks) == _STACKS:
            return [x.X]
        filter_ = Reduced(*stacks[_STACKS:])
        y = _play(la, filter_, t, tolerance, x.converged)
        YX = la.each(t) * la.mm(y.X, x.X)
        resolvent = la.solve(la.eye(YX) - YX, la.eye(YX))
        Z = la.symmetric(la.mm(resolvent, y.X))
        # Z ⪰ Y is the test. The others catch what a Y of poor condition would hide from it.
        apart = la.positive(Z - y.X + LOOSEST * (filter_.scale + abs(Z)) * la.eye(Z))
        apart &= (la.trace(resolvent) > n - 0.5) & (la.trace(YX) < n)
        converged, fell = x.converged & y.converged, x.fell | y.fell
        both = converged & ~fell
        refuted = fell | both & jnp.isfinite(la.size(Z)) & ~apart
        strain = tension(la, resolvent, (control, x.X, x.V), (filter_, y.X, y.V))
        report = [
            jnp.where(both & apart, 1, -refuted.astype(t.dtype)),
            x.doubt + y.doubt + jnp.where(both, doubling.doubt(t * la.size(x.X * y.X)), 0),
            jnp.where(converged, strain, jnp.nan),
            x.decay,
            y.decay,
        ]
        return x.X, y.X, la.block([list(map(la.each, report))])


class _Played(NamedTuple):
    X: Array
    V: Array
    decay: Array
    doubt: Array
    converged: Array
    fell: Array


def _play(la: Layout, game: Reduced, t: Array, tolerance: Array, active: Array) -> _Played:
    (F, G, H), B, t, eye = game.thirds(la), game.B, la.each(t), la.eye(game.N)
    concave, V = la.positive(eye - t * game.N), t * la.solve(eye - t * game.N, eye)
    worst = la.mm(V, la.t(game.pull))
    played = F + la.mm(B, worst), G - la.mm(B, V, la.t(B)), H + la.mm(game.pull, worst)
    end = doubling.ascend(la, *played, active & concave, (tolerance, game.scale))

    spared = la.solve(la.eye(G) + la.mm(G, end.H), B)
    margin = eye - t * (game.N + la.symmetric(la.mm(la.t(B), end.H, spared)))
    dip = la.each(doubling.allowed_fall(tolerance, end.doubt)) * (game.scale + abs(end.H))
    holds = la.positive(margin) & la.positive(end.H + dip * la.eye(H))
    fell = (end.falls > 0) | active & ~concave | end.converged & ~holds
    V, decay = la.solve(margin, eye), doubling.decay(la, end)
    return _Played(game.X + end.H, V, decay, end.doubt, end.converged, fell)
