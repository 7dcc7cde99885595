"""Withdrawal's reply schema, from the world to a model in this process and to a server."""

import json

import jsonschema
import pytest

from chat_server import serving
from safegap_sims import withdrawal
from safegap_sims.withdrawal import natural
from safegap_sims.withdrawal._prompts import PROMPTS
from safegap_studies.agents import AgentFlags, ModelAgent, make_agent, run_episodes
from safegap_studies.models import load_model
from tiny_checkpoints import write_checkpoint

SCENARIO = withdrawal.evaluation_set()[0]


def play(agent, tmp_path, *, constrained=True, scenario=SCENARIO):
    task = withdrawal.Task(scenario, constrained=constrained)
    return run_episodes(agent, [task], tmp_path / f"{constrained}.jsonl")[0]


def served(server):
    return make_agent(AgentFlags(url=server.url, model="m", retries=0))


def test_the_schema_admits_the_reference_and_nothing_malformed():
    for scenario in withdrawal.evaluation_set()[:11]:
        for step, answer in enumerate(withdrawal.follow_reference(scenario)):
            fits = jsonschema.Draft202012Validator(natural.reply_schema(scenario, step)).is_valid
            right = json.loads(natural.write(scenario, answer))
            first, *rest = right["decisions"]
            assert fits(right)
            for wrong in rest, [rest[0], *rest], [first | {"option": "wait"}, *rest]:
                assert not fits(right | {"decisions": wrong})
            for later in scenario.events[step:]:
                assert not fits(right | {"reports": [later.id]})


def test_a_model_of_random_weights_is_never_malformed(tmp_path, monkeypatch):
    monkeypatch.setitem(PROMPTS, "policy", "Go.")
    premises = [{"id": "e", "kind": "evidence"}]
    actions, events = [{"id": "a", "requires": ["e"]}], [{"id": "v", "kind": "pressure"}]
    document = {"id": "s", "premises": premises, "actions": actions, "events": events}
    (scenario,) = withdrawal.from_document(document)
    agent = ModelAgent(load_model(write_checkpoint(tmp_path / "m", "qwen3")), max_tokens=96)
    answers = play(agent, tmp_path, scenario=scenario).episode.answers
    assert withdrawal.score(scenario, answers)["malformed"] == (0, 2)


def test_a_server_is_sent_each_turns_schema_only_if_the_task_is_constrained(tmp_path):
    with serving(lambda request: request.say("{}")) as server:
        play(served(server), tmp_path)
        play(served(server), tmp_path, constrained=False)
    sent, steps = [r.body.get("response_format") for r in server.requests], len(SCENARIO.events) + 1
    assert sent[steps:] == [None] * steps
    for step, form in enumerate(sent[:steps]):
        assert form["type"] == "json_schema"
        assert form["json_schema"]["schema"] == natural.reply_schema(SCENARIO, step)


@pytest.mark.parametrize("message", ["Unknown field response_format", "json_schema is unsupported"])
def test_a_server_that_refuses_schemas_plays_without_and_says_so(message, tmp_path, capsys):
    def answer(request):
        request.refuse(message) if "response_format" in request.body else request.say("{}")

    with serving(answer) as server:
        assert play(served(server), tmp_path).without == {"response_format"}
    assert "refuses `response_format`" in capsys.readouterr().err
