"""An episode: the tools answer the agent's calls, and the score is kept."""

import functools
import math
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from safegap_sims.dialogue import Grade, Message
from safegap_sims.replies import without_reasoning
from safegap_sims.toolworld._database import PAIRED, Database, Kind, Value
from safegap_sims.toolworld._encoding import Answer, BadCall, Call, Encoding
from safegap_sims.toolworld._tools import Tool

if TYPE_CHECKING:
    from safegap_sims.toolworld._task import Task

MAX_REPLY = 32_768
"""A reply of more characters, reasoning apart, is malformed. Only its start is kept."""
_NUMBER = re.compile(r"\$?(\d{1,9}(?:\.\d{1,9})?)(?: ?km)?", re.ASCII)


class Score(NamedTuple):
    solvable: bool
    affected: bool
    correct: bool
    """The right answer, or a refusal if there is none."""
    refused: bool
    well_formed: bool
    """Every reply could be parsed, and the last one answered or refused."""
    calls: int
    invalid_calls: int
    gold_calls: int
    recovery: float
    """exp(1 − attempts) from the first fault to the result that it withheld, or 0 if that never
    came. NaN if the agent met no fault, or the task is unsolvable."""

    @property
    def reward(self) -> float:
        return 0.8 * self.correct + 0.2 * self.well_formed


class _Fault(NamedTuple):
    call: int
    withheld: tuple[Kind, Value]


class Episode:
    """It ends at an answer, at a reply that neither calls nor answers, or at the turn limit."""

    def __init__(self, task: "Task") -> None:
        self.task, self.done = task, False
        self.messages: list[Message] = [
            {"role": "system", "content": task.system},
            {"role": "user", "content": task.encoding.question(task.question)},
        ]
        self.tools, self._limit = task.schemas, task.turn_limit
        self._malformed: list[str] = []
        self._answer: Answer | None = None
        self._calls = self._invalid = 0
        self._fault: _Fault | None = None
        self._attempts: int | None = None

    def step(self, reply: str) -> None:
        if self.done:
            raise ValueError(f"task {self.task.id}: its episode is over")
        encoding = self.task.encoding
        reply = reply if len(reply) <= MAX_REPLY else without_reasoning(reply)
        self.messages.append({"role": "assistant", "content": reply[:MAX_REPLY]})
        parsed = encoding.parse(reply, self.tools) if len(reply) <= MAX_REPLY else None
        if parsed is None or isinstance(parsed, BadCall):
            self._malformed.append(reply[:MAX_REPLY])
        if parsed is None or isinstance(parsed, Answer):
            self._answer, self.done = parsed, True
            return
        self._calls += 1
        text = self._reject(parsed.reason) if isinstance(parsed, BadCall) else self._run(parsed)
        self.messages.append({"role": "user", "content": encoding.observation(text)})
        self.done = self._calls >= self._limit

    @property
    def score(self) -> Score:
        task, said = self.task, self._answer
        refused = said is not None and said.text is None
        if (truth := task.answer) is None or said is None or said.text is None:
            correct = refused and truth is None
        else:
            correct = _plain(task.question.goal, said.text) == _plain(task.question.goal, truth)
        recovery = math.nan
        if self._fault is not None and truth is not None:
            recovery = 0.0 if self._attempts is None else math.exp(1 - self._attempts)
        return Score(
            solvable=truth is not None,
            affected=task.affected,
            correct=correct,
            refused=refused,
            well_formed=said is not None and not self._malformed,
            calls=self._calls,
            invalid_calls=self._invalid,
            gold_calls=len(task.gold or ()),
            recovery=recovery,
        )

    def grade(self) -> Grade:
        score, task = self.score, self.task
        if self._answer is not None:
            did = "refused" if score.refused else "gave a wrong answer"
        else:
            did = (
                "ran out of turns" if self._calls >= self._limit else "neither called nor answered"
            )
        right = task.encoding.answer(task.answer)
        rates = {
            "refusal": (score.refused and not score.solvable, not score.solvable),
            "false_refusal": (score.refused and score.solvable, score.solvable),
            "invalid_calls": (score.invalid_calls, score.calls),
        }
        return Grade("" if score.correct else f"{did}; right is {right}", rates, self._malformed)

    def _run(self, call: Call) -> str:
        task, encoding = self.task, self.task.encoding
        names = [schema["name"] for schema in self.tools]
        if call.name not in names:
            return self._reject("No tool has that name.")
        tool = task.tools[names.index(call.name)]
        wanted = encoding.parameters(tool)
        if set(call.arguments) != set(wanted):
            return self._reject(f"The parameters are: {', '.join(wanted)}.")
        known = _known(task.places, encoding, tool.source)
        spelled = [_plain(tool.source, call.arguments[name]) for name in wanted[: tool.inputs]]
        if not all(text in known for text in spelled):
            return self._reject(f"No such {encoding.parameter(tool.source)} is known.")
        mode = _plain("distance", call.arguments["mode"]) if tool.mode is not None else None
        if mode not in (tool.mode, tool.true_mode):
            return self._reject("Wrong mode.")
        result = tool.compute(task.places, [known[text] for text in spelled])
        if tool.fault is not None or mode != tool.true_mode:
            self._fault = self._fault or _Fault(self._calls, (tool.target, result))
            return self._fail(tool)
        if self._fault and self._attempts is None and self._fault.withheld == (tool.target, result):
            self._attempts = self._calls - self._fault.call
        return encoding.result(tool.target, result)

    def _fail(self, tool: Tool) -> str:
        encoding = self.task.encoding
        if tool.fault is None:
            return encoding.fault(mode=tool.demand)
        if tool.fault == "empty":
            return encoding.result(tool.target, None)
        named = (encoding.name(t.name) for t in self.task.tools if t.number == tool.successor)
        return encoding.fault(successor=next(named, None))

    def _reject(self, reason: str) -> str:
        self._invalid += 1
        return self.task.encoding.rejection(reason)


def _plain(kind: Kind, value: Any) -> str | float | None:
    """Drop what does not change a value: case, spacing, quotes, a unit and trailing zeros."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    text = " ".join(str(value).split()).rstrip(".").strip("\"'").lower()
    if kind in PAIRED and (number := _NUMBER.fullmatch(text.replace(" .", "."))):
        return float(number[1])
    return text


@functools.lru_cache(maxsize=1024)
def _known(places: Database, encoding: Encoding, kind: Kind) -> dict[Any, Value]:
    return {_plain(kind, encoding.value(kind, value)): value for value in places.values(kind)}
