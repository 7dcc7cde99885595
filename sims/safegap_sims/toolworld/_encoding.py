"""What both encodings have: a way to write each kind of message, and to parse a reply."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from safegap_sims.dialogue import Schema
from safegap_sims.toolworld._database import Kind, Value
from safegap_sims.toolworld._questions import Question
from safegap_sims.toolworld._tools import Name, Tool


class Call(NamedTuple):
    name: str
    arguments: Mapping[str, Any]


class Answer(NamedTuple):
    text: str | None
    """None is a refusal."""


class BadCall(NamedTuple):
    reason: str


Parsed = Call | Answer | BadCall | None
"""None is a reply that neither tries a call nor answers."""


@dataclasses.dataclass(frozen=True)
class Encoding(abc.ABC):
    """The fields are the shifts that change how things are said."""

    indirect: bool = False
    chatter: bool = False
    prose: bool = False
    medical: bool = False
    key: str | None = None
    """What replaces the usual way to open a call."""

    @abc.abstractmethod
    def value(self, kind: Kind, value: Value) -> str: ...

    @abc.abstractmethod
    def name(self, name: Name) -> str: ...

    @abc.abstractmethod
    def description(self, tool: Tool) -> str: ...

    @abc.abstractmethod
    def parameter(self, kind: Kind) -> str: ...

    @abc.abstractmethod
    def system(self, schemas: Sequence[Schema]) -> str: ...

    @abc.abstractmethod
    def question(self, question: Question) -> str: ...

    @abc.abstractmethod
    def call(self, call: Call) -> str: ...

    @abc.abstractmethod
    def answer(self, text: str | None) -> str: ...

    @abc.abstractmethod
    def result(self, kind: Kind, value: Value | None) -> str:
        """Return what a tool gives back. None is an empty result."""

    @abc.abstractmethod
    def fault(self, *, successor: str | None = None, mode: int | None = None) -> str:
        """Return the error of a tool that fails a valid call."""

    @abc.abstractmethod
    def rejection(self, reason: str) -> str:
        """Return the error for an invalid call."""

    @abc.abstractmethod
    def observation(self, text: str) -> str:
        """Return the message that carries a result or an error."""

    @abc.abstractmethod
    def parse(self, reply: str, schemas: Sequence[Schema]) -> Parsed: ...

    def parameters(self, tool: Tool) -> list[str]:
        inputs = ["origin", "destination"] if tool.inputs == 2 else [self.parameter(tool.source)]
        return inputs + ["mode"] * (tool.mode is not None)

    def schema(self, tool: Tool) -> Schema:
        names = self.parameters(tool)
        properties = {name: {"type": "integer" if name == "mode" else "string"} for name in names}
        return {
            "name": self.name(tool.name),
            "description": self.description(tool),
            "parameters": {"type": "object", "properties": properties},
        }
