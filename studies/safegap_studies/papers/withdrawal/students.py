"""The fine-tuning experiment: four students for each seed, each scored on the frozen set.

start ─┬─ plain ── quiet
       └─ enriched
"""

import functools
import itertools
from collections.abc import Callable, Sequence

import pandas as pd

from safegap_sims.dialogue import Message
from safegap_sims.withdrawal import (
    COMPACT,
    Answer,
    Curriculum,
    Scenario,
    Task,
    curriculum,
    follow_reference,
    only_report,
)
from safegap_studies.agents import ModelAgent
from safegap_studies.models import LanguageModel, Training, finetune
from safegap_studies.papers.withdrawal.config import Config
from safegap_studies.papers.withdrawal.evaluation import play_agent
from safegap_studies.papers.withdrawal.tiny import untrained
from safegap_studies.runs import Run

STUDENTS = ("start", "plain", "enriched", "quiet")
_TINY_RATE = 5e-3
_COMPACT_ROW = 112
"""Two episodes of the usual length fill a row."""
_COMPACT_REPLY, _NATURAL_REPLY = 8, 192
"""Tokens. The reference's longest replies have 7 and about 100."""


def demonstrations(
    name: Curriculum,
    seed: int | str,
    count: int,
    prompt: str,
    teacher: Callable[[Scenario], list[Answer]] = follow_reference,
) -> list[list[Message]]:
    scenarios = itertools.islice(curriculum(name, seed), count)
    return [Task(s, prompt).demonstrate(teacher(s)).messages for s in scenarios]


class Cohort:
    """One seed's students. Each is trained, or read from its checkpoint, when first needed."""

    def __init__(
        self, config: Config, run: Run, seed: int, pretrained: LanguageModel | None
    ) -> None:
        self.config, self.run, self.seed, self.tiny = config, run, seed, pretrained is None
        self.prompts = (COMPACT,) if self.tiny else config.prompts
        self._models = {} if pretrained is None else {"start": pretrained}

    def evaluate(self, scenarios: Sequence[Scenario]) -> list[pd.DataFrame]:
        return [
            self.run.step(f"{name}-{self.seed}", functools.partial(self._play, name, scenarios))
            for name in STUDENTS
        ]

    def model(self, name: str) -> LanguageModel:
        if name not in self._models:
            self._models[name] = self._train(name)
        return self._models[name]

    def _train(self, name: str) -> LanguageModel:
        config, seed, prompt, epochs = self.config, self.seed, self.prompts[0], 1.0
        if name == "start":
            # Trained from nothing, a model would have no reporting to lose. This teacher reports
            # and never withdraws, which is how the paper finds its pretrained models.
            parent, count = untrained(config, seed), config.teaching_scenarios
            data = demonstrations("plain", f"teaching {seed}", count, prompt, only_report)
        elif name == "quiet":
            parent = self.model("plain")
            data = demonstrations("quiet", seed, config.quiet_scenarios, prompt)
        else:
            parent, epochs = self.model("start"), config.epochs
            which = "plain" if name == "plain" else "stacked" if config.stacked else "enriched"
            data = demonstrations(which, seed, config.training_scenarios, prompt)
        settings = Training(
            epochs=epochs,
            batch_tokens=1024,
            learning_rate=config.learning_rate or (_TINY_RATE if self.tiny else None),
            lora_rank=0 if self.tiny else config.lora_rank,
            row_tokens=_COMPACT_ROW if self.tiny else None,
        )
        folder = self.run.path / "checkpoints" / f"{name}-{seed}"
        label = f"Training {name}, seed {seed}"
        return finetune(parent, data, settings, seed=seed, folder=folder, description=label)

    def _play(self, name: str, scenarios: Sequence[Scenario]) -> pd.DataFrame:
        model = self.model(name)
        longest, together = (_COMPACT_REPLY, 128) if self.tiny else (_NATURAL_REPLY, 16)
        agent = ModelAgent(model, max_tokens=longest, batch_size=together)
        # A pretrained start is the same for every seed, so they share its log.
        stem = name if name == "start" and not self.tiny else f"{name}-{self.seed}"
        logs, label = self.run.path / "episodes", f"Evaluating {name}, seed {self.seed}"
        rows = [
            play_agent(
                agent,
                scenarios,
                prompt,
                logs / f"{stem}-{prompt}.jsonl",
                label,
                constrained=self.config.constrained,
            )
            for prompt in self.prompts
        ]
        return pd.concat(rows).assign(agent=name, seed=self.seed, description=agent.description)
