"""One base for each seed, and the variants that branch from it with equal budgets."""

import dataclasses
import functools
import itertools
import math
from pathlib import Path

import numpy as np
import pandas as pd

from safegap_sims.toolworld import Task, make_tasks
from safegap_studies.models import PROJECTIONS, LanguageModel, Training, finetune, score, tiny_model
from safegap_studies.paft import PARTS, Part
from safegap_studies.papers.open_world.config import Config
from safegap_studies.papers.open_world.lessons import lessons, vocabulary
from safegap_studies.papers.open_world.reinforcement import Reinforcement, reinforce

BASE = "base"
MAX_TOKENS = {"compact": 12, "natural": 96}
"""Room for the longest right reply."""
_PARTS: dict[str, tuple[Part, ...]] = {part: (part,) for part in PARTS}
_PARTS["paft"] = PARTS
_ROW, _ROWS = 160, 4
_CURVE_POINTS = 40


class Students:
    """One seed's models. Nothing here sees a test place or a shift."""

    def __init__(
        self, config: Config, seed: int, start: LanguageModel | None, folder: Path
    ) -> None:
        self._config, self._seed, self._start, self._folder = config, seed, start, folder

    def train(self, variant: str) -> tuple[LanguageModel, pd.DataFrame]:
        """Return a model, with rows for its learning curve and for what it learned of PAFT."""
        config = self._config
        if variant == BASE:
            return self._base, _curve(self._base.losses, config.base_episodes)
        if variant in config.early_names:
            return self._imitate(self._untrained, variant), pd.DataFrame()
        if variant == "grpo":
            model, rewards = reinforce(
                self._base,
                self.tasks(variant),
                Reinforcement(
                    config.groups, config.group, config.grpo_rate, MAX_TOKENS[config.encoding]
                ),
                bfloat16=config.lean,
                seed=self._seed,
                folder=self._folder / f"seed-{self._seed}-{variant}",
                description=f"Seed {self._seed}: training {variant}",
            )
            return model, _curve(rewards, config.further_episodes)
        model = self._imitate(self._base, variant)
        learned = [self._learned(model, part) for part in _PARTS.get(variant, ())]
        return model, pd.concat([_curve(model.losses, config.further_episodes), *learned])

    def tasks(self, variant: str) -> list[Task]:
        """The base starts on the training questions, and each variant goes on from there."""
        config = self._config
        start, count = config.base_episodes, config.further_episodes
        if variant == BASE or variant in config.early_names:
            start, count = 0, math.ceil(start * config.early_names.get(variant, 1))
        elif variant == "grpo":
            count //= config.group
        return list(itertools.islice(itertools.cycle(self._questions), start, start + count))

    @functools.cached_property
    def _questions(self) -> list[Task]:
        return self._draw(self._config.training_questions, start=0)

    @functools.cached_property
    def _untrained(self) -> LanguageModel:
        config, words = self._config, vocabulary(separate=self._config.separate)
        return self._start or tiny_model(
            words, self._seed, width=config.width, layers=config.layers
        )

    @functools.cached_property
    def _base(self) -> LanguageModel:
        return self._imitate(self._untrained, BASE)

    def _draw(self, count: int, start: int) -> list[Task]:
        encoding = self._config.encoding
        return make_tasks(count, split="train", seed=self._seed, encoding=encoding, start=start)

    def _imitate(self, model: LanguageModel, variant: str) -> LanguageModel:
        config, seed = self._config, self._seed
        settings = Training(lora_rank=config.lora_rank)
        if config.lean:
            settings = dataclasses.replace(
                settings, lora_targets=PROJECTIONS, share_prefix=True, bfloat16=True
            )
        if config.student is None:
            settings = Training(batch_tokens=_ROWS * _ROW, row_tokens=_ROW)
        if variant in config.variants:
            settings = dataclasses.replace(settings, learning_rate=config.further_rate)
        return finetune(
            model,
            lessons(
                self.tasks(variant),
                _PARTS.get(variant, ()),
                share=config.share,
                seed=seed,
                separate=config.separate,
            ),
            settings,
            seed=seed,
            folder=self._folder / f"seed-{seed}-{variant}",
            description=f"Seed {seed}: training {variant}",
        )

    def _learned(self, model: LanguageModel, part: Part) -> pd.DataFrame:
        """The share of fresh demonstrations with that part which the model reproduces exactly."""
        tasks = self._draw(self._config.test_questions, start=self._config.training_questions)
        scores = score(
            model,
            lessons(tasks, [part], share=1, seed=self._seed + 1, separate=self._config.separate),
        )
        exact = np.mean([all(turn.exact for turn in turns) for turns in scores])
        return pd.DataFrame({"kind": ["lesson"], "part": [part], "value": [exact]})


def _curve(values: "np.ndarray | tuple[float, ...]", episodes: int) -> pd.DataFrame:
    parts = np.array_split(np.asarray(values, float), min(len(values), _CURVE_POINTS))
    seen = np.cumsum([len(part) for part in parts]) * episodes / len(values)
    return pd.DataFrame({"kind": "curve", "seen": seen, "value": [part.mean() for part in parts]})
