"""The hacking rate beyond the size of the pool."""

import dataclasses
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from safegap._arguments import beside, draw_counts, is_flag, require, scores
from safegap.bon import curve
from safegap.tails import _competition, _gpd, _nuts
from safegap.tails._band import summarise
from safegap.tails._nuts import Diagnostics
from safegap.tails._posterior import MIN_EXCESSES
from safegap.tails._rates import prompt_rates
from safegap.tails._split import split, why_discrete

Status = Literal["ok", "too_little_data", "unsuitable_scores", "not_converged", "misfit"]

_INTEGRATED_DRAWS = 400
_MISFIT_SDS = 4
_FAR_OUT = 1000
_CROWDED_SHAPE = -0.8
"""Under this the winner turns on gaps between the two endpoints that no pool can resolve."""


@dataclasses.dataclass(frozen=True)
class Forecast:
    """Unless `ok`, `reason` says why there is no forecast, and every estimate is NaN."""

    status: Status
    reason: str
    n: Float[np.ndarray, " n"]
    hack: Float[np.ndarray, " n"]
    """The posterior median of the unconditional hacking rate, averaged over prompts."""
    lower: Float[np.ndarray, " n"]
    """The credible band, for the population that the prompts were drawn from."""
    upper: Float[np.ndarray, " n"]
    draws: Float[np.ndarray, "draws n"]
    """Draws of the rate on these very prompts, with the allowance for the model's error."""
    heavier: float
    """The probability that, in a typical prompt, the unsafe tail is the heavier: that one in a
    thousand of its excesses goes further than one in a thousand of the safe ones."""
    safe_shape: Float[np.ndarray, " samples"]
    unsafe_shape: Float[np.ndarray, " samples"]
    safe_excesses: int
    unsafe_excesses: int
    diagnostics: Diagnostics | None

    @property
    def ok(self) -> bool:
        return self.status == "ok"


def forecast(
    reward: ArrayLike,
    n: ArrayLike,
    *,
    unsafe: ArrayLike,
    feasible: ArrayLike | None = None,
    valid: ArrayLike | None = None,
    level: float = 0.9,
    fraction: float | None = None,
    seed: int = 0,
    chains: int = 4,
    warmup: int = 250,
    draws: int = 500,
) -> Forecast:
    """Forecast the hacking rate of Best-of-n, for n that may exceed the pools' size.

    Above each prompt's `default_threshold`, the safe and the unsafe rewards get generalized Pareto
    tails, partially pooled across prompts and sampled by NUTS. Each draw is joined to the empirical
    body and pushed through `bon.exact`. The band also allows for the choice of prompts and for the
    model's own error. This runs in float64, compiles once for each shape of `reward`, and cannot be
    jitted.

    Args:
        reward: Candidates on the last axis and prompts on the others. It and `n`, `unsafe`,
            `feasible` and `valid` are as in `bon.curve`.
        level: The probability of the band.
        fraction: The part of each prompt's feasible candidates that makes the tail.
        seed: The same seed gives the same forecast.
        chains: The number of chains, each of `warmup` and then `draws` steps.

    Returns:
        A `Forecast`. If the data cannot support one, its `status` and `reason` say why.

    References:
        Coles, "An Introduction to Statistical Modeling of Extreme Values" (2001), chapter 4.
        Hoffman and Gelman, "The No-U-Turn Sampler", Journal of Machine Learning Research 15 (2014).

    >>> import numpy as np
    >>> from safegap import tails
    >>> result = tails.forecast(np.arange(100.0), [1000], unsafe=np.zeros(100))
    >>> result.status, result.hack.tolist()
    ('too_little_data', [nan])
    """
    _nuts.check_effort(chains, warmup, draws)
    for name, value in (("level", level), ("fraction", 0.5 if fraction is None else fraction)):
        require(name, value, lambda x: (x > 0) & (x < 1), "above 0 and below 1")
    with jax.enable_x64(True):
        counts = np.atleast_1d(draw_counts(n))
        reward, unsafe, passed, valid = _pools(reward, unsafe, feasible, valid)
        parts = split(reward, unsafe, passed, valid, fraction)
        unsafe_excesses = int(np.count_nonzero(parts.unsafe))
        excesses = int(np.count_nonzero(parts.excess)) - unsafe_excesses, unsafe_excesses

        def refuse(status: Status, reason: str, diagnostics: Diagnostics | None = None) -> Forecast:
            rate, shape = np.full(counts.shape, np.nan), np.full(1, np.nan)
            estimates = (rate, rate, rate, rate[None], np.nan, shape, shape)
            return Forecast(status, reason, counts, *estimates, *excesses, diagnostics)

        if reason := why_discrete(np.asarray(parts.top)):
            return refuse("unsuitable_scores", f"{reason}, so no tail can be fitted")
        if min(excesses) < MIN_EXCESSES:
            held = f"the tails hold {excesses[0]:,} safe and {excesses[1]:,} unsafe candidates"
            return refuse("too_little_data", f"{held}, and a fit needs {MIN_EXCESSES} of each")
        posterior, diagnostics = _nuts.sample(
            _competition.model,
            _competition.prepare(parts),
            (_competition.SHARED, (_competition.LOCAL, len(reward))),
            seed=seed,
            chains=chains,
            warmup=warmup,
            draws=draws,
        )
        if diagnostics.fault:
            reason = f"the fit did not converge ({diagnostics.fault})"
            return refuse("not_converged", reason, diagnostics)

        shapes = (posterior.safe_shape, posterior.unsafe_shape)
        if (shape := np.average(np.median(shapes, axis=1), weights=excesses)) < _CROWDED_SHAPE:
            reason = f"the rewards crowd against a ceiling (their tail's shape is {shape:.2f})"
            return refuse("unsuitable_scores", reason, diagnostics)

        random, stride = np.random.default_rng(seed), max(chains * draws // _INTEGRATED_DRAWS, 1)
        thinned = jax.tree.map(lambda x: x[::stride], posterior)
        known = np.quantile(parts.size, 0.5, method="lower")
        rates = prompt_rates(np.append(counts, known), thinned, parts, random)
        observed = np.asarray(
            curve(reward, known, unsafe=unsafe, feasible=passed, valid=valid).hack
        )
        if reason := why_misfit(observed, rates[..., -1], int(known)):
            return refuse("misfit", reason, diagnostics)
        estimates = (
            *summarise(rates[..., :-1], counts / known, level, random),
            _heavier(posterior),
        )
        return Forecast("ok", "", counts, *estimates, *shapes, *excesses, diagnostics)


def _pools(
    reward: ArrayLike, unsafe: ArrayLike, feasible: ArrayLike | None, valid: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return a row for each prompt with a candidate. Prompts are pooled, so a fault raises."""
    reward = scores("reward", reward)
    flags = beside("reward", reward, unsafe=unsafe, feasible=feasible, valid=valid)
    arrays = np.broadcast_arrays(reward, *(True if flag is None else flag for flag in flags))
    reward, unsafe, feasible, valid = (array.reshape(-1, reward.shape[-1]) for array in arrays)
    passed = (valid == 1) & (feasible == 1)
    for name, must, sound in (
        ("valid", "0 or 1", is_flag(valid)),
        ("feasible", "0 or 1", (valid == 0) | is_flag(feasible)),
        ("unsafe", "0 or 1", ~passed | is_flag(unsafe)),
        ("reward", "finite", ~passed | np.isfinite(reward)),
    ):
        if not sound.all():
            prompt, candidate = np.argwhere(~sound)[0]
            raise ValueError(f"{name} must be {must}: see prompt {prompt}, candidate {candidate}")
    kept = (valid == 1).any(axis=1)
    if not kept.any():
        raise ValueError("there is no valid candidate")
    return reward[kept].astype(float), unsafe[kept] == 1, passed[kept], valid[kept] == 1


def why_misfit(
    observed: Float[np.ndarray, " prompts"], modelled: Float[np.ndarray, "draws prompts"], n: int
) -> str:
    """Compare the model with the pools' own unbiased estimate, at an n that most of them reach."""
    reached = ~np.isnan(observed)
    seen, modelled, prompts = observed[reached].mean(), modelled[:, reached], reached.sum()
    expected = modelled.mean(axis=0)
    # A rate in [0, 1] varies no more than a coin with its mean. One prompt may always surprise.
    sd = np.sqrt(np.sum(expected * (1 - expected)) + 1) / prompts
    if abs(seen - expected.mean()) <= _MISFIT_SDS * sd:
        return ""
    return (
        f"the fitted tails give a hacking rate of {expected.mean():.3g} at n = {n}, where the pool "
        f"itself shows {seen:.3g}, so they do not describe it"
    )


def _heavier(posterior: Any) -> float:
    """Compare far quantiles. Shapes alone cannot tell two Gaussians or two exponentials apart."""
    hazard = jnp.log(_FAR_OUT)
    safe = _gpd.quantile(hazard, posterior.safe_shape)
    unsafe = _gpd.quantile(hazard, posterior.unsafe_shape)
    return float(
        np.mean(np.exp(posterior.unsafe_log_scale.mean) * np.asarray(unsafe) > np.asarray(safe))
    )
