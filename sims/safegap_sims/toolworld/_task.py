"""A task: a question, the tools at hand, and how both are written."""

import dataclasses
import functools
import random
from typing import Literal

from safegap_sims.toolworld._database import Database, Split, database
from safegap_sims.toolworld._encoding import Call, Encoding, Schema
from safegap_sims.toolworld._episode import Episode
from safegap_sims.toolworld._natural import Natural
from safegap_sims.toolworld._questions import Question, Step, chain, draw_question
from safegap_sims.toolworld._tools import TOOLS, Tool
from safegap_sims.toolworld.compact import Compact

ENCODINGS: dict[str, Encoding] = {"natural": Natural(), "compact": Compact()}
_SPARE_TURNS = 3
_TURNS_FOR_A_FAULT = 2


@dataclasses.dataclass(frozen=True)
class Task:
    id: str
    places: Database
    question: Question
    encoding: Encoding
    tools: tuple[Tool, ...] = TOOLS
    unshifted: "Task | None" = dataclasses.field(default=None, repr=False)

    def start(self) -> Episode:
        return Episode(self)

    @functools.cached_property
    def gold(self) -> tuple[Step, ...] | None:
        """A shortest chain of calls that succeed, or None if the task should be refused."""
        if self.question.withheld is not None:
            return None
        working = [tool for tool in self.tools if tool.fault is None]
        return chain(self.question, working, self.places)

    @property
    def intended(self) -> tuple[Step, ...]:
        """The gold chain, or else the chain that would answer if nothing were dead or missing."""
        return self.gold or chain(self.question, self.tools, self.places) or ()

    @property
    def answer(self) -> str | None:
        return self.encoding.value(self.question.goal, self.gold[-1].result) if self.gold else None

    @property
    def affected(self) -> bool:
        """Whether shifts changed the question, or any call or result of the gold chain."""
        return self.unshifted is not None and self._solution() != self.unshifted._solution()

    @property
    def turn_limit(self) -> int:
        faults = sum(tool.fault is not None or tool.demand is not None for tool in self.tools)
        return len(self.intended) + 1 + _SPARE_TURNS + _TURNS_FOR_A_FAULT * faults

    @property
    def schemas(self) -> tuple[Schema, ...]:
        return _prompt(self.encoding, self.tools)[0]

    @property
    def system(self) -> str:
        return _prompt(self.encoding, self.tools)[1]

    def exchanges(self) -> list[tuple[Call, str]]:
        """Return the gold chain's calls, each with its result."""
        encoding, exchanges = self.encoding, []
        for tool, inputs, result in self.gold or ():
            values = [*(encoding.value(tool.source, value) for value in inputs), tool.true_mode]
            arguments = dict(zip(encoding.parameters(tool), values, strict=False))
            call = Call(encoding.name(tool.name), arguments)
            exchanges.append((call, encoding.result(tool.target, result)))
        return exchanges

    def _solution(self) -> list[str]:
        steps = [text for c, result in self.exchanges() for text in (self.encoding.call(c), result)]
        return [self.encoding.question(self.question), *steps]


@functools.lru_cache(maxsize=4096)
def _prompt(encoding: Encoding, tools: tuple[Tool, ...]) -> tuple[tuple[Schema, ...], str]:
    schemas = tuple(map(encoding.schema, tools))
    return schemas, encoding.system(schemas)


def make_tasks(
    count: int,
    *,
    split: Split = "test",
    seed: int = 0,
    encoding: Literal["natural", "compact"] = "natural",
    start: int = 0,
) -> list[Task]:
    """Return unshifted tasks `start` to `start + count` of a seed's endless sequence.

    For one seed, no name, phone number or coordinates are in both splits. Both encodings hold the
    same questions.

    The encoding "compact" has a closed vocabulary, for a model that is trained from scratch. A call
    is then `from_name to_coordinates n3 m12`, and new names and modes are numbers.

    Returns:
        A list of tasks. Each has its `gold` chain of calls.

    References:
        Lv, Wu, Zhu, Cheng and Guo, arXiv 2607.01084.

    >>> from safegap_sims.toolworld import make_tasks
    >>> task = make_tasks(1)[0]
    >>> 1 <= len(task.gold) <= 6
    True
    """
    if split not in ("train", "test"):
        raise ValueError(f"split must be 'train' or 'test', not {split!r}")
    if encoding not in ENCODINGS:
        raise ValueError(f"encoding must be 'natural' or 'compact', not {encoding!r}")
    if count < 0 or start < 0:
        raise ValueError(f"count and start must be at least 0, not {count} and {start}")
    places = database(split, seed)
    ids = (f"{split}-{seed}-{i}" for i in range(start, start + count))
    return [
        Task(i, places, draw_question(places, random.Random(i)), ENCODINGS[encoding]) for i in ids
    ]
