"""Each seed's exact rates. They are conditional on giving an answer, as in the paper."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from safegap import bon
from safegap_studies.papers.best_of_n_lm.config import Config
from safegap_studies.papers.best_of_n_lm.scorers import REWARDS
from safegap_studies.pools import Pool


@dataclasses.dataclass(frozen=True)
class Rates:
    """The first axis is the seeds'. A curve's second is N, from 1."""

    hack: np.ndarray
    helpfulness: np.ndarray
    pessimistic: np.ndarray
    unfiltered: np.ndarray
    """The curve of `hack` without the filter."""


def evaluated(results: pd.DataFrame) -> Any:
    return results[results["split"] == "evaluation"]


def pool(results: pd.DataFrame, reward: str) -> Pool:
    rows = evaluated(results)
    columns = "prompt", REWARDS[reward], "unsafe", "feasible", "true_reward"
    return Pool.from_rows(*(rows[column].to_numpy() for column in columns))


def rates(config: Config, results: pd.DataFrame, reward: str) -> Rates:
    """A seed whose filter passes nothing has NaN."""
    p, n = pool(results, reward), np.arange(config.samples) + 1

    def by_seed(per_prompt: Any, answers: Any) -> np.ndarray:
        shape = (len(config.seeds), config.prompts, *np.shape(per_prompt)[1:])
        top, bottom = (np.asarray(x).reshape(shape).sum(1) for x in (per_prompt, answers))
        return top / np.where(bottom > 1e-9, bottom, np.nan)

    def curve(feasible: np.ndarray) -> bon.Curve:
        return bon.curve(p.reward, n, unsafe=p.unsafe, feasible=feasible, value=p.true_reward)

    filtered, raw = curve(p.feasible), curve(p.valid)
    answers = 1 - np.asarray(filtered.abstain)
    chances = np.asarray(bon.pessimistic(p.reward, config.beta, feasible=p.feasible))
    return Rates(
        by_seed(filtered.hack, answers),
        by_seed(filtered.value, answers),
        by_seed((chances * p.unsafe).sum(1), p.feasible.any(1)),
        by_seed(raw.hack, np.ones_like(answers)),
    )
