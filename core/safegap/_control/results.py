"""What the solvers return. Each is a pytree, with the tasks' shape as its leading axes."""

import dataclasses

import jax
from jax import Array
from jaxtyping import Bool, Float, Int32

from safegap._control.system import System


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Outcome:
    ok: Bool[Array, "*tasks"]
    """The certificate held. Where it did not, the results are NaN."""
    status: Int32[Array, "*tasks"]
    """A `Status` for each task."""
    differentiable: Bool[Array, "*tasks"]
    """Where this is False the task failed or has no derivative, and it contributes zero to any.
    With no slack, `hinf`'s γ may still have one."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class RiccatiResult(_Outcome):
    """The result of `dare`, `care` or `lqr`."""

    X: Float[Array, "*tasks n n"] | Float[Array, "*tasks instants n n"]
    """The stabilizing solution, exactly symmetric. With a horizon, the cost to go."""
    K: Float[Array, "*tasks m n"] | Float[Array, "*tasks steps m n"]
    """The gain of `u = −K x`."""
    residual: Float[Array, "*tasks"]
    """The size of the equation's residual over the size of its terms."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class LyapunovResult(_Outcome):
    """The result of `dlyap` or `lyap`."""

    X: Float[Array, "*tasks n n"]
    """The solution, exactly symmetric if Q is symmetric."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class HinfResult(_Outcome):
    """The result of `hinf`."""

    gamma: Float[Array, "*tasks"]
    """The level that the controller achieves. It is kept under `Status.NEEDS_SLACK`."""
    X: Float[Array, "*tasks n n"]
    """The game's stabilizing solution."""
    K: Float[Array, "*tasks m n"]
    """The gain on the state."""
    Kw: Float[Array, "*tasks m p"] | None
    """With full information, the gain on the disturbance: `u = −K x − Kw w`."""
    gamma_lower: Float[Array, "*tasks"] | None = None
    """A level that no controller can beat. It is kept under `INFEASIBLE` and `INACCURATE` too."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class NormResult(_Outcome):
    """The result of `hinf_norm`."""

    value: Float[Array, "*tasks"]
    """The H∞ norm. It is infinite under `Status.UNSTABLE`."""
    frequency: Float[Array, "*tasks"]
    """Where the gain peaks: radians per sample in [0, π], or per unit of time in [0, ∞]."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class H2NormResult(_Outcome):
    """The result of `h2_norm`."""

    value: Float[Array, "*tasks"]
    """The H₂ norm. It is infinite under `Status.UNSTABLE` and `Status.FEEDTHROUGH`."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class FilterResult(_Outcome):
    """The result of `lqe`."""

    L: Float[Array, "*tasks n r"]
    """The gain on the innovation `y − C x̂`."""
    P: Float[Array, "*tasks n n"]
    """The covariance of `x − x̂`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Synthesis(_Outcome):
    K: System
    """The controller of `u = K y`, with as many states as the plant."""
    closed_loop: System
    """From w to z, on the plant as it was given. Its state is the plant's, then K's."""
    regularization: Float[Array, "*tasks"]
    """The relative weight on u, and noise on y, that the design added. It is 0 if none was."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class H2SynthesisResult(_Synthesis):
    """The result of `h2syn`."""

    value: Float[Array, "*tasks"]
    """The closed loop's H₂ norm."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class HinfSynthesisResult(_Synthesis):
    """The result of `hinfsyn`."""

    gamma: Float[Array, "*tasks"]
    """The closed loop is stable, and its H∞ norm is at most this."""
    gamma_lower: Float[Array, "*tasks"]
    """A level that no controller can beat. It is kept under `INFEASIBLE` and `INACCURATE` too."""
