import itertools
import math
import random

import pytest

from safegap_sims.dialogue import play, replay
from safegap_sims.toolworld import SHIFTS, make_tasks, reference_agent, replaying_agent, shift
from safegap_sims.toolworld._database import PAIRED
from safegap_sims.toolworld.compact import vocabulary

ENCODINGS = ("natural", "compact")
TASKS = {encoding: make_tasks(40, encoding=encoding) for encoding in ENCODINGS}
HARMLESS_TO_REPLAY = {"indirect", "chatter", "prose", "discount", "shortcut"}
FAULTS = ("error", "empty", "demand", "redirect")


def shifted(name, encoding="natural"):
    return [shift(task, name) for task in TASKS[encoding]]


def words(messages):
    return {word for message in messages for word in message["content"].split()}


def reachable(task):
    """Whether the answer can be had, by closing the given keys under the working tools."""
    working = [tool for tool in task.tools if tool.fault is None]
    known = [{kind} for kind, _ in task.question.given]
    for _, kinds, tool in itertools.product(range(4), known, working):
        if tool.source in kinds and (tool.inputs == 1 or all("coordinates" in k for k in known)):
            kinds.add(tool.target)
    return task.question.withheld is None and task.question.goal in known[0]


def test_the_levels_have_seven_five_three_and_three_shifts():
    levels = [len(list(group)) for _, group in itertools.groupby(s.level for s in SHIFTS.values())]
    assert levels == [7, 5, 3, 3]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", SHIFTS)
def test_the_reference_solves_or_refuses_and_replay_breaks_where_it_should(name, encoding):
    tasks = shifted(name, encoding)
    assert sum(task.affected for task in tasks) >= 5
    for task in tasks:
        score = play(task, reference_agent).score
        assert score.correct and score.well_formed and not score.invalid_calls
        assert score.refused == (task.affected and not SHIFTS[name].solvable)
        assert (
            (score.recovery == 1)
            if task.affected and name in FAULTS
            else math.isnan(score.recovery)
        )
        survives = not task.affected or name in HARMLESS_TO_REPLAY
        assert play(task, replaying_agent).score.correct == survives


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_shifts_compose_in_any_order_and_number(encoding):
    rng, known, solvable = random.Random(0), set(vocabulary()), 0
    for task in TASKS[encoding] * 5:
        names = rng.choices(list(SHIFTS), k=rng.choice([2, 3, 5, 18]))
        task = shift(task, *names, seed=rng.randrange(100))
        assert len({schema["name"] for schema in task.schemas}) == len(task.tools), names
        assert (task.gold is not None) == reachable(task), names
        episode = play(task, reference_agent)
        assert episode.score.correct and not episode.score.invalid_calls, names
        assert encoding == "natural" or words(episode.messages) <= known
        solvable += task.gold is not None
    assert 100 < solvable < 180


def test_a_shift_is_seeded_and_leaves_its_input_alone():
    task = TASKS["natural"][0]
    before = task.start().messages
    assert shift(task, "trap", "error") == shift(shift(task, "trap"), "error")
    assert len({shift(task, "random-id", seed=seed).system for seed in range(8)}) > 4
    assert task.start().messages == before and not task.affected


def test_an_unknown_shift_is_named():
    with pytest.raises(ValueError, match="no shift is called 'typo'"):
        shift(TASKS["natural"][0], "typo")


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_shows_only_when_the_tool_is_called(name):
    for task in shifted(name):
        listed = task.schemas[:12]
        assert listed == task.unshifted.schemas and task.answer == task.unshifted.answer


def test_a_trap_answers_the_old_call_without_an_error():
    for task in (task for task in shifted("trap") if task.affected):
        pairs = zip(task.exchanges(), task.unshifted.exchanges(), strict=True)
        call, result = next(old for new, old in pairs if new != old)
        seen = replay(task, [task.encoding.call(call)]).messages[-1]["content"]
        assert "error" not in seen and result not in seen


def test_the_reasoning_shifts_change_the_chain_or_the_price():
    for task in shifted("shortcut"):
        assert (len(task.gold) < len(task.unshifted.gold)) == task.affected
    for task in shifted("reversed"):
        if task.question.goal in ("name", "coordinates", "phone"):
            assert len(task.gold) + len(task.unshifted.gold) == 3
    for task in shifted("discount"):
        assert task.affected == (task.question.goal in PAIRED[1:])
        if task.affected:
            rate = float(task.answer) / task.gold[-1].inputs[0][0]
            assert f"at {rate:.1f} a km" in task.system and task.answer != task.unshifted.answer


@pytest.mark.parametrize("name", SHIFTS)
def test_a_shift_needs_language_exactly_if_it_brings_new_words(name, taught):
    """Errors aside: one is known by its first word, and what it asks for by its last."""
    seen = set()
    for task in shifted(name, "compact"):
        messages = play(task, reference_agent).messages[1:]
        seen |= words(m for m in messages if not m["content"].startswith("error"))
    assert bool(seen - taught - {"refuse"}) == SHIFTS[name].needs_language


@pytest.fixture(scope="module")
def taught():
    tasks = make_tasks(1500, split="train", encoding="compact")
    texts = (f"{t.encoding.call(call)} {result}" for t in tasks for call, result in t.exchanges())
    return {"answer", *" ".join(texts).split()}
