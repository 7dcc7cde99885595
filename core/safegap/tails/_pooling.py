"""Partial pooling across prompts, in coordinates that NUTS finds easy.

The model is value_p ~ Normal(offset_p + mean, spread). Sampling the values directly makes a funnel
when prompts are alike, and sampling their z-scores makes one when each has much data. So every raw
coordinate is a z-score under a Gaussian approximation of its conditional posterior. The
approximation only picks coordinates: with the Jacobian, the density is exact.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from safegap.tails._gpd import log_density

SHAPE_PRIOR_SD = 0.5


class Prior(NamedTuple):
    """The mean is Normal(0, mean_sd), and the spread is log-normal with a log-sd of 1."""

    mean_sd: float
    median_spread: float


class Evidence(NamedTuple):
    """A Gaussian approximation of each prompt's likelihood. No data is a precision of 0."""

    estimate: Float[Array, " prompts"]
    precision: Float[Array, " prompts"]

    def blurred(self, spread: Array) -> "Evidence":
        """Return the evidence about a centre that the value lies `spread` away from."""
        return Evidence(self.estimate, self.precision / (1 + self.precision * spread**2))


class Pooled(NamedTuple):
    values: Float[Array, " prompts"]
    mean: Float[Array, ""]
    log_spread: Float[Array, ""]


class Excesses(NamedTuple):
    """What the coordinates need to know of one class's excesses in each prompt."""

    number: Float[Array, " prompts"]
    log_largest: Float[Array, " prompts"]
    log_scale: Float[Array, " prompts"]
    """An estimate for ξ = 0, from the mean of √y, which heavy tails disturb little."""

    @staticmethod
    def of(excess: Float[Array, "prompts k"]) -> "Excesses":
        """Summarise excesses that are padded with zeros."""
        count = (excess > 0).sum(axis=1).astype(excess.dtype)
        root = jnp.where(count > 0, jnp.sqrt(excess).sum(axis=1) / jnp.maximum(count, 1), 1)
        largest = jnp.maximum(excess.max(axis=1), 1e-30)
        return Excesses(count, jnp.log(largest), 2 * jnp.log(root) - jnp.log(jnp.pi / 4))

    def evidence(self, shape: Array) -> Evidence:
        # The information about log σ is 1 / (1 + 2ξ) for each excess, here kept finite.
        return Evidence(self.log_scale - 0.75 * shape, self.number * jnp.exp(-1.5 * shape))

    def floor(self, shape: Array) -> Float[Array, " prompts"]:
        """Return the least log σ whose endpoint, −σ/ξ, lies above every excess."""
        return jnp.log(jnp.maximum(-shape, 1e-30)) + self.log_largest


def typical_excess(excess: Float[Array, "prompts k"]) -> Array:
    """Return the unit in which the priors of scales are stated."""
    return jnp.nanmedian(jnp.where(excess > 0, excess, jnp.nan))


def shape_from(raw: Array, excesses: Excesses) -> tuple[Array, Array]:
    """Return ξ, scaled so that its posterior is about as wide as the rest, and its log prior."""
    shape = raw * 2 / jnp.sqrt(excesses.number.sum() + 100)
    return shape, -0.5 * (shape / SHAPE_PRIOR_SD) ** 2


def spread_from(raw: Array, prior: Prior) -> Array:
    return prior.median_spread * jnp.exp(0.5 * raw)


def pool(
    shared: Float[Array, "2"],
    local: Float[Array, " prompts"],
    prior: Prior,
    evidence: Evidence,
    offset: Array | float = 0.0,
    floor: Array | None = None,
) -> tuple[Pooled, Array]:
    """Return the values, each above its floor, and the log of their prior times the Jacobian."""
    spread = spread_from(shared[1], prior)
    weight = evidence.blurred(spread).precision
    mean_precision = weight.sum() + prior.mean_sd**-2
    mean = jnp.sum(weight * (evidence.estimate - offset)) / mean_precision
    mean += shared[0] * jax.lax.rsqrt(mean_precision)

    expected = offset + mean
    sd = jax.lax.rsqrt(evidence.precision + spread**-2)
    centre = expected + sd**2 * evidence.precision * (evidence.estimate - expected)
    log_jacobian = jnp.log(sd).sum() - 0.5 * jnp.log(mean_precision)
    if floor is None:
        values = centre + sd * local
    else:
        # Far above the floor this is centre + sd · local. Near it, `local` is the log of the gap.
        height = local + jax.nn.softplus((centre - floor) / sd)
        gap = jax.nn.softplus(height)
        values = floor + sd * gap
        log_jacobian += jnp.sum(height - gap)
    log_prior = -0.5 * ((mean / prior.mean_sd) ** 2 + (0.5 * shared[1]) ** 2)
    log_prior -= 0.5 * jnp.sum(((values - expected) / spread) ** 2) + local.size * jnp.log(spread)
    return Pooled(values, mean, jnp.log(spread)), log_prior + log_jacobian


def log_likelihood(
    excess: Float[Array, "prompts k"], inverse_scale: Float[Array, "prompts #k"], shape: Array
) -> Array:
    """Return the log likelihood without its terms −log σ. Padding adds nothing."""
    return log_density(excess * inverse_scale, shape).sum()
