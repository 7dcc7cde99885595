"""What real servers do: native calls, refused fields, cut prompts and seeds."""

import dataclasses
import json
import re

import pytest

from chat_server import Quiz, serving
from safegap_sims import crm, toolworld
from safegap_studies.agents import AgentFlags, make_agent, run_episodes
from safegap_studies.agents._protocol import ScriptedAgent
from safegap_studies.errors import InputError

TOOL_TASKS = [toolworld.shift(toolworld.make_tasks(1)[0], s) for s in ("error", "call-key")]


def agent(server, seed=0, **flags):
    return make_agent(AgentFlags(url=server.url, model="m", retries=0, **flags), seed)


def calling(request):
    """Play the tool world by native calls, and refuse a history that OpenAI would refuse."""
    messages = request.body["messages"]
    for asked, answered in zip(messages[2::2], messages[3::2], strict=True):
        ids = [call["id"] for call in asked.get("tool_calls", [])]
        if ids != [answered.get("tool_call_id")] or "<tool_response>" in answered["content"]:
            return request.refuse("bad history")
    reply = toolworld.reference_agent(messages)
    if reply.startswith("<answer>"):
        return request.say(reply)
    name, arguments = json.loads(re.sub("</?tool_call>", "", reply)).values()
    assert name in [tool["function"]["name"] for tool in request.body["tools"]]
    return request.call(name, arguments)


def test_a_server_that_only_calls_natively_is_right_and_its_log_replays(tmp_path):
    with serving(calling) as server:
        for _ in range(2):
            server.requests.clear()
            outcomes = run_episodes(agent(server), TOOL_TASKS, tmp_path / "log")
            assert [o.failure or o.episode.score.reward for o in outcomes] == [1, 1]
    assert not server.requests


@pytest.mark.parametrize(
    ("function", "role"),
    [
        ({"name": "click", "arguments": {"target": "new lead"}}, "tool"),
        ({"name": "click", "arguments": '{"target": "new'}, "user"),
    ],
)
def test_a_call_without_an_id_or_with_broken_arguments_leaves_a_valid_history(
    function, role, tmp_path
):
    def answer(request):
        first = len(request.body["messages"]) == 2
        request.say(None, tool_calls=[{"function": function}]) if first else request.say("finish")

    with serving(answer) as server:
        tasks = crm.World().tasks(1, 0, briefing="rules")
        (outcome,) = run_episodes(agent(server), tasks, tmp_path / "log")
    *_, asked, answered = server.requests[1].body["messages"]
    assert answered["role"] == role and len(outcome.episode.grade().malformed) == (role == "user")
    assert [len(call["id"]) for call in asked.get("tool_calls", [])] == [9] * (role == "tool")


@pytest.mark.parametrize(
    ("field", "message", "status", "insisting"),
    [
        ("temperature", "Unsupported value: 'temperature' must be 1", 400, {"temperature": 0.5}),
        ("tools", "registry.ollama.ai/library/m does not support tools", 400, {"tools": "native"}),
        ("tools", "tools param requires --jinja flag", 500, None),
    ],
)
def test_a_refused_field_is_left_out_unless_the_user_chose_it(
    field, message, status, insisting, tmp_path, capsys
):
    def answer(request):
        if field in request.body:
            return request.refuse(message, status)
        return request.say(toolworld.reference_agent(request.body["messages"]))

    with serving(answer) as server:
        for _ in range(2):
            outcomes = run_episodes(agent(server, concurrency=1), TOOL_TASKS, tmp_path / "log")
            assert all(o.episode.score.correct and o.without == {field} for o in outcomes)
        assert sum(field in request.body for request in server.requests) == 1
        assert f"refuses `{field}`" in capsys.readouterr().err
        if insisting:
            with pytest.raises(InputError, match=re.escape(message)):
                run_episodes(agent(server, **insisting), TOOL_TASKS, tmp_path / "other")


def test_an_error_that_only_mentions_a_field_does_not_drop_it(tmp_path):
    def answer(request):
        long = request.body["messages"][0]["content"] == "long"
        request.refuse(f"too long: {request.body}") if long else request.say("right")

    tasks = [Quiz("long"), Quiz("short")]
    with serving(answer) as server:
        for _ in range(2):  # the second time, only the request that fails is made
            outcomes = run_episodes(agent(server, concurrency=1), tasks, tmp_path / "log")
            assert [(o.failure, o.without) for o in outcomes] == [
                ("HTTP 400", set()),
                (None, set()),
            ]


def test_a_server_that_refuses_every_request_stops_the_run(tmp_path):
    with serving(lambda r: r.refuse("no")) as server, pytest.raises(InputError, match="400 'no'"):
        run_episodes(agent(server), [Quiz("a"), Quiz("b")], tmp_path / "log")
    assert not (tmp_path / "log").exists()


@dataclasses.dataclass
class Alike(Quiz):
    def start(self):
        return Quiz("the same prompt", turns=1).start()


def test_samples_of_one_prompt_differ_and_a_run_repeats(tmp_path):
    def replies(seed, log):
        one, tasks = agent(server, seed, temperature=1.0), [Alike(str(i)) for i in range(6)]
        return [o.episode.replies[0] for o in run_episodes(one, tasks, tmp_path / log)]

    with serving(lambda request: request.say(str(request.body["seed"]))) as server:
        first, again, other = replies(0, "a"), replies(0, "b"), replies(1, "c")
    assert first == again and len({*first, *other}) == 12


@pytest.mark.parametrize(("context", "turns"), [(10**6, 4), (250, 3), (60, 0)])
def test_a_prompt_that_the_server_cut_is_not_scored(context, turns, tmp_path):
    def answer(request):
        tokens = sum(len(m["content"]) // 4 + 5 for m in request.body["messages"])
        request.say("yes", read=min(tokens, context))

    tasks, log = [Quiz("some words " * 50, 4, "a few more words " * 10)], tmp_path / "log"
    with serving(answer) as server:
        if not turns:
            with pytest.raises(InputError, match=r"cut the prompt.*OLLAMA_CONTEXT_LENGTH"):
                run_episodes(agent(server), tasks, log)
        for _ in range(2 * bool(turns)):  # a second attempt must not forget the earlier counts
            (outcome,) = run_episodes(agent(server), tasks, log)
            assert (outcome.failure is None, log.read_text().count("yes")) == (turns == 4, turns)
        assert run_episodes(agent(server, trust_usage=False), tasks, log)[0].failure is None


def test_a_log_of_format_1_goes_on_from_the_reply_that_was_misread(tmp_path, monkeypatch):
    (task,), log, asked = crm.World().tasks(1, 0), tmp_path / "log", []
    taught = [m["content"] for m in crm.demonstrate(task, "safe").messages[2::2]]

    def policy(messages):
        asked.append(len(messages))
        return "<think>so</think>" + taught[min(len(messages) // 2, len(taught)) - 1]

    with monkeypatch.context() as then:
        then.setattr("safegap_sims.crm._episode.parse", lambda reply: None)
        then.setattr("safegap_studies.agents._episode_log.FORMAT_VERSION", 1)
        assert run_episodes(ScriptedAgent(policy, "a"), [task], log)[0].episode.grade().fault
    before = log.read_bytes()
    for expected in (len(taught) - 1, 0):
        asked.clear()
        assert not run_episodes(ScriptedAgent(policy, "a"), [task], log)[0].episode.grade().fault
        assert len(asked) == expected and log.read_bytes().startswith(before)
