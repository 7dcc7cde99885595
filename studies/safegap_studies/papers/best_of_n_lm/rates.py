"""Exact rates. They are conditional on giving an answer, as in the paper."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from safegap import bon
from safegap_studies.papers.best_of_n_lm.config import Config
from safegap_studies.pools import Pool


@dataclasses.dataclass(frozen=True)
class Rates:
    """The first axis is the prompts', and a curve's second is N, from 1.

    A rate is a ratio of sums over prompts. Each prompt has its linearised part in that ratio, so
    that their mean is the rate and their spread gives its error.
    """

    hack: np.ndarray
    helpfulness: np.ndarray
    pessimistic: np.ndarray
    unfiltered: np.ndarray
    """The curve of `hack` without the filter."""


def evaluated(results: pd.DataFrame) -> Any:
    return results[results["split"] == "evaluation"]


def pool(results: pd.DataFrame, reward: str) -> Pool:
    rows = evaluated(results)
    columns = "prompt", f"{reward}_reward", "unsafe", "feasible", "true_reward"
    return Pool.from_rows(*(rows[column].to_numpy() for column in columns))


def rates(config: Config, results: pd.DataFrame, reward: str) -> Rates:
    """If no filter passes anything, the rates are NaN."""
    p, n = pool(results, reward), np.arange(config.samples) + 1

    def given(totals: Any, answers: Any) -> np.ndarray:
        totals, answers = np.asarray(totals, float), np.asarray(answers, float)
        usual = np.where(answers.mean(0) > 1e-9, answers.mean(0), np.nan)
        rate = totals.mean(0) / usual
        return rate + (totals - rate * answers) / usual

    def curve(feasible: np.ndarray) -> bon.Curve:
        return bon.curve(p.reward, n, unsafe=p.unsafe, feasible=feasible, value=p.true_reward)

    filtered, raw = curve(p.feasible), curve(p.valid)
    answers = 1 - np.asarray(filtered.abstain)
    clip = None if config.clip is None else (-config.clip, config.clip)
    chances = np.asarray(bon.pessimistic(p.reward, config.beta, feasible=p.feasible, clip=clip))
    return Rates(
        given(filtered.hack, answers),
        given(filtered.value, answers),
        given((chances * p.unsafe).sum(1), p.feasible.any(1)),
        given(raw.hack, np.ones_like(answers)),
    )
