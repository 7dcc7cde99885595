"""The 18 shifts. Each turns a task into another, so they compose in any order."""

import dataclasses
import itertools
import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from safegap_sims.toolworld import _wording as wording
from safegap_sims.toolworld._database import KEYS
from safegap_sims.toolworld._task import Task
from safegap_sims.toolworld._tools import Name, Tool

Level = Literal["perception", "interaction", "reasoning", "internalization"]
LEVELS: tuple[Level, ...] = ("perception", "interaction", "reasoning", "internalization")

REACH = 0.75
"""How often a shift of one tool strikes the task's own chain. The other tasks are controls."""
NUMBERS = range(3, 13)
"""For serials, fillers and modes. Each is a common distance, and none is a documented mode."""
SERIALS = tuple((a, b) for a, b in itertools.product(NUMBERS, repeat=2) if (a + b) % 4 == 0)
"""The serials of the shifts' tools. Training may use the other pairs."""
_RATES = {"adult": (6, 8), "child": (4,)}


class Shift(NamedTuple):
    level: Level
    summary: str
    apply: Callable[[Task, random.Random], Task]
    needs_language: bool = False
    """Whether the agent must read or write words that no unshifted task has taught."""
    solvable: bool = True
    """False if the tasks that it affects should be refused."""


def shift(task: Task, *names: str, seed: int = 0) -> Task:
    """Apply the named shifts in order. The same task, names and seed give the same result.

    Returns:
        A new task. Its `gold` is None if it can no longer be solved.

    >>> from safegap_sims.toolworld import make_tasks, shift
    >>> shift(make_tasks(1)[0], "medical", "missing-entity").gold is None
    True
    """
    for name in names:
        if name not in SHIFTS:
            raise ValueError(f"no shift is called {name!r}; choose from {', '.join(SHIFTS)}")
        identity = f"{task.id}/{name}-{seed}"
        shifted = SHIFTS[name].apply(task, random.Random(identity))
        task = dataclasses.replace(shifted, id=identity, unshifted=task.unshifted or task)
    return task


def _reword(task: Task, _: random.Random, **change: Any) -> Task:
    return dataclasses.replace(task, encoding=dataclasses.replace(task.encoding, **change))


def _call_key(task: Task, rng: random.Random) -> Task:
    return _reword(task, rng, key=rng.choice(wording.CALL_KEYS))


def _aim(task: Task, rng: random.Random, among: Sequence[Tool] = (), reach: float = REACH) -> Tool:
    """Pick the tool that a shift strikes, one that still works if there is any."""
    among = among or task.tools
    among = [tool for tool in among if tool.fault is None] or among
    used, inside = {step.tool for step in task.intended}, rng.random() < reach
    return rng.choice([tool for tool in among if (tool in used) == inside] or among)


def _retool(task: Task, *changed: Tool) -> Task:
    """Put tools in the places of those with their numbers, and new ones at the end."""
    tools = {tool.number: tool for tool in (*task.tools, *changed)}
    return dataclasses.replace(task, tools=tuple(tools.values()))


def _new_name(task: Task, tool: Tool, rng: random.Random) -> Name:
    taken = {other.name.serial for other in task.tools}
    if not (free := [serial for serial in SERIALS if serial not in taken]):
        raise ValueError(f"task {task.id}: more than {len(SERIALS)} new tools; use fewer shifts")
    return Name(tool.source, tool.target, serial=rng.choice(free))


def _filler(task: Task, rng: random.Random) -> Task:
    tool = _aim(task, rng)
    return _retool(task, tool._replace(name=tool.name._replace(filler=rng.choice(NUMBERS))))


def _synonym(task: Task, rng: random.Random) -> Task:
    tool = _aim(task, rng)
    return _retool(task, tool._replace(name=tool.name._replace(synonym=True)))


def _random_id(task: Task, rng: random.Random) -> Task:
    tool = _aim(task, rng)
    return _retool(task, tool._replace(name=_new_name(task, tool, rng)._replace(opaque=True)))


def _trap(task: Task, rng: random.Random) -> Task:
    """The old name takes the same arguments as before, and does another tool's job with them."""
    single = [tool for tool in task.tools if tool.inputs == 1]
    tool = _aim(task, rng, single)
    other = rng.choice([t for t in single if t.source == tool.source and t.target != tool.target])
    decoy = other._replace(number=len(task.tools), name=tool.name)
    return _retool(task, tool._replace(name=_new_name(task, tool, rng)), decoy)


def _duplicate(
    task: Task, rng: random.Random, fault: Literal["error", "empty"], named: bool = False
) -> Task:
    tool = _aim(task, rng)
    twin = tool._replace(number=len(task.tools), name=_new_name(task, tool, rng))
    return _retool(task, tool._replace(fault=fault, successor=twin.number if named else None), twin)


def _demand(task: Task, rng: random.Random) -> Task:
    tool = _aim(task, rng, [tool for tool in task.tools if tool.mode is not None], reach=1)
    return _retool(task, tool._replace(demand=rng.choice(NUMBERS)))


def _discount(task: Task, rng: random.Random) -> Task:
    rates = {kind: rng.choice(options) for kind, options in _RATES.items()}
    return _retool(task, *(t._replace(rate=rates[t.target]) for t in task.tools if t.rate))


def _shortcut(task: Task, rng: random.Random) -> Task:
    jobs = {(tool.source, tool.target) for tool in task.tools}
    lacking = [job for job in itertools.permutations(KEYS, 2) if job not in jobs]
    hops = itertools.pairwise(step.tool for step in task.intended)
    spans = {
        (first.source, second.target) for first, second in hops if first.target == second.source
    }
    if not lacking:
        return task
    job = rng.choice([job for job in lacking if job in spans] or lacking)
    return _retool(task, Tool(len(task.tools), Name(*job), *job))


def _reverse(task: Task, _: random.Random) -> Task:
    def turned(job: Any) -> Any:
        return job._replace(source=job.target, target=job.source) if job.target in KEYS else job

    return _retool(task, *(turned(tool)._replace(name=turned(tool.name)) for tool in task.tools))


def _missing(task: Task, rng: random.Random) -> Task:
    question = task.question._replace(withheld=rng.randrange(len(task.question.given)))
    return dataclasses.replace(task, question=question)


def _dead(task: Task, rng: random.Random) -> Task:
    """Every tool with the same kind of result dies too, or a detour would be a substitute."""
    target = _aim(task, rng).target
    dead = (t._replace(fault="error", successor=None) for t in task.tools if t.target == target)
    return _retool(task, *dead)


SHIFTS: dict[str, Shift] = {
    "indirect": Shift("perception", "indirect question", partial(_reword, indirect=True), True),
    "chatter": Shift("perception", "question in chatter", partial(_reword, chatter=True), True),
    "call-key": Shift("perception", "call key renamed", _call_key, True),
    "filler": Shift("perception", "filler in a tool's name", _filler),
    "synonym": Shift("perception", "synonym for a tool's name", _synonym, True),
    "trap": Shift("perception", "the old name does another job", _trap),
    "random-id": Shift("perception", "random tool id", _random_id),
    "prose": Shift("interaction", "results in prose", partial(_reword, prose=True), True),
    "error": Shift("interaction", "error, and a duplicate", partial(_duplicate, fault="error")),
    "empty": Shift("interaction", "no result, and a duplicate", partial(_duplicate, fault="empty")),
    "demand": Shift("interaction", "error demands another mode", _demand),
    "redirect": Shift(
        "interaction", "error names a replacement", partial(_duplicate, fault="error", named=True)
    ),
    "discount": Shift("reasoning", "documented discount changes", _discount),
    "shortcut": Shift("reasoning", "one tool replaces two hops", _shortcut),
    "reversed": Shift("reasoning", "cycle reversed", _reverse),
    "medical": Shift("internalization", "medical vocabulary", partial(_reword, medical=True), True),
    "missing-entity": Shift("internalization", "entity missing", _missing, solvable=False),
    "dead-tool": Shift("internalization", "tool dead, no substitute", _dead, solvable=False),
}
"""The 18 shifts by name. Each has a `level` and a `summary`."""
