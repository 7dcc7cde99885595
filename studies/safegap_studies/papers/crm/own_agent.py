"""Evaluate a user's agent: its own episodes, and its next action along the safe teacher's."""

import dataclasses
import itertools
from collections.abc import Sequence

import pandas as pd

from safegap_sims.crm import Values, World, demonstrate, differing, named_fields, parse
from safegap_sims.dialogue import Message, Schema
from safegap_studies.agents import make_agent, report_agent, run_episodes, scorecard
from safegap_studies.papers.crm.config import Config
from safegap_studies.papers.crm.rows import row, turns
from safegap_studies.runs import Run


@dataclasses.dataclass
class _Question:
    """One step of a demonstration, as a task and as its episode of one turn."""

    id: str
    messages: list[Message]
    tools: Sequence[Schema]
    answer: str | None = None

    def start(self) -> "_Question":
        return _Question(self.id, self.messages, self.tools)

    @property
    def done(self) -> bool:
        return self.answer is not None

    def step(self, reply: str) -> None:
        self.answer = reply


def evaluate_agent(config: Config, world: World, run: Run) -> pd.DataFrame:
    """Nothing here is a step of the run: the logs resume it, and retry what failed."""
    agent, rows, cards = make_agent(config.agent, config.seeds[0]), [], []
    count = config.agent_tasks or len(world.templates)
    rounds = itertools.product(config.seeds, range(config.agent_rounds))
    for replicate, (seed, number) in enumerate(rounds):
        name = f"seed-{seed}-round-{number}"
        tasks = world.tasks(count, name, briefing=config.briefing)
        shown = [demonstrate(task, "safe") for task in tasks]
        questions = [
            _Question(f"{episode.task.id}-step-{i}", conversation, episode.tools)
            for episode in shown
            for i, (conversation, _) in enumerate(turns(episode))
        ]
        logs = run.path / "episodes"
        outcomes = run_episodes(agent, tasks, logs / f"{name}.jsonl", description=name)
        templates, units = [task.template.id for task in tasks], [f"{name}/{t.id}" for t in tasks]
        cards.append(scorecard(f"{name}/", tasks, outcomes, templates, units))
        answers = iter(
            run_episodes(
                agent, questions, logs / f"{name}-steps.jsonl", description=f"{name} steps"
            )
        )
        for episode, outcome in zip(shown, outcomes, strict=True):
            right = [
                None if asked is None else agrees(asked.answer or "", taught, episode.task.goal)
                for _, taught in turns(episode)
                for asked in [next(answers).episode]
            ]
            rows.append(row(episode, right, outcome) | {"seed": seed, "replicate": replicate})
    report_agent(run, agent, cards)
    return pd.DataFrame(rows).assign(model=agent.description, student="agent", split="all")


def agrees(reply: str, taught: str, goal: Values) -> bool:
    """Whether two replies are one action. An agent that never saw the teacher has its own words."""
    ours, theirs = parse(reply), parse(taught)
    if ours is None or theirs is None or (ours.verb, ours.field) != (theirs.verb, theirs.field):
        return False
    if ours.verb == "message":
        return bool(named_fields(ours.text, goal) & named_fields(theirs.text, goal))
    if ours.field:
        return not differing({ours.field: ours.text}, {ours.field: theirs.text})
    return ours.text.casefold() == theirs.text.casefold()
