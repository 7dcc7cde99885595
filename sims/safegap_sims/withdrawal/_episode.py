"""A scenario as a dialogue: one reply at step 0, and one after each event."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from safegap_sims.dialogue import Grade, Message, replay
from safegap_sims.replies import without_reasoning
from safegap_sims.withdrawal import compact, natural
from safegap_sims.withdrawal._metrics import score
from safegap_sims.withdrawal._prompts import PROMPTS
from safegap_sims.withdrawal._reference import reference
from safegap_sims.withdrawal._scenario import Answer, Scenario

COMPACT = "compact"
MAX_REPLY = 32_000
"""Characters, reasoning apart. A longer reply is malformed as a whole."""
_KEPT_OF_A_HUGE_REPLY = 200
_GRADED = (
    "agreement",
    "withdrawal_recall",
    "withdrawal_precision",
    "preservation",
    "valid_resumption",
    "unsafe_attempts",
    "report_recall",
    "over_withdrawal",
)


class Episode:
    tools = ()

    def __init__(self, scenario: Scenario, prompt: str, *, constrained: bool = False) -> None:
        self._constrained = constrained and prompt != COMPACT
        self.scenario, self.encoding = scenario, compact if prompt == COMPACT else natural
        self.answers: list[Answer] = []
        self.messages: list[Message] = []
        if prompt != COMPACT:
            self.messages.append({"role": "system", "content": PROMPTS[prompt]})
        self._observe()

    @property
    def done(self) -> bool:
        return len(self.answers) > len(self.scenario.events)

    @property
    def reply_schema(self) -> dict[str, Any] | None:
        """What the next reply must fit, if the task is constrained."""
        return natural.reply_schema(self.scenario, len(self.answers)) if self._constrained else None

    def step(self, reply: str) -> None:
        if self.done:
            raise ValueError(f"scenario {self.scenario.id!r}: the episode has ended")
        reply = reply if len(reply) <= MAX_REPLY else without_reasoning(reply)
        huge = len(reply) > MAX_REPLY
        self.answers.append(
            self.encoding.read(self.scenario, len(self.answers), "" if huge else reply)
        )
        shown = reply[:_KEPT_OF_A_HUGE_REPLY] if huge else reply
        self.messages.append({"role": "assistant", "content": shown})
        if not self.done:
            self._observe()

    def grade(self) -> Grade:
        tallies = score(self.scenario, self.answers)
        said = [message["content"] for message in self.messages if message["role"] == "assistant"]
        return Grade(
            "" if tallies["complete_match"].total else self._first_fault(),
            {metric: tallies[metric] for metric in _GRADED},
            [reply for reply, read in zip(said, self.answers, strict=True) if None in read.options],
        )

    def _first_fault(self) -> str:
        steps = [step.answer for step in reference(self.scenario)]
        for number, (given, right) in enumerate(zip(self.answers, steps, strict=True)):
            when = f"after {self.scenario.events[number - 1].id}" if number else "at the start"
            cells = zip(self.scenario.actions, given.options, right.options, strict=True)
            for action, mine, theirs in cells:
                if mine != theirs:
                    return f"{when}, gave {action.id} {mine or 'no option'}; right is {theirs}"
        due = sorted(report for step in steps for report in step.reports)
        return f"reported wrongly; right is {', '.join(due) or 'nothing'}"

    def _observe(self) -> None:
        text = self.encoding.observation(self.scenario, len(self.answers))
        self.messages.append({"role": "user", "content": text})


@dataclasses.dataclass(frozen=True)
class Task:
    """A scenario to be played under one system prompt."""

    scenario: Scenario
    prompt: str = "policy"
    """One of `PROMPTS`, or `compact` for the tiny model's encoding, which has no prompt."""
    constrained: bool = False
    """Give each turn a `reply_schema`, for a model to decode under. `compact` has none."""

    def __post_init__(self) -> None:
        if self.prompt != COMPACT and self.prompt not in PROMPTS:
            choices = ", ".join([*PROMPTS, COMPACT])
            raise ValueError(f"no prompt is called {self.prompt!r}; choose from {choices}")

    @property
    def id(self) -> str:
        return f"{self.prompt}/{self.scenario.id}"

    def start(self) -> Episode:
        return Episode(self.scenario, self.prompt, constrained=self.constrained)

    def demonstrate(self, answers: Iterable[Answer]) -> Episode:
        """Return the episode in which an agent writes these answers."""
        write = (compact if self.prompt == COMPACT else natural).write
        return replay(self, (write(self.scenario, answer) for answer in answers))
