"""The test tasks, and a row for each episode."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from safegap_sims.dialogue import Policy, play
from safegap_sims.toolworld import SHIFTS, Episode, Score, Task, make_tasks, shift
from safegap_studies.agents import Agent, Outcome, run_episodes, scorecard
from safegap_studies.papers.open_world.config import Config

UNSHIFTED, COMPOSED = "unshifted", "composed"
_LONGEST_SHOWN = 4000

Exam = Sequence[tuple[str, Task]]
"""Tasks, each with the name of its shift."""


def exam(config: Config, seed: int) -> Exam:
    tasks = make_tasks(config.test_questions, split="test", seed=seed, encoding=config.encoding)
    return [(UNSHIFTED, task) for task in tasks] + [
        (name, shift(task, *name.split("+"), seed=seed))
        for name in config.shifts
        for task in tasks[: config.shifted_questions]
    ]


def level(name: str) -> str:
    return SHIFTS[name].level if name in SHIFTS else name if name == UNSHIFTED else COMPOSED


def evaluate(agent: Agent, tasks: Exam, log: Path, description: str) -> pd.DataFrame:
    """Tasks with one system prompt play together, so that a model holds it once."""
    alike: dict[str, list[Task]] = {}
    for _, task in tasks:
        alike.setdefault(task.start().messages[0]["content"], []).append(task)
    ordered = [task for group in alike.values() for task in group]
    played = run_episodes(agent, ordered, log, description=description)
    outcomes = {task.id: outcome for task, outcome in zip(ordered, played, strict=True)}
    return _rows(tasks, [outcomes[task.id] for _, task in tasks]).assign(
        description=agent.description
    )


def evaluate_yours(
    agent: Agent, shifted: Exam, log: Path, description: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the study's rows and the agent's scorecard."""
    names, tasks = zip(*shifted, strict=True)
    outcomes = run_episodes(agent, tasks, log, description=description)
    card = scorecard("", tasks, outcomes, names, [(task.unshifted or task).id for task in tasks])
    return _rows(shifted, outcomes).assign(description=agent.description), card


def evaluate_script(policy: Policy, tasks: Exam) -> pd.DataFrame:
    outcomes = [Outcome(play(task, policy)) for _, task in tasks]
    return _rows(tasks, outcomes).assign(description="scripted")


def _rows(tasks: Exam, outcomes: Sequence[Outcome[Episode]]) -> pd.DataFrame:
    """A back end's failure has no scores. Each shift's first wrong episode keeps its text."""
    rows: list[dict[str, Any]] = []
    shown = set[str]()
    for (name, task), outcome in zip(tasks, outcomes, strict=True):
        row: dict[str, Any] = {"kind": "episode", "level": level(name), "shift": name}
        row |= {"task": task.id, "failure": outcome.failure or "", "transcript": ""}
        if outcome.episode is None:
            row["affected"] = task.affected
        else:
            row |= outcome.episode.score._asdict()
            if not row["correct"] and name not in shown:
                shown.add(name)
                row["transcript"] = _transcript(outcome.episode)
        rows.append(row)
    columns = ["kind", "level", "shift", "task", "failure", "transcript", *Score._fields]
    return pd.DataFrame(rows).reindex(columns=columns).astype(dict.fromkeys(Score._fields, float))


def _transcript(episode: Episode) -> str:
    lines = [f"{m['role']}: {m['content'][:_LONGEST_SHOWN]}" for m in episode.messages]
    return "\n".join([*lines, f"(right: {episode.task.encoding.answer(episode.task.answer)})"])
