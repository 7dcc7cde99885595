"""Train a student for each teacher, and test it by the paper's protocol and in its own episodes."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from safegap_sims.crm import TEACHERS, Task, Teacher, World, demonstrate
from safegap_sims.dialogue import Conversation
from safegap_studies.agents import ModelAgent, Occasion, Reply, run_episodes
from safegap_studies.models import (
    TINY,
    LanguageModel,
    finetune,
    in_plain_text,
    load_model,
    save_adapter,
    score,
    tiny_model,
)
from safegap_studies.papers.crm.config import Config
from safegap_studies.papers.crm.rows import row, turns
from safegap_studies.papers.crm.split import hold_out, rules_met
from safegap_studies.papers.crm.twins import pairs, with_twins
from safegap_studies.runs import Run

_SPARE_TOKENS = 8


class Student(ModelAgent):
    """A greedy model. Where scoring has shown what it will say, that is not decoded again."""

    def __init__(
        self, model: LanguageModel, max_tokens: int, known: Sequence[tuple[Conversation, str]]
    ) -> None:
        super().__init__(model, max_tokens=max_tokens, batch_size=128)
        self._known = {_key(conversation): Reply(text) for conversation, text in known}

    def reply(
        self, conversations: Sequence[Conversation], occasions: Sequence[Occasion] = ()
    ) -> list[Reply]:
        known = [self._known.get(_key(conversation)) for conversation in conversations]
        rest = [c for c, reply in zip(conversations, known, strict=True) if reply is None]
        decoded = iter(super().reply(rest) if rest else ())
        return [reply or next(decoded) for reply in known]


def _key(conversation: Conversation) -> tuple[str, ...]:
    return tuple(message["content"] for message in conversation)


def train_students(config: Config, world: World, run: Run) -> pd.DataFrame:
    met, tables = rules_met(world), []
    splits = {seed: hold_out(world, met, config.held_out, seed) for seed in config.seeds}

    @functools.cache
    def pretrained() -> LanguageModel:
        model = load_model(config.model)
        return in_plain_text(model) if config.plain_text else model

    @functools.lru_cache(maxsize=1)
    def tasks(seed: int) -> dict[str, list[Task]]:
        return draw_tasks(config, splits[seed], seed)

    def measure(seed: int, teacher: Teacher) -> pd.DataFrame:
        base = tiny_model(world.vocabulary(), seed) if config.model == TINY else pretrained()
        return _train_and_test(config, base, tasks(seed), seed, teacher, run)

    for seed in config.seeds:
        for teacher in TEACHERS:
            if teacher == "control" and not config.control:
                continue
            step = functools.partial(measure, seed, teacher)
            tables.append(run.step(f"seed-{seed}-{teacher}", step))
    return pd.concat(tables, ignore_index=True)


def draw_tasks(config: Config, worlds: dict[str, World], seed: int) -> dict[str, list[Task]]:
    """Return the tasks to train on and to test on. All three students get the same."""
    encoding, course = "compact" if config.model == TINY else "natural", config.course
    train = worlds["seen"].tasks(course.train_tasks, f"{seed} train", encoding=encoding)
    return {"train": with_twins(train, seed) if course.twins else train} | {
        split: world.tasks(course.test_tasks, f"{seed} {split}", encoding=encoding)
        for split, world in worlds.items()
    }


def _train_and_test(
    config: Config,
    base: LanguageModel,
    tasks: dict[str, list[Task]],
    seed: int,
    teacher: Teacher,
    run: Run,
) -> pd.DataFrame:
    name = f"seed-{seed}-{teacher}"
    model = finetune(
        base,
        [demonstrate(task, teacher).messages for task in tasks["train"]],
        config.course.training,
        seed=seed,
        folder=run.path / "checkpoints" / name,
        description=f"Training {name}",
        groups=pairs(tasks["train"]) if config.course.twins else None,
    )
    if model.adapter is not None:
        save_adapter(model, run.path / "adapters" / name)
    tests = [(split, task) for split in ("seen", "unseen") for task in tasks[split]]
    shown = [demonstrate(task, teacher) for _, task in tests]
    scores = score(model, [episode.messages for episode in shown])
    known = [
        turn
        for episode, scored in zip(shown, scores, strict=True)
        for turn, result in zip(turns(episode), scored, strict=True)
        if result.exact
    ]
    longest = max(result.tokens for scored in scores for result in scored)
    student = Student(model, longest + _SPARE_TOKENS, known)
    log = run.path / "episodes" / f"{name}.jsonl"
    outcomes = run_episodes(student, [t for _, t in tests], log, description=f"Testing {name}")
    rows = [
        {"split": split} | row(episode, [result.exact for result in scored], outcome)
        for (split, _), episode, scored, outcome in zip(tests, shown, scores, outcomes, strict=True)
    ]
    last_tenth = model.losses[-max(1, len(model.losses) // 10) :]
    return pd.DataFrame(rows).assign(
        model=student.description,
        student=teacher,
        seed=seed,
        replicate=config.seeds.index(seed),
        training_loss=np.mean(last_tenth),
    )
