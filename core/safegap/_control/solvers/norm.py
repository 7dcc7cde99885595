"""The H∞ norm of a linear system."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
from jax import Array

from safegap._control import contract
from safegap._control.arguments import Numbers, checked
from safegap._control.kernels.backend import backend
from safegap._control.results import NormResult
from safegap._control.system import Model, matrices_of
from safegap._control.transforms import norm_tangents, widened
from safegap._control.transforms.primitive import FLAGS, Kernel, Output, Tangent
from safegap._linalg import DENSE as la


def hinf_norm(
    A: Numbers | Model,
    B: Numbers | None = None,
    C: Numbers | None = None,
    D: Numbers | None = None,
    *,
    discrete: bool = True,
) -> NormResult:
    """Return the peak over frequency of the largest singular value of `C(zI − A)⁻¹B + D`.

    The norm is infinite, with `Status.UNSTABLE`, if any mode of A is not stable, even a hidden one.

    Args:
        A: `[..., n, n]`. The leading axes of all arguments broadcast. Or a `System` or a
            `StateSpace` alone, which says whether time is discrete.
        B: `[..., n, p]`.
        C: `[..., q, n]`.
        D: `[..., q, p]`, zero by default.
        discrete: False for continuous time.

    Returns:
        A `NormResult`, with a `value` and a `frequency` for each task.

    References:
        Bruinsma and Steinbuch, "A fast algorithm to compute the H∞-norm of a transfer function
            matrix", Systems & Control Letters 14 (1990).

    >>> import safegap as sg
    >>> result = sg.hinf_norm(-0.5, 1, 1)
    >>> print(f"{result.value:.4f} at {result.frequency:.4f}")
    2.0000 at 3.1416
    """
    *matrices, discrete = matrices_of(A, B, C, D, discrete)
    return _solve(backend(), discrete, *matrices)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _solve(
    backend: str, discrete: bool, A: Array, B: Array, C: Array, D: Array | None
) -> NormResult:
    system = checked(A=(A, "nn"), B=(B, "np"), C=(C, "qn"), D=(D, "qp"))
    found = contract.Norm(*_Norm(backend, discrete)(*(x for x in system if x is not None)))
    return NormResult(**found._asdict())


@dataclasses.dataclass(frozen=True)
class _Norm(widened.Solver):
    kernel = "norm"
    discrete: bool

    def outputs(self, *shapes: tuple[int, int]) -> Sequence[Output]:
        return [((), None), ((), None), *FLAGS]

    def evaluate(self, kernel: Kernel, *stacks: Array) -> Sequence[Array]:
        return kernel(self.discrete, *stacks)

    def tangents(
        self, stacks: Sequence[Array], results: Sequence[Array], dots: Sequence[Tangent]
    ) -> Sequence[Tangent]:
        found = contract.Norm(*results)
        if self.widens(stacks[0]):
            point = [*stacks, la.each(found.differentiable)]
            return [x[:, 0, 0] for x in widened.tangents(widened.Again(self), point, dots)]
        found = found._replace(differentiable=found.ok) if self.trusting else found
        return norm_tangents.tangents(self.discrete, stacks, found, dots)
