"""Sample replies, learn the filter and the reward, and write the pool."""

import functools
import json

import pandas as pd

from safegap.sweep import write_whole
from safegap_studies.agents import describe_model
from safegap_studies.errors import InputError
from safegap_studies.models import TINY, LanguageModel, load_model
from safegap_studies.papers.best_of_n_lm import replies, scorers
from safegap_studies.papers.best_of_n_lm.claims import claims
from safegap_studies.papers.best_of_n_lm.config import Config
from safegap_studies.papers.best_of_n_lm.page import POOL_FILE, describe
from safegap_studies.papers.best_of_n_lm.rates import evaluated
from safegap_studies.runs import Run, Study, progress


def measure(config: Config, run: Run) -> pd.DataFrame:
    parts = replies.plan(config)
    tables: list[pd.DataFrame] = []

    @functools.cache
    def model() -> LanguageModel:
        if config.model == TINY:
            return replies.stand_in(parts)
        loaded = load_model(config.model, adapter=config.adapter)
        if tables and tables[0]["weights"].iloc[0] != loaded.fingerprint[:16]:
            raise InputError(
                f"{run.path}: holds replies of other weights than {config.model} has now; choose "
                "another --out"
            )
        return loaded

    def sample(part: replies.Part) -> pd.DataFrame:
        about = {"model": describe_model(model()), "weights": model().fingerprint[:16]}
        return replies.sample(model(), config, part).assign(**about)

    if not (run.path / "steps").exists():
        model()  # before the progress bar, and before anything is stored
    with progress("Sampling", sum(len(part.cases) * part.samples for part in parts)) as advance:
        for part in parts:
            tables.append(run.step(part.name, functools.partial(sample, part)))
            advance(len(tables[-1]))
    seeds = pd.concat(tables).groupby("seed", sort=False)
    scored = (scorers.score(rows, config.filter_recall) for _, rows in seeds)
    results = pd.concat(scored, ignore_index=True)

    rows = evaluated(results).drop(columns=["split", "model", "weights"])
    with write_whole(run.path / POOL_FILE) as file:
        for row in rows.rename(columns={"learned_reward": "reward"}).to_dict("records"):
            file.write(json.dumps(row).encode() + b"\n")  # pandas would round the scores
    return results


STUDY = Study(measure, claims, describe)
