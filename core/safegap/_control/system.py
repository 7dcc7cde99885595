"""A linear system in state-space form, for any number of tasks."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from safegap._arguments import require
from safegap._control.arguments import Numbers, admitted, checked, kind_of_time

Model = Any
"""A `System`, or python-control's or SciPy's `StateSpace`."""


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True, init=False, eq=False)
class System:
    """`ẋ = A x + B u` and `y = C x + D u`, or with a sampling period `x⁺ = A x + B u`.

    It is a pytree. The leading axes of its matrices are broadcast to one shape, so `system[i]` and
    `vmap` take tasks from it.

    Args:
        A: `[..., n, n]`.
        B: `[..., n, m]`.
        C: `[..., q, n]`. By default the output is the state.
        D: `[..., q, m]`, zero by default.
        dt: The sampling period. None or 0 means continuous time, and True an unspecified period.
            A number is static under `jit`. An array or a traced value has one for each task.

    >>> import safegap as sg
    >>> system = sg.System([[[0.5]], [[0.9]]], 1, dt=0.1)
    >>> system.shape, system.discrete, system[0].A.tolist()
    ((2,), True, [[0.5]])
    """

    A: Float[Array, "*tasks n n"]
    B: Float[Array, "*tasks n m"]
    C: Float[Array, "*tasks q n"]
    D: Float[Array, "*tasks q m"]
    dt: Any

    def __init__(
        self,
        A: Numbers,
        B: Numbers,
        C: Numbers | None = None,
        D: Numbers | None = None,
        dt: Numbers | None = None,
    ) -> None:
        dt = period(dt)
        D = None if isinstance(D, int | float) and D == 0 else D
        *matrices, periods = _complete(*admitted("A B C D dt", A, B, C, D, leaf(dt)))
        self._fill(*matrices, dt if periods is None else periods)

    @classmethod
    def of(cls, model: Model) -> Self:
        """Convert python-control's or SciPy's `StateSpace`. A `System` is returned as it is."""
        if isinstance(model, cls):
            return model
        if not is_model(model):
            raise ValueError(
                f"expected a System or a StateSpace, not {type(model).__name__}; build one with "
                "System(A, B, C, D), or convert a transfer function with control.ss or its to_ss"
            )
        return cls(model.A, model.B, model.C, model.D, model.dt)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the tasks."""
        return self.A.shape[:-2]

    @property
    def discrete(self) -> bool:
        """Whether time is discrete."""
        return self.dt is not None

    def to_control(self) -> Any:
        """Return one task as python-control's `StateSpace`."""
        import control

        *matrices, dt = self._one_task()
        return control.ss(*matrices, dt or 0)

    def to_scipy(self) -> Any:
        """Return one task as SciPy's `StateSpace`."""
        import scipy.signal

        *matrices, dt = self._one_task()
        return scipy.signal.StateSpace(*matrices, **({} if dt is None else {"dt": dt}))

    def __getitem__(self, index: Any) -> Self:
        chosen = np.arange(np.prod(self.shape, dtype=int)).reshape(self.shape)
        chosen = chosen[index] if isinstance(index, int) else jnp.asarray(chosen)[index]
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[len(self.shape) :])[chosen], self)

    def tree_flatten(self) -> tuple[tuple[Any, ...], Any]:
        periods = leaf(self.dt)
        return (self.A, self.B, self.C, self.D, periods), self.dt if periods is None else None

    @classmethod
    def tree_unflatten(cls, dt: Any, leaves: Any) -> Self:
        system = object.__new__(cls)
        system._fill(*leaves[:4], dt if leaves[4] is None else leaves[4])
        return system

    def _fill(self, *values: Any) -> None:
        for field, value in zip(dataclasses.fields(self), values, strict=True):
            object.__setattr__(self, field.name, value)

    def _one_task(self) -> list[Any]:
        if self.shape:
            raise ValueError(f"this System has tasks of shape {self.shape}; take one, as system[0]")
        matrices = (np.asarray(x, float) for x in (self.A, self.B, self.C, self.D))
        return [*matrices, self.dt if leaf(self.dt) is None else float(self.dt)]


class _Static(float):
    """A period that is part of a pytree's structure. A plain float may be someone's leaf."""


def period(dt: Any) -> Any:
    """Return None, True, a static number, or an array of periods."""
    if dt is None or dt is True:
        return dt
    if isinstance(dt, str):
        raise ValueError(f"dt must be a number, not {dt!r}")
    if not isinstance(dt, Array) and np.ndim(dt) == 0 and dt == 0:
        return None
    require("dt", dt, lambda dt: (dt > 0) & (dt < np.inf), "positive and finite")
    return dt if isinstance(dt, Array) or np.ndim(dt) else _Static(dt)


def leaf(dt: Any) -> Any:
    """The period if it is data, and None if it is static."""
    return None if dt is None or dt is True or isinstance(dt, _Static) else dt


def is_model(value: Any) -> bool:
    return all(hasattr(value, name) for name in ("A", "B", "C", "D", "dt"))


def assembled(matrices: Sequence[Array], dt: Any) -> System:
    """A system from results that already have one shape of tasks."""
    A, B, C, D = matrices
    if leaf(dt) is not None:
        dt = jnp.broadcast_to(dt, A.shape[:-2])
    return System.tree_unflatten(dt, (A, B, C, D, None))


def matrices_of(A: Any, B: Any, C: Any, D: Any, discrete: bool) -> tuple[Any, ...]:
    """Return A, B, C, D and the kind of time, for a function that takes matrices or a system."""
    discrete = kind_of_time(discrete)
    if B is not None and C is not None:
        D = None if isinstance(D, int | float) and D == 0 else D
        return *admitted("A B C D", A, B, C, D), discrete
    if not (B is None and C is None and D is None):
        raise ValueError("give A, B and C, or a System alone")
    system = System.of(A)
    if system.discrete and not discrete:
        raise ValueError("discrete is False, but the system has a sampling period")
    return system.A, system.B, system.C, system.D, system.discrete


@jax.jit
def _complete(A: Array, B: Array, C: Any, D: Any, dt: Any) -> list[Any]:
    outputs = "n" if C is None else "q"
    A, B, C, D, dt = checked(
        A=(A, "nn"), B=(B, "nm"), C=(C, "qn"), D=(D, outputs + "m"), dt=(dt, "")
    )
    C = jnp.eye(A.shape[-1], dtype=A.dtype) if C is None else C
    D = jnp.zeros((C.shape[-2], B.shape[-1]), A.dtype) if D is None else D
    tasks = jnp.broadcast_shapes(
        *(x.shape[:-2] for x in (A, B, C, D)), jnp.shape(0 if dt is None else dt)
    )
    matrices = (jnp.broadcast_to(x, tasks + x.shape[-2:]).astype(A.dtype) for x in (A, B, C, D))
    return [*matrices, None if dt is None else jnp.broadcast_to(dt, tasks)]
