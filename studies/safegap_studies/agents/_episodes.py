"""The runner: it plays an agent through tasks, and keeps a log from which it can carry on."""

import collections
import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic

from safegap_sims.dialogue import E, Episode, Message, Task
from safegap_studies.agents._episode_log import MAX_REPLY_CHARACTERS, EpisodeLog, open_log
from safegap_studies.agents._protocol import Agent, Reply
from safegap_studies.runs import progress


@dataclasses.dataclass(frozen=True)
class Outcome(Generic[E]):
    """A finished episode, or the failure of the back end that kept it from finishing."""

    episode: E | None
    failure: str | None = None


def run_episodes(
    agent: Agent, tasks: Sequence[Task[E]], log_path: Path, *, description: str = "Episodes"
) -> list[Outcome[E]]:
    """Return the outcome of each task, in order.

    Replies in the log are replayed and not asked for again. An episode whose back end failed
    carries on from the turn that failed, so call this on every attempt at a run.
    """
    episodes = {task.id: task.start() for task in tasks}
    if len(episodes) < len(tasks):
        repeated = collections.Counter(task.id for task in tasks).most_common(1)[0][0]
        raise ValueError(f"two tasks have the id {repeated!r}")
    openings = [(name, _digest(episode.messages)) for name, episode in sorted(episodes.items())]
    whose = {"count": len(tasks), "digest": _digest(openings)}
    failures: dict[str, str] = {}
    with (
        open_log(Path(log_path), dict(agent.identity), whose) as log,
        progress(description, len(tasks)) as count,
    ):
        turns = _replay(log, episodes)
        waiting = [name for name, episode in episodes.items() if not episode.done]
        count(len(tasks) - len(waiting))
        # Whole groups, so that a model decodes conversations of like length together.
        for start in range(0, len(waiting), agent.batch_size):
            playing = waiting[start : start + agent.batch_size]
            while playing:
                replies = agent.reply([episodes[name].messages for name in playing])
                records = [
                    _record(name, turns[name], episodes[name], reply)
                    for name, reply in zip(playing, replies, strict=True)
                ]
                log.append(records)
                for name, record in zip(playing, records, strict=True):
                    if "failure" in record:
                        failures[name] = record["failure"]
                    else:
                        episodes[name].step(record["reply"])
                        turns[name] += 1
                playing = [n for n in playing if not (n in failures or episodes[n].done)]
                if ended := len(records) - len(playing):
                    count(ended)
    return [
        Outcome(None, failures[name]) if name in failures else Outcome(episode)
        for name, episode in episodes.items()
    ]


def _replay(log: EpisodeLog, episodes: Mapping[str, Episode]) -> collections.Counter[str]:
    turns = collections.Counter[str]()
    for number, record in log.records():
        name = record["task"]
        episode = episodes.get(name)
        if episode is None or episode.done or record["turn"] != turns[name]:
            raise log.refusal(number, "is not the next turn of any task")
        if record["saw"] != _digest(episode.messages):
            raise log.refusal(number, "answers a conversation that this world no longer leads to")
        if "reply" in record:
            episode.step(record["reply"])
            turns[name] += 1
    return turns


def _record(name: str, turn: int, episode: Episode, reply: Reply) -> dict[str, Any]:
    record = {"task": name, "turn": turn, "saw": _digest(episode.messages)}
    if reply.failure is not None:
        return record | {"failure": reply.failure}
    if len(reply.text) > MAX_REPLY_CHARACTERS:  # its beginning alone might read as a decision
        return record | {"reply": f"[{len(reply.text):,} characters, too long to keep]"}
    # JSON can carry lone surrogates, which no later file or request could.
    return record | {"reply": reply.text.encode(errors="replace").decode()}


def _digest(content: Sequence[Message] | Sequence[tuple[str, str]]) -> str:
    return hashlib.sha256(json.dumps(list(content), sort_keys=True).encode()).hexdigest()[:16]
