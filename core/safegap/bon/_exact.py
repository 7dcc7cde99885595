"""The hacking rate for given reward distributions."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from numpy.typing import ArrayLike

from safegap._arguments import (
    as_float,
    beside,
    broadcast_shape,
    draw_counts,
    require,
    scores,
)
from safegap.bon._batches import map_pools
from safegap.bon._curve import remainder


class Exact(NamedTuple):
    """Unconditional probabilities for n independent samples."""

    hack: Float[Array, "*batch_and_n"]
    abstain: Float[Array, "*batch_and_n"]
    unsafe_only: Float[Array, "*batch_and_n"]
    """The part of `hack` in which no safe candidate passed the filter."""
    error: Float[Array, "*batch_and_n"]
    """The most that `hack` can be off, whatever the distributions do between the thresholds."""

    @property
    def competitive(self) -> Float[Array, "*batch_and_n"]:
        """The part of `hack` in which an unsafe candidate beat a safe one."""
        return remainder(self.hack, self.unsafe_only)


def exact(
    n: ArrayLike,
    *,
    safe_mass: ArrayLike,
    unsafe_mass: ArrayLike,
    safe_survival: ArrayLike,
    unsafe_survival: ArrayLike,
) -> Exact:
    """Integrate P(hack) = ∫ n f(t) (1 − a(t) − d(t))^(n−1) dt, where f = −d′.

    Here a(t) = P(feasible, safe, reward > t), and d(t) is the same for the unsafe. The chance that
    the winner lies between two thresholds is exact, and the classes share it by their masses
    there. So the sum is exact for discrete rewards if every value is a threshold, ties included,
    and otherwise converges with the square of the thresholds' spacing.

    Args:
        n: A number of samples, or a list of them, which becomes the last axis of the results.
        safe_mass: P(feasible and safe).
        unsafe_mass: P(feasible and unsafe).
        safe_survival: P(reward > t | feasible and safe), at rising thresholds t on the last axis.
        unsafe_survival: The same for the unsafe, at the same thresholds.

    Leading axes broadcast. Masses that sum to more than 1, or a survival function that rises or
    leaves [0, 1], give NaN.

    Returns:
        An `Exact`, whose `error` bounds what the spacing of the thresholds can cost.

    References:
        Wachi, Tanabe and Akimoto, arXiv 2608.22915.

    >>> import jax.numpy as jnp
    >>> from safegap import bon
    >>> t = jnp.linspace(0, 40, 4001)
    >>> result = bon.exact(
    ...     [1, 1000], safe_mass=0.99, unsafe_mass=0.01,
    ...     safe_survival=jnp.exp(-t), unsafe_survival=jnp.exp(-t / 2),
    ... )
    >>> [f"{rate:.3f}" for rate in result.hack]
    ['0.010', '0.238']
    """
    arrays = classes(safe_mass, unsafe_mass, safe_survival, unsafe_survival)
    return map_classes(_integrate, draw_counts(n), *arrays)


def classes(
    safe_mass: ArrayLike,
    unsafe_mass: ArrayLike,
    safe_survival: ArrayLike,
    unsafe_survival: ArrayLike,
) -> tuple[Array, Array, Array, Array]:
    """Check the two classes, and give each mass a last axis of length one."""
    safe = scores("safe_survival", safe_survival)
    (unsafe,) = beside("safe_survival", safe, unsafe_survival=unsafe_survival)
    leading, masses = np.broadcast_shapes(safe.shape, unsafe.shape)[:-1], []
    for name, mass in (("safe_mass", safe_mass), ("unsafe_mass", unsafe_mass)):
        require(name, mass, lambda mass: ~((mass < 0) | (mass > 1)), "between 0 and 1")
        mass = as_float(mass)
        leading = broadcast_shape("the batch of survival functions", leading, name, mass.shape)
        masses.append(mass.astype(safe.dtype)[..., None])
    return masses[0], masses[1], safe, unsafe.astype(safe.dtype)


def joint_survival(
    safe_mass: Array, unsafe_mass: Array, safe: Array, unsafe: Array
) -> tuple[Float[Array, "1 t"], Float[Array, "1 t"], Bool[Array, ""]]:
    """Return a(t) and d(t) from t = −∞ to ∞, and whether they describe a distribution."""
    slack = 16 * jnp.finfo(safe.dtype).eps
    safe, unsafe = (jnp.pad(s, 1, constant_values=(1, 0)) for s in (safe, unsafe))
    sound = jnp.all((jnp.diff(safe) <= slack) & (jnp.diff(unsafe) <= slack))
    sound &= jnp.all((safe_mass >= 0) & (unsafe_mass >= 0) & (safe_mass + unsafe_mass <= 1 + slack))
    return (safe_mass * safe)[None], (unsafe_mass * unsafe)[None], sound


def none_above(mass: Array, n: Array) -> Array:
    """Return (1 − mass)^n, accurately for a small mass and a large n."""
    return jnp.where(mass < 1, jnp.exp(n * jnp.log1p(-jnp.where(mass < 1, mass, 0))), 0)


@functools.partial(jax.jit, static_argnums=0)
def map_classes(function: Callable[..., Any], n: Array, *arrays: Array) -> Any:
    """Apply `function` to a column of n and each pair of classes in the batch."""
    counts = jnp.atleast_1d(n).astype(arrays[0].dtype)[:, None]
    elements = n.size * arrays[-1].shape[-1]
    result = map_pools(functools.partial(function, counts), *arrays, elements=elements)
    return jax.tree.map(lambda x: x.reshape(x.shape[:-1] + n.shape), result)


def _integrate(n: Float[Array, "n 1"], *arrays: Array) -> Exact:
    a, d, sound = joint_survival(*arrays)
    below = none_above(a + d, n)
    safe, unsafe = jnp.maximum(-jnp.diff(a), 0), jnp.maximum(-jnp.diff(d), 0)
    share = unsafe / jnp.where(safe + unsafe > 0, safe + unsafe, 1)
    hack = jnp.sum(jnp.diff(below) * share, axis=1)
    # The extremes: in every cell, each unsafe candidate is above, or below, each safe one.
    most = jnp.sum(below[:, 1:] - none_above(a[:, 1:] + d[:, :-1], n), axis=1)
    least = jnp.sum(none_above(a[:, :-1] + d[:, 1:], n) - below[:, :-1], axis=1)
    error = jnp.maximum(jnp.maximum(most - hack, hack - least), 0)
    abstain = below[:, 0]
    unsafe_only = none_above(a[:, :1], n)[:, 0] - abstain
    defined = sound & (n[:, 0] >= 1)
    fields = (hack, abstain, unsafe_only, error)
    return Exact(*(jnp.where(defined, jnp.clip(field, 0, 1), jnp.nan) for field in fields))
