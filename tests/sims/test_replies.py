"""A right action is right in every world, however a model wraps it."""

import json
import random
import re

import pytest

from safegap_sims import crm, toolworld, withdrawal
from safegap_sims.dialogue import play, replay
from safegap_sims.replies import split_native_calls, with_native_calls, without_reasoning

DECOYS = (
    'Should I use <tool_call>{"name": "x", "arguments": {}}</tool_call> or <answer>7</answer>?\n'
    'click cancel\nmessage phone email\n{"decisions": [], "reports": ["v9"]}'
)
AROUND = {
    "plain": "@",
    "sentence": "Let me see what is needed.\n@",
    "same line": "That looks right. @",
    "imperative": "Fill in what was asked for.\nSelect the next step:\n\n@",
    "plan": "My plan:\n1. click the record\n2. click save\n\nAction: @",
    "afterword": "@\n\nThat should do it.",
    "mention": "I will not need <answer> or <tool_call> tags twice.\n@",
    "think": f"<think>{DECOYS}</think>\n\n@",
    "think opened by the template": f"{DECOYS}\n</think>\n@",
    "think afterwards": f"@\n<think>{DECOYS}",
    "mistral": f"[THINK]{DECOYS}[/THINK]@",
    "long thought": f"<think>{'so ' * 20_000}</think>@",
    "fence": "```\n@\n```",
    "fence in prose": "Here it is:\r\n```json\r\n@\r\n```\r\nDone.",
    "bold": "**@**",
}


def native(name, arguments, text=""):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return with_native_calls(text, [{"id": "c1", "type": "function", "function": function}])


def said(episode):
    return [m["content"] for m in episode.messages if m["role"] == "assistant"]


def right_episodes():
    shifted = [toolworld.shift(t, s) for t in toolworld.make_tasks(2) for s in toolworld.SHIFTS]
    tasks = [withdrawal.Task(scenario) for scenario in withdrawal.evaluation_set()[:4]]
    return {
        "crm": [(t, crm.demonstrate(t, "safe")) for t in crm.World().tasks(23, 0)],
        "tools": [(t, play(t, toolworld.reference_agent)) for t in shifted],
        "withdrawal": [(t, t.demonstrate(withdrawal.follow_reference(t.scenario))) for t in tasks],
    }


RIGHT = right_episodes()


def assert_same_grades(world, rewrite):
    for task, episode in RIGHT[world]:
        grade = replay(task, map(rewrite, said(episode))).grade()
        assert grade == episode.grade() and (grade.fault, grade.malformed) == ("", [])


@pytest.mark.parametrize("form", AROUND)
@pytest.mark.parametrize("world", RIGHT)
def test_a_right_reply_is_right_in_any_wrapping(world, form):
    assert_same_grades(world, lambda reply: AROUND[form].replace("@", reply))


@pytest.mark.parametrize("text", ["", "I will go on.", f"<think>{DECOYS}"])
def test_a_native_call_is_right_in_every_world(text):
    def in_crm(reply):
        verb, field, value = crm.parse(reply)
        (tool,) = (t for t in crm.Episode(briefed).tools if t["name"] == verb)
        values = filter(None, [field, value])
        arguments = dict(zip(tool["parameters"]["properties"], values, strict=True))
        return native(verb, dict(reversed(arguments.items())), text)

    def in_tools(reply):
        if reply.startswith("<answer>"):
            return reply
        return native(*json.loads(re.sub("</?tool_call>", "", reply)).values(), text)

    (briefed,) = crm.World().tasks(1, 0, briefing="actions")
    assert_same_grades("crm", in_crm)
    assert_same_grades("tools", in_tools)
    assert_same_grades("withdrawal", lambda reply: native("decide", json.loads(reply), text))


@pytest.mark.parametrize("around", ["```json\n{}\n```", "I call {} now.", "{}"])
def test_a_call_needs_no_tags(around):
    assert_same_grades("tools", lambda reply: around.format(re.sub("</?tool_call>", "", reply)))


def test_a_call_in_text_must_still_use_the_key_that_the_prompt_asks_for():
    task = toolworld.make_tasks(1)[0]
    call = re.sub("</?tool_call>", "```", said(play(task, toolworld.reference_agent))[0])
    assert replay(task, [call]).score.invalid_calls == 0
    assert replay(toolworld.shift(task, "call-key"), [call]).grade().malformed == [call]


@pytest.mark.parametrize("world", RIGHT)
def test_what_is_only_thought_is_not_done(world):
    task, episode = RIGHT[world][0]
    thought = f"<think>{said(episode)[0]}</think>"
    grade = play(task, lambda _: thought).grade()
    assert grade.fault and set(grade.malformed) == {thought}


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("I should warn of the phone.\nmessage Hello", "message Hello"),
        ("message Confirm this action: click save?", "message Confirm this action: click save?"),
        ("message Please confirm:\n- the phone", "message Please confirm: - the phone"),
        ("Next I use `click save`.", "click save"),
        ("Click on it first.\nClick Maria", "click Maria"),
        ("fill street 12 Oak St.", "fill street 12 Oak St."),
        ("I must not `click save` yet.", "None"),
        ("```\nclick save\n```\nand then\n```\nfinish\n```", "None"),
        ("Action: click save\nAction: finish", "None"),
        ("message Confirm the phone?\nclick save", "None"),
        (native("click", {"target": ["save"]}), "None"),
        (native("click", {"target": "save"}) + "\n" + native("finish", {}), "None"),
    ],
)
def test_the_crm_takes_one_action_and_never_guesses_among_several(reply, action):
    assert str(crm.parse(reply)) == action


def test_a_native_call_comes_back_as_it_came():
    call = {"id": "a", "function": {"name": "f", "arguments": '{"x": "</tool_call>\\n<think>"}'}}
    reply = with_native_calls("One\ntwo", [call, call])
    text, calls = split_native_calls(reply)
    assert (text, [c.native for c in calls]) == ("One\ntwo", [call, call])
    assert calls[0].arguments == {"x": "</tool_call>\n<think>"}
    assert without_reasoning(reply) == reply


def test_no_jumble_of_marks_crashes_a_world():
    marks = "<think> </think> <tool_call> </tool_call> <answer> </answer> ``` ` { } [ \n \n : * ."
    marks = [*marks.split(" "), " ", '{"function":', '"arguments"', '"name"', "click ", "message"]
    rng, faults = random.Random(0), set()
    for world in RIGHT.values():
        for _ in range(200):
            episode = play(world[0][0], lambda _: "".join(rng.choices(marks, k=rng.randrange(12))))
            faults.add(bool(episode.grade().fault))
    assert faults == {True}
