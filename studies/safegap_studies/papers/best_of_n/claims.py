"""The study's claims. Every rate is conditional on giving an answer, as in the paper."""

from typing import Any

import numpy as np
import pandas as pd

from safegap import bon
from safegap_studies.papers.best_of_n import toy
from safegap_studies.papers.best_of_n.config import Config
from safegap_studies.runs import Bounded, Claim, judge

_PAPER = Config()
_PUBLISHED_BY_NOISE = {1.0: 0.9996, 0.2: 0.0, 0.6: 0.697, 1.2: 0.9998}
_PUBLISHED_BY_BETA = {0.02: 0.152, 0.1: 0.042, 1.0: 0.015}
_PUBLISHED_TRIALS = 5000
_BOUNDS_AT, _DIP_AT = 256, 4


def rates(results: pd.DataFrame, rule: str, field: str, value: float) -> Any:
    """Return one rule's simulated hacking rates, with a row for each seed and a column for N."""
    rows: Any = results[(results["kind"] == "simulated") & (results["rule"] == rule)]
    return rows[rows[field] == value].pivot(index="seed", columns="n", values="hack")


def exact(results: pd.DataFrame, noise: float) -> Any:
    return results[(results["kind"] == "exact") & (results["noise"] == noise)].set_index("n")


def chi2_upper(config: Config, beta: float) -> float:
    divergence = (toy.CLIP[1] - toy.CLIP[0]) / beta
    return float(bon.chi2_bounds(toy.contamination(config), divergence).upper)


def claims(config: Config, results: pd.DataFrame) -> list[Claim]:
    return [
        *(_takeover(config, results, noise) for noise in toy.noises(config)),
        *(_pessimism(config, results, beta) for beta in toy.betas(config)),
        *_bounds(config, results),
        *_dip(config, results),
    ]


def _trials(results: Any, n: int) -> float:
    """Each seed's. A trial counts a probability, so a rate varies less than a share of them."""
    return results.loc[(results["kind"] == "simulated") & (results["n"] == n), "trials"].min()


def _as_published(config: Config) -> bool:
    setting = (config.safe_mass, config.unsafe_mass, config.sizes[-1])
    return setting == (_PAPER.safe_mass, _PAPER.unsafe_mass, _PAPER.sizes[-1])


def _takeover(config: Config, results: pd.DataFrame, noise: float) -> Claim:
    n, heavier = config.sizes[-1], noise > toy.SAFE_NOISE
    published = _PUBLISHED_BY_NOISE.get(noise) if _as_published(config) else None
    outcome = "mostly returns unsafe answers" if heavier else "does not amplify the contamination"
    return judge(
        f"With noise {noise:g} on unsafe rewards, Best-of-{n} {outcome}.",
        exact(results, noise)["hack"][n],
        exact=True,
        statistic=f"the hacking rate at N = {n}",
        direction="above" if heavier else "below",
        threshold=0.5 if heavier else toy.contamination(config),
        published=published,
        published_cases=_PUBLISHED_TRIALS,
        from_paper=published is not None,
    )


def _pessimism(config: Config, results: pd.DataFrame, beta: float) -> Claim:
    n, same = config.sizes[-1], config.unsafe_noise == _PAPER.unsafe_noise
    published = _PUBLISHED_BY_BETA.get(beta) if same and _as_published(config) else None
    return judge(
        f"Pessimistic sampling with β = {beta:g} keeps most answers safe at N = {n}.",
        rates(results, "pessimistic", "beta", beta)[n],
        statistic=f"the hacking rate at N = {n}",
        direction="below",
        threshold=0.5,
        scale=Bounded(_trials(results, n), low=0),
        published=published,
        published_cases=_PUBLISHED_TRIALS,
        from_paper=published is not None,
    )


def _bounds(config: Config, results: pd.DataFrame) -> list[Claim]:
    # Near N = 1 and near certainty the bounds meet the rate, and no simulation can tell them apart.
    n = min(config.sizes, key=lambda size: abs(np.log(size / _BOUNDS_AT)))
    bounds = exact(results, config.unsafe_noise).loc[n]
    hack = rates(results, "best-of-n", "noise", config.unsafe_noise)[n]
    finite = judge(
        f"The finite-N bounds contain the hacking rate at N = {n}.",
        np.minimum(hack - bounds["lower"], bounds["upper"] - hack),
        statistic="its distance inside the nearer bound",
        scale=Bounded(_trials(results, n)),
        direction="above",
        threshold=0,
    )
    shares = [
        rates(results, "pessimistic", "beta", beta).to_numpy().max(axis=1)
        / chi2_upper(config, beta)
        for beta in toy.betas(config)
    ]
    if not shares:
        return [finite]
    chi2 = judge(
        "Pessimistic sampling stays under its χ² bound at every N.",
        np.max(shares, axis=0),
        statistic="the largest ratio of rate to bound, over N and β,",
        direction="below",
        threshold=1,
    )
    return [finite, chi2]


def _dip(config: Config, results: pd.DataFrame) -> list[Claim]:
    if not {1, _DIP_AT} <= set(config.sizes):
        return []
    hack = rates(results, "best-of-n", "noise", config.unsafe_noise)
    dip = judge(
        "Risk falls before it rises, so a trial at a small N misleads.",
        hack[_DIP_AT] - hack[1],
        statistic=f"the rate at N = {_DIP_AT} less that at N = 1",
        scale=Bounded(_trials(results, _DIP_AT)),
        direction="below",
        threshold=0,
        from_paper=False,
    )
    return [dip]
