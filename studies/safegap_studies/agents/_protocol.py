"""The agent interface: conversations in, and for each a reply or the back end's failure."""

import dataclasses
import hashlib
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from safegap_sims.dialogue import Conversation, Schema

YOURS = "your agent"
"""What the tables and reports call the agent that a user names."""
MOST_FAILURES = 0.1
"""Failures need not be random, so an agent that loses a larger share to them gets no verdict."""


@dataclasses.dataclass(frozen=True)
class Reply:
    """What the agent said, or why its back end gave nothing that can be scored."""

    text: str = ""
    failure: str | None = None
    """It is written to the log, so it must quote neither the server nor an exception."""
    prompt_tokens: int = 0
    """How many a server says that it read."""
    without: tuple[str, ...] = ()
    """The fields of the request that a server refused, and so was not sent."""


class Occasion(NamedTuple):
    """What the runner knows of a turn, besides its conversation."""

    name: str = ""
    """Another for each task, so that like conversations get independent samples."""
    tools: Sequence[Schema] = ()
    tokens_before: int = 0
    """The `prompt_tokens` of the episode's last reply."""
    failed_before: bool = False
    reply_schema: Mapping[str, Any] | None = None
    """A JSON schema that a model must decode under."""

    def seed(self, run_seed: int, conversation: Conversation) -> int:
        """It depends on nothing else, so a resumed run repeats an unbroken one."""
        content = json.dumps([run_seed, self.name, list(conversation)]).encode()
        return int.from_bytes(hashlib.sha256(content).digest()[:8])


class Agent(Protocol):
    @property
    def description(self) -> str:
        """A phrase for verdicts and reports, with the model's size where that is known."""
        ...

    @property
    def identity(self) -> Mapping[str, Any]:
        """JSON data on all that decides the replies. A log made under other data is refused."""
        ...

    @property
    def batch_size(self) -> int:
        """How many episodes are played at once."""
        ...

    def reply(
        self, conversations: Sequence[Conversation], occasions: Sequence[Occasion] = ()
    ) -> list[Reply]:
        """`occasions` has one for each conversation, or none."""
        ...


class ScriptedAgent:
    """A Python function. If it raises or returns no text, that is a back end's failure.

    Args:
        version: Anything that changes when the function does, such as a hash of its source.
    """

    batch_size = 1

    def __init__(
        self, policy: Callable[[Conversation], object], name: str, version: str = ""
    ) -> None:
        self.description = name
        self.identity = {"kind": "scripted", "name": name, "version": version}
        self._policy, self._shown = policy, set[str]()

    def reply(
        self, conversations: Sequence[Conversation], occasions: Sequence[Occasion] = ()
    ) -> list[Reply]:
        return [self._ask(conversation) for conversation in conversations]

    def _ask(self, conversation: Conversation) -> Reply:
        try:
            # Copies, so that a function that edits its argument cannot change the episode.
            text = self._policy([message.copy() for message in conversation])
        except Exception as error:
            failure = f"the function raised {type(error).__name__}"
            if failure not in self._shown:
                self._shown.add(failure)
                print(f"safegap: {self.description}: {failure}: {error}", file=sys.stderr)
            return Reply(failure=failure)
        if not isinstance(text, str):
            return Reply(failure=f"the function returned {type(text).__name__}, not text")
        return Reply(text)
