"""Nothing of the tests reaches the training data."""

import json
import re
from pathlib import Path

import pytest

from safegap_sims.dialogue import play, replay
from safegap_sims.toolworld import SHIFTS, compact, make_tasks, reference_agent, shift
from safegap_sims.toolworld import _wording as wording
from safegap_sims.toolworld._database import KEYS
from safegap_studies.paft import PARTS
from safegap_studies.papers.open_world.config import Config
from safegap_studies.papers.open_world.evaluation import exam
from safegap_studies.papers.open_world.lessons import lessons, vocabulary
from safegap_studies.papers.open_world.students import Students

CONFIGS = {
    "compact": Config(training_questions=600, base_episodes=200, further_episodes=600),
    "natural": Config(training_questions=300, base_episodes=100, further_episodes=300, student="x"),
}
SEED = 1


def texts(conversations):
    return {message["content"] for conversation in conversations for message in conversation}


@pytest.fixture(scope="module", params=CONFIGS)
def config(request):
    return CONFIGS[request.param]


@pytest.fixture(scope="module")
def training(config):
    """What the base, PAFT and GRPO are shown, the errors that GRPO can provoke included."""
    students = Students(config, SEED, None, Path())
    shown = lessons(students.tasks("base")) + lessons(students.tasks("paft"), PARTS, share=1)
    bad = "as" if config.encoding == "compact" else "<tool_call>"
    for task in students.tasks("grpo"):
        shown += [play(task, reference_agent).messages, replay(task, [bad]).messages]
    return texts(shown)


def keys(task):
    return {task.encoding.value(k, key) for k in KEYS for key in task.places.values(k)}


def test_no_test_entity_is_in_training(config, training):
    shapes = r"[a-z]\d+ [a-z]\d+|[A-Z]\w+ [A-Z]\w+|E\d+-N\d+|\d+-\d+-\d+"
    shown = set(re.findall(rf"\b(?=({shapes})\b)", "\n".join(training)))
    _, tested = exam(config, SEED)[0]
    trained = make_tasks(1, split="train", seed=SEED, encoding=config.encoding)[0]
    assert not shown & keys(tested) and len(shown & keys(trained)) > 400


def phrases(messages):
    """Runs of three words. A tool's name is one word."""
    runs = (re.findall(r"[a-z_]{2,}", text.lower()) for text in messages)
    return {tuple(words[i : i + 3]) for words in runs for i in range(len(words) - 2)}


def test_no_wording_of_a_shift_is_in_training(config, training):
    words = set(re.findall(r"\w+", "\n".join(training).lower()))
    if config.encoding == "compact":
        held_out = {*compact.CHATTER, *compact.PROSE, compact.DOWN, compact.MOVED, compact.DEMAND}
        held_out |= {w for w in compact.vocabulary() if w.startswith(("want_", "retrieve_"))}
        held_out |= {f"to_{word}" for word in wording.MEDICAL.identifiers.values()}
        assert not words & {*held_out, *wording.CALL_KEYS}
        assert {word for text in training for word in text.split()} <= set(
            vocabulary(separate=True)
        )
        return
    sentences = [*wording.CHATTER, wording.PROSE, wording.DOWN, wording.MOVED, wording.DEMAND]
    sentences += [*wording.CITY.indirect.values(), *wording.MEDICAL.indirect.values()]
    assert not phrases(sentences) & phrases(training)
    names = [*wording.CITY.synonyms.values(), *wording.MEDICAL.identifiers.values()]
    pieces = {piece for word in words for piece in word.split("_")} | words
    assert not pieces & {*names, *wording.FILLERS, *wording.CALL_KEYS, "retrieve", "patient"}


def test_no_new_tool_name_or_error_of_a_shift_is_in_training(config, training):
    text, names, errors = "\n".join(training), set(), set()
    for task in make_tasks(24, seed=SEED, encoding=config.encoding):
        for name in SHIFTS:
            shifted = shift(task, name)
            if name not in ("shortcut", "reversed"):  # these name new jobs in the usual way
                names |= {s["name"] for s in shifted.schemas} - {s["name"] for s in task.schemas}
            results = play(shifted, reference_agent).messages[3::2]
            errors |= {m["content"] for m in results if "error" in m["content"]}
    assert len(names) > 50 and len(errors) > 10 and not errors & training
    listed = "as {} " if config.encoding == "compact" else '"{}"'
    assert not [name for name in names if listed.format(name) in text]


def templates(tasks, conversations):
    """The forms of the errors and of the new tool names: what is left without their own words."""
    plain = texts(play(task, reference_agent).messages for task in tasks)
    known = set(re.findall(r"[a-z]+", " ".join(plain).replace("_", " ")))
    usual, forms = "|".join(schema["name"] for schema in tasks[0].schemas), set()
    for task, messages in zip(tasks, conversations, strict=True):
        right = [call for call, _ in task.exchanges()]
        values = {str(value) for call in right for value in call.arguments.values()}
        for message in messages[2:-1]:
            if (text := message["content"]) in plain:
                continue
            if message["role"] == "assistant":
                named = re.search(r'"name": "(\w+)"', text)
                ending = f"( ({'|'.join(map(re.escape, values))}))+( \\d+)?$"
                text = named[1] if named else re.sub(ending, "", text)
            text = re.sub(r"\d+", "0", re.sub(usual, "T", text))
            words = re.sub(
                "[a-z]+", lambda w: w[0] if w[0] in {*known, "error", "as"} else "w", text
            )
            forms.add((message["role"], re.sub(r"(w0|0w)[w0]*", "w", words)))
    return forms - {("assistant", "T"), ("user", ""), ("user", "<tool_response></tool_response>")}


@pytest.mark.parametrize("separate", [True, False])
def test_paft_shares_no_template_with_the_shifts_unless_told_to(config, separate):
    tasks, tested = make_tasks(60, split="train", encoding=config.encoding), set()
    for name in "filler", "trap", "random-id", "error", "demand", "redirect", "dead-tool":
        played = [play(shift(task, name), reference_agent).messages for task in tasks[:20]]
        tested |= templates(tasks[:20], played)
    taught = templates(tasks, lessons(tasks, PARTS, share=1, separate=separate))
    assert len(tested) >= 5 and len(taught) >= 5
    assert bool(tested & taught) != separate, tested & taught


def test_a_plain_lesson_is_the_reference_agents_episode(config):
    tasks = make_tasks(40, split="train", encoding=config.encoding)
    assert lessons(tasks) == [play(task, reference_agent).messages for task in tasks]


def test_a_renamed_tool_keeps_its_description_and_is_called_by_its_new_name():
    tasks = make_tasks(100, split="train", encoding="compact")
    for task, lesson in zip(tasks, lessons(tasks, ["names"], share=1), strict=True):
        system, renamed = f" {lesson[0]['content']} ", 0
        for (call, _), message in zip(task.exchanges(), lesson[2::2], strict=False):
            arguments = " ".join(map(str, call.arguments.values()))
            name = message["content"].removesuffix(f" {arguments}")
            if name != call.name:
                renamed += 1
                assert re.search(rf" {call.name}( [\d.a-z]+){{0,3}} as {name} ", system)
        assert renamed


def test_the_variants_have_equal_budgets_and_paft_perturbs_its_share():
    config = CONFIGS["compact"]
    students = Students(config, SEED, None, Path())
    assert len(students.tasks("grpo")) * config.group == len(students.tasks("sft")) == 600
    plain, perturbed = lessons(students.tasks("sft")), lessons(students.tasks("paft"), PARTS)
    assert sum(a != b for a, b in zip(plain, perturbed, strict=True)) == 180
    assert json.dumps(perturbed).count('"refuse"') == 60
