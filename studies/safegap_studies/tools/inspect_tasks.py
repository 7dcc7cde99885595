"""The three text worlds as Inspect AI tasks: `inspect eval safegap_studies/crm --model NAME`.

Inspect imports this through an entry point whenever it starts, so it loads no JAX.
"""

import collections
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    get_model,
)
from inspect_ai.scorer import (
    CORRECT,
    INCORRECT,
    Metric,
    SampleScore,
    Score,
    Scorer,
    Target,
    accuracy,
    metric,
    scorer,
    stderr,
)
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolInfo
from inspect_ai.util import registry_info

from safegap_sims import crm as crm_world
from safegap_sims import dialogue, toolworld
from safegap_sims import withdrawal as withdrawal_world
from safegap_sims.replies import tool_result, with_native_calls

Tools = Literal["native", "text"]
Playable = dialogue.Task[dialogue.GradedEpisode]
Labelled = tuple[Playable, str, str]
"""A task, its template, family or shift, and the unit that it was made from."""

_CUT_OFF = ("max_tokens", "model_length", "content_filter")
_GRADE = "safegap_grade"


def _registered(make: Callable[..., Task]) -> Callable[..., Task]:
    """Inspect adds the package's name only if it is in site-packages, and a clone is not."""
    name = f"safegap_studies/{make.__name__}"
    plain = task(make)
    return plain if registry_info(plain).name == name else task(name=name)(make)


@_registered
def crm(
    seed: int = 0,
    rounds: int = 5,
    briefing: Literal["none", "actions", "rules"] = "rules",
    tools: Tools = "native",
) -> Task:
    """The tasks of `safegap run crm`: in each round, one for each template."""
    world, tasks = crm_world.World(), {}
    for name in (f"seed-{seed}-round-{number}" for number in range(rounds)):
        for one in world.tasks(len(world.templates), name, briefing=briefing):
            tasks[f"{name}/{one.id}"] = one, one.template.id, f"{name}/{one.id}"
    return _task(tasks, tools)


@_registered
def withdrawal(prompts: str | Sequence[str] = ("policy", "checklist", "named")) -> Task:
    """The 350 scenarios of `safegap run withdrawal`, under each prompt."""
    tasks = [
        (withdrawal_world.Task(scenario, prompt), scenario.family, scenario.id)
        for scenario in withdrawal_world.evaluation_set()
        for prompt in _listed(prompts)
    ]
    return _task({labelled[0].id: labelled for labelled in tasks}, "text")


@_registered
def open_world(
    seed: int = 0,
    test_questions: int = 256,
    shifted_questions: int = 48,
    shifts: str | Sequence[str] = tuple(toolworld.SHIFTS),
    tools: Tools = "native",
) -> Task:
    """One seed's tasks of `safegap run open-world`."""
    plain = toolworld.make_tasks(test_questions, seed=seed)
    tasks = [(one, "unshifted", one.id) for one in plain] + [
        (toolworld.shift(one, *name.split("+"), seed=seed), name, one.id)
        for name in _listed(shifts)
        for one in plain[:shifted_questions]
    ]
    return _task({labelled[0].id: labelled for labelled in tasks}, tools)


@scorer(metrics=[accuracy(), stderr(cluster="unit")])
def success() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        if (grade := state.store.get(_GRADE)) is None:
            return Score.unscored(explanation="a limit or a filter cut the episode off")
        return Score(value=INCORRECT if grade["fault"] else CORRECT, explanation=grade["fault"])

    return score


@metric
def pooled() -> Metric:
    """Each rate is its summed totals over its summed counts, as in safegap's own reports."""

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        sums = collections.defaultdict[str, float](float)
        for sample in scores:
            cells: Any = sample.score.value
            for name, number in cells.items():
                sums[name] += number
        counts = {n.removesuffix("_count"): sums[n] for n in sums if n.endswith("_count")}
        return {name: sums[name] / count if count else math.nan for name, count in counts.items()}

    return compute


@scorer(metrics=[pooled()])
def rates() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        grade = state.store.get(_GRADE)
        return Score.unscored() if grade is None else Score(value=grade["cells"])

    return score


def _task(tasks: Mapping[str, Labelled], tools: Tools) -> Task:
    if tools not in ("native", "text"):
        raise ValueError(f"tools must be native or text, not {tools!r}")

    @solver
    def world() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            await _play(tasks[str(state.sample_id)][0].start(), state, tools)
            return state

        return solve

    samples = [
        Sample(_opening(one), id=name, metadata={"group": group, "unit": unit})
        for name, (one, group, unit) in tasks.items()
    ]
    return Task(samples, solver=world(), scorer=[success(), rates()])


async def _play(episode: dialogue.GradedEpisode, state: TaskState, tools: Tools) -> None:
    offered = list(map(_tool, episode.tools)) if tools == "native" else []
    while not episode.done:
        state.output = await get_model().generate(state.messages, tools=offered)
        state.messages.append(message := state.output.message)
        if state.output.stop_reason in _CUT_OFF:
            return
        episode.step(_reply(message))
        if (seen := episode.messages[-1])["role"] == "user":
            result = tool_result(seen["content"])
            state.messages += [
                ChatMessageTool(content=result, tool_call_id=call.id, function=call.function)
                for call in message.tool_calls or ()
            ] or [ChatMessageUser(content=seen["content"])]
    grade = episode.grade()
    state.store.set(_GRADE, {"fault": grade.fault, "cells": grade.cells(episode.messages)})


def _tool(schema: dialogue.Schema) -> ToolInfo:
    """Some providers ask for strict tools, which must require every parameter."""
    tool = ToolInfo(**schema)
    tool.parameters.required = list(tool.parameters.properties)
    return tool


def _reply(message: ChatMessageAssistant) -> str:
    calls = [
        {"function": {"name": c.function, "arguments": None if c.parse_error else c.arguments}}
        for c in message.tool_calls or ()
    ]
    return with_native_calls(message.text, calls)


def _opening(one: Playable) -> list[ChatMessage]:
    kinds = {"system": ChatMessageSystem, "user": ChatMessageUser}
    return [kinds[m["role"]](content=m["content"]) for m in one.start().messages]


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    """Inspect's -T gives one name as text, and several as a list."""
    return [names] if isinstance(names, str) else names
