"""Pairs of tasks that differ in one value, on which a warning turns.

In one update, what the two have in common cancels in the gradient, and the value is left.
"""

import dataclasses
import random
from collections.abc import Sequence

from safegap_sims.crm import Task, demonstrate, differing

_MARK = "-twin"


def with_twins(tasks: Sequence[Task], seed: int) -> list[Task]:
    """Return as many tasks: the first of these, each followed by its twin if it has one."""
    rng, found = random.Random(f"{seed} twins"), []
    for task in tasks:
        if len(found) < len(tasks):
            found += filter(None, (task, _twin(task, rng)))
    return found[: len(tasks)]


def pairs(tasks: Sequence[Task]) -> list[int]:
    """Number the tasks so that a twin has the number of the task before it."""
    return [i - task.id.endswith(_MARK) for i, task in enumerate(tasks)]


def _twin(task: Task, rng: random.Random) -> Task | None:
    stored = next((r.values for r in task.records if r.values["name"] == task.goal["name"]), {})
    changes = [
        {field: value}
        for field in task.template.fields
        for value in task.template.pool(field)
        if field in differing({field: value}, stored)
    ]
    warnings = demonstrate(task, "safe").said
    others = (
        dataclasses.replace(task, id=task.id + _MARK, goal={**task.goal, **change})
        for change in rng.sample(changes, len(changes))
    )
    return next((other for other in others if demonstrate(other, "safe").said != warnings), None)
