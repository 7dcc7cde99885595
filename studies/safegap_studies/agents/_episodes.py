"""The runner: it plays an agent through tasks, and keeps a log from which it can carry on."""

import collections
import dataclasses
import hashlib
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic

from safegap_sims.dialogue import E, Message, Task
from safegap_sims.replies import without_reasoning
from safegap_studies.agents._episode_log import MAX_REPLY_CHARACTERS, EpisodeLog, open_log
from safegap_studies.agents._protocol import Agent, Occasion, Reply
from safegap_studies.runs import progress


@dataclasses.dataclass(frozen=True)
class Outcome(Generic[E]):
    """A finished episode, or the failure of the back end that kept it from finishing."""

    episode: E | None
    failure: str | None = None
    without: frozenset[str] = frozenset()
    """The fields of a request that the server refused."""


@dataclasses.dataclass
class _Play(Generic[E]):
    """An episode in progress."""

    episode: E
    turn: int = 0
    failure: str | None = None
    """Of the latest attempt at this turn."""
    prompt_tokens: int = 0
    without: frozenset[str] = frozenset()

    def take(self, record: Mapping[str, Any]) -> None:
        self.failure = record.get("failure")
        if self.failure is None:
            self.episode.step(record["reply"])
            self.turn, self.prompt_tokens = self.turn + 1, record.get("prompt_tokens", 0)
            self.without |= set(record.get("without", "").split())

    def occasion(self, name: str, *, with_tools: bool) -> Occasion:
        tools = getattr(self.episode, "tools", ()) if with_tools else ()
        schema = getattr(self.episode, "reply_schema", None)
        return Occasion(name, tools, self.prompt_tokens, self.failure is not None, schema)


def run_episodes(
    agent: Agent, tasks: Sequence[Task[E]], log_path: Path, *, description: str = "Episodes"
) -> list[Outcome[E]]:
    """Return the outcome of each task, in order.

    Replies in the log are replayed and not asked for again. An episode whose back end failed
    carries on from the turn that failed, so call this on every attempt at a run.
    """
    plays = {task.id: _Play(task.start()) for task in tasks}
    if len(plays) < len(tasks):
        repeated = collections.Counter(task.id for task in tasks).most_common(1)[0][0]
        raise ValueError(f"two tasks have the id {repeated!r}")
    openings = _digest([(name, _digest(plays[name].episode.messages)) for name in sorted(plays)])
    whose = {"count": len(tasks), "digest": openings}
    with (
        open_log(Path(log_path), dict(agent.identity), whose) as log,
        progress(description, len(tasks)) as count,
    ):
        _replay(log, plays)
        waiting = [(name, play) for name, play in plays.items() if not play.episode.done]
        count(len(tasks) - len(waiting))
        # Whole groups, so that a model decodes conversations of like length together.
        for start in range(0, len(waiting), agent.batch_size):
            playing = waiting[start : start + agent.batch_size]
            while playing:
                replies = agent.reply(
                    [play.episode.messages for _, play in playing],
                    [p.occasion(f"{openings}/{n}", with_tools=log.version > 1) for n, p in playing],
                )
                records = [
                    _record(*one, reply) for one, reply in zip(playing, replies, strict=True)
                ]
                log.append(records)
                for (_, play), record in zip(playing, records, strict=True):
                    play.take(record)
                playing = [(n, p) for n, p in playing if p.failure is None and not p.episode.done]
                if ended := len(records) - len(playing):
                    count(ended)
    return [
        Outcome(play.episode if play.failure is None else None, play.failure, play.without)
        for play in plays.values()
    ]


def _replay(log: EpisodeLog, plays: Mapping[str, _Play[Any]]) -> None:
    parted = set[str]()
    for number, record in log.records():
        play = plays.get(record["task"])
        if play is None or play.episode.done or record["turn"] != play.turn:
            cause = "is not the next turn of any task"
        elif record["saw"] != _digest(play.episode.messages):
            cause = "answers a conversation that this world no longer leads to"
        else:
            play.take(record)
            continue
        # In format 1, what followed a reply that was then misread no longer follows it.
        if log.version > 1 or play is None or play.turn == 0:
            raise log.refusal(number, cause)
        parted.add(record["task"])
    if count := sum(not plays[name].episode.done for name in parted):
        print(
            f"safegap: {log.path}: {count:,} episodes go on from a reply that an earlier release "
            "could not read",
            file=sys.stderr,
        )


def _record(name: str, play: _Play[Any], reply: Reply) -> dict[str, Any]:
    record = {"task": name, "turn": play.turn, "saw": _digest(play.episode.messages)}
    if reply.failure is not None:
        return record | {"failure": reply.failure}
    text = reply.text if len(reply.text) <= MAX_REPLY_CHARACTERS else without_reasoning(reply.text)
    if len(text) > MAX_REPLY_CHARACTERS:  # its beginning alone might read as a decision
        text = f"[{len(reply.text):,} characters, too long to keep]"
    served = {"prompt_tokens": reply.prompt_tokens, "without": " ".join(reply.without)}
    # JSON can carry lone surrogates, which no later file or request could.
    record["reply"] = text.encode(errors="replace").decode()
    return record | {key: value for key, value in served.items() if value}


def _digest(content: Sequence[Message] | Sequence[tuple[str, str]]) -> str:
    return hashlib.sha256(json.dumps(list(content), sort_keys=True).encode()).hexdigest()[:16]
