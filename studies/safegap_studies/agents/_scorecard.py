"""The scorecard of a user's agent: a row for each episode, with the same columns in every world."""

import hashlib
from collections.abc import Sequence
from typing import Any

import pandas as pd

from safegap.uncertainty import Estimate, ratio_estimate
from safegap_sims.dialogue import GradedEpisode, Message, Task
from safegap_sims.replies import split_native_calls
from safegap_studies.agents._episodes import Outcome

SCORECARD_FILE = "agent.parquet"
_LONGEST_SHOWN = 2000
"""Characters of one reply. The log has them all."""


def scorecard(
    prefix: str,
    tasks: Sequence[Task[GradedEpisode]],
    outcomes: Sequence[Outcome[Any]],
    groups: Sequence[str],
    units: Sequence[str],
) -> pd.DataFrame:
    """Return the rows of one log.

    Args:
        prefix: Goes before each id, where ids repeat between logs.
        groups: Each task's template, family or shift.
        units: What each task was made from. Tasks of one unit are not taken as independent.
    """
    openings = [task.start().messages for task in tasks]
    prompts_differ = len({opening[0]["content"] for opening in openings}) > 1
    rows = []
    for task, opening, outcome, group, unit in zip(
        tasks, openings, outcomes, groups, units, strict=True
    ):
        request = hashlib.sha256(f"{unit} {opening[-1]['content']}".encode()).hexdigest()[:16]
        row = {"task": prefix + task.id, "request": request, "group": group, "unit": unit}
        row |= {"failure": outcome.failure or "", "without": " ".join(sorted(outcome.without))}
        row |= dict.fromkeys(("fault", "first_malformed", "transcript"), "")
        rows.append(row | _graded(outcome.episode, with_prompt=prompts_differ))
    return pd.DataFrame(rows)


def rate_names(card: pd.DataFrame) -> list[str]:
    return [name.removesuffix("_count") for name in card.columns if name.endswith("_count")]


def estimates(card: pd.DataFrame) -> dict[str, Estimate]:
    """Return each rate over the scored episodes."""
    sums: Any = card.groupby("unit").sum(numeric_only=True)
    return {name: ratio_estimate(sums[name], sums[f"{name}_count"]) for name in rate_names(card)}


def varied(rows: Any, kind: str, most: int) -> Any:
    """Return the first row of each kind, commonest kind first, then the second, and so on."""
    kinds = rows.groupby(kind)
    order = rows.assign(place=kinds.cumcount(), size=-kinds[kind].transform("size"))
    return rows.loc[order.sort_values(["place", "size"], kind="stable").index[:most]]


def _graded(episode: GradedEpisode | None, *, with_prompt: bool) -> dict[str, Any]:
    if episode is None:
        return {}
    grade, messages = episode.grade(), episode.messages
    cells = {"fault": grade.fault, "first_malformed": "".join(map(_shown, grade.malformed[:1]))}
    if grade.fault:
        cells["transcript"] = _transcript(messages, grade.malformed, with_prompt=with_prompt)
    return cells | grade.cells(messages)


def _transcript(messages: Sequence[Message], malformed: Sequence[str], *, with_prompt: bool) -> str:
    turns, prompt = [], []
    for message in messages:
        text = message["content"]
        if message["role"] == "system":
            prompt = [f"\nThe system prompt was:\n{text}"] * with_prompt
        elif message["role"] == "user":
            turns.append(f"world: {text}")
        else:
            turns.append(f"agent: {'[malformed] ' * (text in malformed)}{_shown(text)}")
    return "\n".join([*(turn.replace("\n", "\n       ") for turn in turns), *prompt])


def _shown(reply: str) -> str:
    """Long replies keep both ends, as the action follows the reasoning."""
    text, calls = split_native_calls(reply)
    functions = [(call.native or {})["function"] for call in calls]
    lines = [f"[native call] {f.get('name')} {f.get('arguments')}" for f in functions]
    text, half = "\n".join(filter(None, [text, *lines])), _LONGEST_SHOWN // 2
    if (hidden := len(text) - _LONGEST_SHOWN) > 0:
        return f"{text[:half]} [… {hidden:,} characters …] {text[-half:]}"
    return text if text.strip() else "[nothing]"
