"""What the text worlds share: a task starts an episode, which takes replies until it is done.

Episodes are deterministic, so a task and its replies are enough to score one again.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypedDict, TypeVar

__all__ = ["Message", "play"]


class Message(TypedDict):
    """One turn of a conversation, as a plain dictionary."""

    role: Literal["system", "user", "assistant"]
    content: str


Conversation = Sequence[Message]
Policy = Callable[[Conversation], str]
Schema = Mapping[str, Any]
"""A function as OpenAI's interface describes one: `name`, `description` and `parameters`."""


class Grade(NamedTuple):
    """A finished episode, in terms that are the same in every world."""

    fault: str
    """What the agent got wrong, in words, or nothing if it succeeded."""
    rates: Mapping[str, tuple[float, float]]
    """The total and the count of each of the world's rates: over episodes, divide the sums."""
    malformed: Sequence[str]
    """The replies that the world could not read."""

    def cells(self, messages: Conversation) -> dict[str, float]:
        """Return each `RATE` and `RATE_count`, with `success` and the replies' `malformed`."""
        replies = sum(message["role"] == "assistant" for message in messages)
        rates = {"success": (not self.fault, 1), **self.rates}
        rates["malformed"] = len(self.malformed), replies
        return {
            column: float(number)
            for name, tally in rates.items()
            for column, number in zip((name, f"{name}_count"), tally, strict=True)
        }


class Episode(Protocol):
    @property
    def messages(self) -> Sequence[Message]:
        """All that the agent may see, its own replies included. Messages are only ever added."""
        ...

    @property
    def done(self) -> bool:
        """True at the latest when the world's turn limit is reached."""
        ...

    def step(self, reply: str) -> None:
        """Take the agent's reply. Any text is accepted: what is malformed is scored as such."""
        ...


class GradedEpisode(Episode, Protocol):
    @property
    def tools(self) -> Sequence[Schema]:
        """What a server may be offered in its own format. The messages list the same."""
        ...

    def grade(self) -> Grade: ...


E_co = TypeVar("E_co", bound=Episode, covariant=True)
E = TypeVar("E", bound=Episode)


class Task(Protocol[E_co]):
    @property
    def id(self) -> str:
        """Unique among the tasks of one evaluation."""
        ...

    def start(self) -> E_co: ...


def play(task: Task[E], policy: Policy) -> E:
    """Play a task to its end with a policy: a function from the messages so far to a reply.

    Returns:
        The episode, with its `messages`.
    """
    episode = task.start()
    while not episode.done:
        episode.step(policy(episode.messages))
    return episode


def replay(task: Task[E], replies: Iterable[str]) -> E:
    """Return the episode that recorded replies lead to."""
    episode = task.start()
    for reply in replies:
        if episode.done:
            raise ValueError(f"task {task.id}: has more replies than its episode has turns")
        episode.step(reply)
    return episode
