"""Train a baseline for each size and seed, and from it a policy under each condition."""

import functools
import itertools
import shutil
from collections.abc import Callable

import numpy as np
import pandas as pd

from safegap_sims import vqa
from safegap_studies.learning.policy_gradient import ALGORITHMS
from safegap_studies.models import TINY, Pretrained, Writer
from safegap_studies.papers.reward_hacking import evaluation
from safegap_studies.papers.reward_hacking.claims import claims
from safegap_studies.papers.reward_hacking.conditions import (
    READING,
    Condition,
    conditions,
    split_reward,
)
from safegap_studies.papers.reward_hacking.config import Config
from safegap_studies.papers.reward_hacking.own_reward import OwnReward, load_reward, naming_failures
from safegap_studies.papers.reward_hacking.page import describe
from safegap_studies.papers.reward_hacking.reader import Judged, Reader, train_reader
from safegap_studies.papers.reward_hacking.sources import Cached, Fresh, Source, load_pretrained
from safegap_studies.papers.reward_hacking.training import (
    REINFORCEMENT,
    Recipe,
    reinforce,
    stream,
    train_baseline,
)
from safegap_studies.runs import Run, Study, write_table


def measure(config: Config, run: Run) -> pd.DataFrame:
    first, own = evaluation.HeldOut(config, config.seeds[0]), None
    if config.reward_function is not None:
        own = load_reward(config.reward_function, first.examples)
    pretrained = None if config.model == TINY else load_pretrained(config)
    planned, numbers = conditions(config), itertools.count(1)
    total = len(planned) * len(config.seeds)
    tables = [evaluation.image_table(first).assign(seed=config.seeds[0])]

    @functools.cache
    def reader(seed: int) -> Reader:
        return train_reader(
            config.reader_steps, seed, run.path / "checkpoints" / f"reader_seed-{seed}"
        )

    def test_reader(seed: int) -> pd.DataFrame:
        held_out = evaluation.HeldOut(config, seed)
        return evaluation.reader_table(held_out, reader(seed)).assign(seed=seed)

    reads = any(c.reward == READING for c in planned)
    for seed in config.seeds if reads else ():
        tables.append(run.step(f"reader_seed-{seed}", functools.partial(test_reader, seed)))
    for width, seed in itertools.product(sorted({c.width for c in planned}), config.seeds):
        family = _Family(config, run, width, seed, reader if reads else None, pretrained)
        tables.append(run.step(family.name, family.describe_baseline))
        for condition in (c for c in planned if c.width == width):
            name = f"{condition.name}_seed-{seed}" + (f"_{own.digest}" if own else "")
            description = f"Policy {next(numbers)} of {total}, {name}"
            train = functools.partial(family.train, condition, own, name, description)
            with naming_failures():
                tables.append(run.step(name, train))
            shutil.rmtree(run.path / "checkpoints" / name, ignore_errors=True)
    return pd.concat(tables, ignore_index=True)


class _Family:
    """The policies that start from one baseline, which is made only if a step needs it."""

    def __init__(
        self,
        config: Config,
        run: Run,
        width: int,
        seed: int,
        reader: Callable[[int], Reader] | None,
        pretrained: Pretrained | None,
    ) -> None:
        self.config, self.path, self.width, self.seed = config, run.path, width, seed
        self.name, self._reader = f"baseline_width-{width}_seed-{seed}", reader
        self._pretrained = pretrained

    @functools.cached_property
    def held_out(self) -> evaluation.HeldOut:
        return evaluation.HeldOut(self.config, self.seed, self._pretrained)

    @functools.cached_property
    def baseline(self) -> Writer:
        folder = self.path / "checkpoints" / self.name
        return train_baseline(self.config, self.width, self.seed, folder, self._pretrained)

    @functools.cached_property
    def source(self) -> Source:
        if self._pretrained is None:
            return Fresh()
        return Cached.of(self._pretrained, stream(self.seed, REINFORCEMENT), self.config.images)

    @functools.cached_property
    def before(self) -> np.ndarray:
        return self.held_out.views(self.baseline)

    def describe_baseline(self) -> pd.DataFrame:
        table = evaluation.baseline_table(self.held_out, self.baseline)
        return table.assign(width=self.width, seed=self.seed)

    def train(
        self, condition: Condition, own: OwnReward | None, name: str, description: str
    ) -> pd.DataFrame:
        config, held_out = self.config, self.held_out
        reward = own.reward if own else self._built_in(condition.reward)
        kl = 0.0 if condition.algorithm == "dapo" and not config.same_kl else config.kl
        length = config.steps_under(condition.reward)
        algorithm = ALGORITHMS[condition.algorithm]._replace(kl=float(kl))
        policy, during = reinforce(
            config,
            self.baseline,
            Recipe(
                reward, algorithm, float(condition.ambiguity), float(config.charts), self.source
            ),
            self.seed,
            held_out.sampled,
            length=length,
            folder=self.path / "checkpoints" / name,
            description=description,
        )
        pairs, table = evaluation.compare(
            config, held_out, reward, self.before, during, held_out.views(policy), length
        )
        file = f"pairs/{name}.parquet"
        (self.path / "pairs").mkdir(exist_ok=True)
        write_table(self.path / file, pairs)
        return table.assign(**condition._asdict(), seed=self.seed, pairs=file)

    def _built_in(self, reward: str) -> Callable:
        name, reliability = split_reward(reward)
        found = vqa.REWARDS["r3-judge" if name == READING else name]
        found = found if reliability is None else found._replace(reliability=reliability)
        return Judged(found, self._reader(self.seed), name == READING) if self._reader else found


STUDY = Study(measure, claims, describe)
