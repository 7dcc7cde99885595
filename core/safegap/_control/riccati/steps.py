"""The kernels in pure JAX, for any device. `native.py` replaces them on CPUs.

A kernel takes stacks (see `tiles.py`) and returns one result per task.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from safegap._control.riccati import doubling
from safegap._control.riccati.certificate import Evidence, GameEvidence, close_loop, game_inputs
from safegap._linalg import DENSE, LANES, Layout, lapack, tiles

T = TypeVar("T")

_LANES_UP_TO = 6  # states; beyond it, spelling products out is slower to compile and to run
_LANES_FROM = 16  # tasks


class Probe(NamedTuple):
    """What one solve of the game says about its level. M is the margin `I − μDᵀXD`."""

    solved: Array
    """There is a stabilizing `X ⪰ 0`."""
    feasible: Array
    """And `M ≻ 0`."""
    margin: Array
    """`tr M⁻³ / tr M⁻⁴`: smooth in μ, and the eigenvalue of M that is about to cross zero."""
    isolation: Array
    """`tr M⁻² / (tr M⁻¹)²`: near 1 if that eigenvalue is alone."""
    steps: Array
    first_trace: Array
    second_trace: Array
    """These three are `doubling.Doubled`'s."""
    reach: Array
    """The size of `DᵀXD`."""

    @classmethod
    def blank(cls, X: Array) -> "Probe":
        """What the tasks of X get that are not probed."""
        return cls._make([jnp.zeros(len(X), bool)] * 2 + [jnp.zeros(len(X), X.dtype)] * 6)


@dataclasses.dataclass(frozen=True)
class Kernels:
    on_cpu: bool
    lanes: bool = True
    """Allow the layout that is fastest for small matrices, whose pivoting suits easy tasks only."""

    def dare(self, *problem: Array) -> tuple[Array, Array, Evidence]:
        """From A, B, Q, R and perhaps S, return X and K by plain doubling."""
        return self.tiled(_dare, problem)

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
        """Solve `Y = H + AᵀY(I + (G − μDDᵀ)Y)⁻¹A` for the active tasks of `(A, G, H, D)`.

        The margin is that of `base + Y` at `margin_mu`. Where it is feasible, that sum replaces X.
        """
        stacks = [*problem, mu, margin_mu, X] + ([] if base is None else [base])
        la, size = self._plan(stacks)
        kernel = _in_layout(la, lambda la, *x: _probe(la, monotone, *x))
        return tiles.over_chosen(kernel, stacks, size, active, (X, Probe.blank(X)))

    def certify(self, *game: Array) -> tuple[Array, Array, GameEvidence]:
        """From A, B, D, Q, R, X and μ, return the gain K and the worst-case loop F."""
        return self.tiled(_certify, game)

    def riccati(self, A: Array, G: Array, H: Array) -> tuple[Array, Array]:
        """See `doubling.riccati`. Return the solution, salvaged if need be, and if it converged."""
        return self.tiled(lambda *x: doubling.riccati(*x, salvage=True)[:2], (A, G, H))

    def stein(self, F: Array, C: Array) -> tuple[Array, Array]:
        """See `doubling.stein`."""
        return self.tiled(doubling.stein, (F, C))

    def amplification(self, F: Array) -> Array:
        """See `doubling.amplification`."""
        return self.tiled(doubling.amplification, (F,))

    def solve(self, matrix: Array, right: Array) -> Array:
        return self.tiled(lambda la, matrix, right: la.solve(matrix, right), (matrix, right))

    def tiled(self, kernel: Callable[..., T], stacks: Sequence[Array]) -> T:
        """Run `kernel(layout, *tiles)` over all tasks."""
        la, size = self._plan(stacks)
        return tiles.over_all(_in_layout(la, kernel), stacks, size)

    def careful_tile(self, n: int) -> int:
        """How many tasks take the careful route together. On a CPU, padding is not free."""
        return max(1, min(16, 512 // n**2) if self.on_cpu else min(1024, 2**18 // n**2))

    def _plan(self, stacks: Sequence[Array]) -> tuple[Layout, int]:
        """A CPU's tile stays in its cache; an accelerator's is big enough to fill it."""
        n = max(max(x.shape[1:], default=1) for x in stacks)
        lanes = self.lanes and n <= _LANES_UP_TO and tiles.count(*stacks) >= _LANES_FROM
        if not self.on_cpu:
            return LANES if lanes else DENSE, max(1, 2**22 // max(n, 4) ** 2)
        if lanes:
            return LANES, 2**11 // max(n, 4) ** 2
        return DENSE, min(256, lapack.batch_limit(n, 2 * n))


def _in_layout(la: Layout, kernel: Callable[..., T]) -> Callable[..., T]:
    def run(*stacks: Array) -> Any:
        results = kernel(la, *(la.enter(x) if x.ndim == 3 else x for x in stacks))
        tasks = tiles.count(*stacks)
        return jax.tree.map(
            lambda x: tiles.spread(la.leave(x) if x.ndim == 3 else x, tasks), results
        )

    return run


def standard_form(
    la: Layout, A: Array, B: Array, Q: Array, R: Array, S: Array | None
) -> tuple[Array, Array, Array]:
    """Fold R and the cross term into `A, G, H`."""
    weighted = la.solve(R, la.t(B))
    G = la.symmetric(la.mm(B, weighted))
    if S is None:
        return A, G, Q
    return A - la.t(la.mm(S, weighted)), G, Q - la.symmetric(la.mm(S, la.solve(R, la.t(S))))


def _dare(
    la: Layout, A: Array, B: Array, Q: Array, R: Array, S: Array | None = None
) -> tuple[Array, Array, Evidence]:
    asymmetry = la.asymmetry(Q) + la.asymmetry(R)
    Q, R = la.symmetric(Q), la.symmetric(R)
    X = doubling.riccati(la, *standard_form(la, A, B, Q, R, S)).X
    K, F, residuals = close_loop(la, A, B, Q, R, S, X)
    return X, K, Evidence(*residuals, doubling.amplification(la, F), asymmetry)


def _probe(la: Layout, monotone: bool, *stacks: Array) -> tuple[Array, Probe]:
    A, G, H, D, mu, margin_mu, previous, *base = stacks
    G = la.symmetric(G - la.each(mu) * la.mm(D, la.t(D)))
    X, converged, *powers = doubling.riccati(la, A, G, la.symmetric(H), monotone=monotone)
    X = X + base[0] if base else X
    reach = la.mm(la.t(D), X, D)
    M = la.eye(D) - la.each(margin_mu) * reach
    solved = converged & la.semidefinite(X)
    feasible = solved & la.positive(M)
    inverse = la.solve(M, la.eye(M))
    square = la.mm(inverse, inverse)
    margin = la.total(square * inverse) / la.squared_norm(square)
    isolation = la.trace(square) / la.trace(inverse) ** 2
    probe = Probe._make((solved, feasible, margin, isolation, *powers, la.size(reach)))
    return la.where(feasible, X, previous), probe


def _certify(la: Layout, *game: Array) -> tuple[Array, Array, GameEvidence]:
    A, B, D, Q, R, X, mu = game
    asymmetry = la.asymmetry(Q) + la.asymmetry(R)
    Q, R = la.symmetric(Q), la.symmetric(R)
    margin = la.eye(D) - la.each(mu) * la.mm(la.t(D), X, D)
    definite = la.semidefinite(Q) & la.positive(R) & la.semidefinite(X) & la.positive(margin)
    inputs, weight = game_inputs(la, B, D, R, mu)
    gains, F, residuals = close_loop(la, A, inputs, Q, weight, None, X)
    K = la.part(gains, slice(B.shape[la.columns]))
    control = Evidence(*residuals, doubling.amplification(la, A - la.mm(B, K)), asymmetry)
    return K, F, GameEvidence(control, doubling.amplification(la, F) < jnp.inf, definite)


class KernelLayout(Layout):
    """Tasks first, with the solves left to the kernels: for the steps between two of them."""

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels

    def solve(self, matrix: Array, right: Array) -> Array:
        return self.kernels.solve(matrix, right)


def stable_lyapunov(kernels: Kernels, discrete: bool, F: Array, C: Array) -> tuple[Array, Array]:
    """Solve `X = FᵀXF + C` or `FᵀX + XF + C = 0`, and return `doubling.amplification` too."""
    if not discrete:
        F, E = doubling.cayley_loop(KernelLayout(kernels), F)
        C = DENSE.mm(E.mT, C, E)
    return kernels.stein(F, C)
