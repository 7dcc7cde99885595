"""From a nonlinear model to a linear one, and from continuous time to discrete."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array

from safegap._arguments import as_floats, broadcast_shape
from safegap._control.arguments import Numbers, admitted, checked
from safegap._control.kernels.backend import backend
from safegap._control.synthesis.exponential import expm1
from safegap._control.system import Model, System, assembled, period
from safegap._control.transforms import linear
from safegap._linalg import DENSE as la


def linearize(
    f: Callable[[Array, Array], Any],
    x: Numbers,
    u: Numbers,
    *,
    dt: Numbers | None = None,
    output: Callable[[Array, Array], Any] | None = None,
) -> System:
    """Differentiate `ẋ = f(x, u)` at a point, which need not be an equilibrium.

    Args:
        f: A function that JAX can trace, of one state `[n]` and one input `[m]`.
        x: `[..., n]`. Its leading axes broadcast with those of u.
        u: `[..., m]`.
        dt: Says that f is a step, `x⁺ = f(x, u)`, of this period. To sample a flow, use `c2d`.
        output: `y = output(x, u)`, by default the state.

    Returns:
        A `System` in the deviations from that point.

    >>> import jax.numpy as jnp
    >>> import safegap as sg
    >>> def pendulum(x, u):
    ...     return jnp.array([x[1], -4 * jnp.sin(x[0]) + u[0]])
    >>> sg.linearize(pendulum, [0, 0], [0]).A.tolist()
    [[0.0, 1.0], [-4.0, 0.0]]
    """
    x, u = map(jnp.atleast_1d, as_floats(x=x, u=u))
    tasks = broadcast_shape("x, but for its last axis,", x.shape[:-1], "u's", u.shape[:-1])

    def both(x: Array, u: Array) -> tuple[Array, Array]:
        change = jnp.atleast_1d(jnp.asarray(f(x, u), x.dtype))
        y = x if output is None else jnp.atleast_1d(jnp.asarray(output(x, u), x.dtype))
        if change.shape != x.shape:
            raise ValueError(f"f returns shape {change.shape}, but a state has shape {x.shape}")
        if y.ndim != 1:
            raise ValueError(f"output must return a vector, not shape {y.shape}")
        return change, y

    jacobians = jax.jacfwd(both, (0, 1))
    for _ in tasks:
        jacobians = jax.vmap(jacobians)
    (A, B), (C, D) = jacobians(*(jnp.broadcast_to(v, tasks + v.shape[-1:]) for v in (x, u)))
    return System(A, B, C, D, dt)


def c2d(system: Model, dt: Numbers, method: Literal["zoh", "tustin"] = "zoh") -> System:
    """Sample a continuous-time system, with python-control's and SciPy's choice of state.

    Args:
        system: A `System` or a `StateSpace`.
        dt: The period. An array broadcasts with the system's tasks.
        method: "zoh" is exact for an input that is held between samples. "tustin" substitutes
            `s = (2/dt)(z − 1)/(z + 1)`, which keeps stability and the H∞ norm.

    Returns:
        A discrete `System`. A task that overflows, or has a pole at `2/dt` under Tustin's map, is
        not finite, and every solver says so.

    References:
        Van Loan, "Computing integrals involving the matrix exponential", IEEE Transactions on
            Automatic Control 23 (1978).

    >>> import safegap as sg
    >>> sg.c2d(sg.System([[0, 1], [0, 0]], [[0], [1]]), 0.5).B.tolist()
    [[0.125], [0.5]]
    """
    system, step = System.of(system), period(dt)
    if system.discrete:
        raise ValueError("the system is discrete already; c2d takes one with no dt")
    if step is None or step is True:
        raise ValueError(f"dt must be positive and finite, not {dt}")
    if method not in ("zoh", "tustin"):
        raise ValueError(f'method must be "zoh" or "tustin", not {method!r}')
    length = float(step) if isinstance(step, float) else step
    given = admitted("A B C D dt", system.A, system.B, system.C, system.D, length)
    return assembled(_sample(backend(), method, *given), step)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _sample(backend: str, method: str, *given: Array) -> tuple[Array, Array, Array, Array]:
    A, B, C, D, dt = given
    A, B, C, D, dt = checked(A=(A, "nn"), B=(B, "nm"), C=(C, "qn"), D=(D, "qm"), dt=(dt, ""))
    A, B, (n, m) = la.each(dt) * A, la.each(dt) * B, B.shape[-2:]
    if method == "zoh":
        E = expm1(la.block([[A, B], [la.zeros(A, m, n + m)]]))
        A, B = la.eye(A) + E[..., :n, :n], E[..., :n, n:]
    else:
        inverse = linear.solve(backend, la.eye(A) - A / 2, la.eye(A))
        A, B = la.eye(A) + la.mm(inverse, A), la.mm(inverse, B)
        C, D = la.mm(C, inverse), D + la.mm(C, B) / 2
    C, D = (jnp.broadcast_to(x, A.shape[:-2] + x.shape[-2:]) for x in (C, D))
    return A, B, C, D
