"""The native back end: the functions of `portable.py`, each as one call into `core/native`."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap._control import contract
from safegap._control.kernels.backend import TARGET

LARGEST = 256
"""Beyond this many rows or columns, LAPACK's blocked routines win."""
_STRIP = 192
"""As `kStrip` in job.h."""


class Kernel(enum.IntEnum):
    """As `Kernel` in job.h. The functions below have these names."""

    RICCATI, LYAPUNOV, STEIN, SOLVE, PULL_BACK, GAME, NORM = range(7)
    LEAST_PUSH, LEAST_PULL, STEEPEST, H2_START, PROBE = range(7, 12)


EVERYWHERE = tuple(kernel for kernel in Kernel if kernel <= Kernel.NORM)
"""The kernels that a GPU and the portable back end have too."""


class Request(NamedTuple):
    """What a call asks for, apart from its operands."""

    kernel: Kernel
    discrete: bool = False
    full: bool = False
    least: bool = False

    def attributes(self) -> dict[str, Any]:
        return self._asdict() | {"kernel": np.int32(self.kernel)}


Call = Callable[[Request, Sequence[Array], Sequence[jax.ShapeDtypeStruct]], Sequence[Array]]


def _on_cpu(
    request: Request, stacks: Sequence[Array], results: Sequence[jax.ShapeDtypeStruct]
) -> Sequence[Array]:
    return jax.ffi.ffi_call(TARGET, results)(*stacks, **request.attributes())


_Shape = tuple[int, ...]
_Result = _Shape | type
"""The shape of a result in the operands' float type, or the type of one that is not a float."""

_VERDICT = (jnp.int32, jnp.bool_, jnp.bool_)


class Kernels(NamedTuple):
    call: Call

    def riccati(
        self, discrete: bool, A: Array, B: Array, Q: Array, R: Array, S: Array | None = None
    ) -> contract.Riccati:
        n, m = B.shape[1:]
        request, results = Request(Kernel.RICCATI, discrete), [(n, n), (m, n), (n, n), ()]
        return contract.Riccati(*self._run(request, [A, B, Q, R, S], [*results, *_VERDICT]))

    def lyapunov(self, discrete: bool, F: Array, C: Array) -> contract.Lyapunov:
        request = Request(Kernel.LYAPUNOV, discrete)
        return contract.Lyapunov(*self._run(request, [F, C], [C.shape[1:], *_VERDICT]))

    def stein(self, discrete: bool, Phi: Array, C: Array) -> Array:
        return self._run(Request(Kernel.STEIN, discrete), [Phi, C], [C.shape[1:]])[0]

    def solve(self, matrix: Array, right: Array) -> Array:
        return self._run(Request(Kernel.SOLVE), [matrix, right], [right.shape[1:]])[0]

    def pull_back(self, discrete: bool, wanted: Sequence[int], *stacks: Array) -> list[Array]:
        n, m = stacks[0].shape[1:]
        shapes = [(n, n), (n, m), (n, n), (m, m), (n, m)]
        return self._some(Request(Kernel.PULL_BACK, discrete), stacks, shapes, wanted)

    def least_push(self, shapes: Sequence[_Shape], *stacks: Array) -> Sequence[Array]:
        return self._run(Request(Kernel.LEAST_PUSH, True), stacks, shapes)

    def least_pull(
        self, shapes: Sequence[_Shape], wanted: Sequence[int], *stacks: Array
    ) -> list[Array]:
        return self._some(Request(Kernel.LEAST_PULL, True), stacks, shapes, wanted)

    def game(self, discrete: bool, full: bool, least: bool, *stacks: Array) -> contract.Game:
        (n, m), p = stacks[1].shape[1:], stacks[2].shape[2]
        results = [(), (), (n, n), (m, n), (m, p), *_VERDICT, (), jnp.bool_, (n, n), (n, n), (1, n)]
        request = Request(Kernel.GAME, discrete, full, least)
        return contract.Game(*self._run(request, stacks, [*results, jnp.bool_]))

    def norm(
        self, discrete: bool, A: Array, B: Array, C: Array, D: Array | None = None
    ) -> contract.Norm:
        request = Request(Kernel.NORM, discrete)
        return contract.Norm(*self._run(request, [A, B, C, D], [(), (), *_VERDICT]))

    def steepest(self, x: Array, y: Array) -> Sequence[Array]:
        """From one matrix each, a slope and two indices for each strip of their columns."""
        strips = -(-x.shape[2] // _STRIP)
        results = [jax.ShapeDtypeStruct((strips,), t) for t in (x.dtype, jnp.int32, jnp.int32)]
        return self.call(Request(Kernel.STEEPEST), [x, y], results)

    def h2_start(self, X: Array, system: Array, ridge: Array) -> Sequence[Array]:
        """As `_Start` in synthesis/feedback/h2_start.py."""
        n, m = X.shape[1], ridge.shape[2]
        p = system.shape[2] - n - m
        results = [(n, n), (3 * n, n), (n, p), (n, p), (p, p), (1, n), (m, m), (1, 1)]
        return self._run(Request(Kernel.H2_START), [X, system, ridge], results)

    def probe(self, *stacks: Array) -> Sequence[Array]:
        """As `_Probe` in synthesis/feedback/probe.py."""
        square = stacks[0].shape[1:]
        results = [square] if len(stacks) == 7 else [square, square, (1, 5)]
        return self._run(Request(Kernel.PROBE), stacks, results)

    def _some(
        self,
        request: Request,
        stacks: Sequence[Array],
        shapes: Sequence[_Shape],
        wanted: Sequence[int],
    ) -> list[Array]:
        results = [shape if index in wanted else (0, 0) for index, shape in enumerate(shapes)]
        found = self._run(request, stacks, results)
        return [found[index] for index in wanted]

    def _run(
        self, request: Request, operands: Sequence[Array | None], results: Sequence[_Result]
    ) -> Sequence[Array]:
        stacks = [x for x in operands if x is not None]
        tasks = max(len(x) for x in stacks)
        described = [
            jax.ShapeDtypeStruct((tasks, *result), stacks[0].dtype)
            if isinstance(result, tuple)
            else jax.ShapeDtypeStruct((tasks,), result)
            for result in results
        ]
        return self.call(request, stacks, described)


CPU = Kernels(_on_cpu)
