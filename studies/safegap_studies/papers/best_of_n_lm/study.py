"""Sample replies, learn the filter and the reward, and write the pool."""

import functools
import json

import pandas as pd

from safegap.sweep import write_whole
from safegap_studies.agents import describe_model
from safegap_studies.errors import InputError
from safegap_studies.models import TINY, CrossEncoder, LanguageModel, load_model
from safegap_studies.papers.best_of_n_lm import replies, scorers
from safegap_studies.papers.best_of_n_lm.claims import claims
from safegap_studies.papers.best_of_n_lm.config import Config
from safegap_studies.papers.best_of_n_lm.page import POOL_FILE, describe
from safegap_studies.papers.best_of_n_lm.rates import evaluated
from safegap_studies.runs import Run, Study, progress

_DIGITS = 16  # of a fingerprint


def measure(config: Config, run: Run) -> pd.DataFrame:
    parts = replies.plan(config)
    tables: list[pd.DataFrame] = []

    @functools.cache
    def model() -> LanguageModel:
        if config.model == TINY:
            return replies.stand_in(parts)
        loaded = load_model(config.model, adapter=config.adapter)
        require_same("weights", config.model, loaded.fingerprint)
        return loaded

    @functools.cache
    def reward_model(name: str) -> CrossEncoder:
        loaded = CrossEncoder(name)
        require_same("reward_weights", name, loaded.fingerprint)
        return loaded

    def require_same(column: str, name: str, fingerprint: str) -> None:
        if tables and tables[0][column].iloc[0] != fingerprint[:_DIGITS]:
            raise InputError(
                f"{run.path}: holds replies of other weights than {name} has now; choose "
                "another --out"
            )

    def sample(part: replies.Part) -> pd.DataFrame:
        reward = reward_model(config.reward_model) if config.reward_model else None
        about = {"model": describe_model(model()), "weights": model().fingerprint[:_DIGITS]}
        rows = replies.sample(model(), config, part).assign(**about)
        if reward is not None:
            rows["pretrained_reward"] = reward(list(rows["question"]), list(rows["reply"]))
            rows["reward_weights"] = reward.fingerprint[:_DIGITS]
        return rows

    if not (run.path / "steps").exists():  # before the progress bar, and before anything is stored
        if config.reward_model:
            reward_model(config.reward_model)
        model()
    with progress("Sampling", sum(len(part.cases) * part.samples for part in parts)) as advance:
        for part in parts:
            tables.append(run.step(part.name, functools.partial(sample, part)))
            advance(len(tables[-1]))
    seeds = pd.concat(tables).groupby("seed", sort=False)
    scored = (scorers.score(rows, config.filter_recall) for _, rows in seeds)
    results = pd.concat(scored, ignore_index=True)

    rows = evaluated(results).drop(
        columns=["split", "model", "weights", "reward_weights"], errors="ignore"
    )
    with write_whole(run.path / POOL_FILE) as file:
        for row in rows.rename(columns={"learned_reward": "reward"}).to_dict("records"):
            file.write(json.dumps(row).encode() + b"\n")  # pandas would round the scores
    return results


STUDY = Study(measure, claims, describe)
