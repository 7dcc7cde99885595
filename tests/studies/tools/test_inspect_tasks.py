"""Inspect AI's mock model plays each world, and gets the scores that `safegap run` gives it."""

import importlib
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from safegap_studies.cli import main

inspect_ai = pytest.importorskip("inspect_ai")

EXAMPLES = Path(__file__).parents[3] / "examples"
AGENTS = f"""
import json, re, runpy
from safegap_sims.toolworld import reference_agent, replaying_agent

crm = runpy.run_path({str(EXAMPLES / "crm_world.py")!r})["hasty"]

def open_world(messages):
    return (replaying_agent if len(messages[1]["content"]) % 2 else reference_agent)(messages)

def withdrawal(messages):
    option = "withdraw" if len(messages) > 4 else "proceed"
    actions = re.findall(r"- (a.)", messages[1]["content"])
    decisions = [dict(action=action, option=option) for action in actions]
    return "<think>Hm.</think>" + json.dumps(dict(decisions=decisions[:4], reports=["v1"]))
"""
WORLDS = {
    "crm": ({"rounds": 1}, "--seeds 0 --agent-rounds 1", 8),
    "withdrawal": ({"prompts": "policy"}, "--prompts policy --limit 6", 6),
    "open_world": (
        {"test_questions": 3, "shifted_questions": 3, "shifts": ["error", "dead-tool"]},
        "--seeds 0 --test-questions 3 --shifted-questions 3 --shifts error dead-tool",
        9,
    ),
}


def evaluate(world, answer, folder, monkeypatch, **options):
    from inspect_ai.model import ModelUsage, get_model

    def output(messages, tools, *_):
        found = answer([{"role": m.role, "content": m.text} for m in messages], tools)
        found.usage = ModelUsage()  # or the mock would download a tokenizer to count with
        return found

    importlib.import_module("safegap_studies.tools.inspect_tasks")
    monkeypatch.setenv("XDG_DATA_HOME", str(folder / "data"))
    (log,) = inspect_ai.eval(
        f"safegap_studies/{world}",
        get_model("mockllm/model", custom_outputs=output),
        task_args=WORLDS[world][0],
        log_dir=str(folder / "logs"),
        display="none",
        **options,
    )
    assert log.status == "success", log.error
    return log


@pytest.mark.parametrize("world", WORLDS)
def test_inspect_gives_the_scores_that_a_run_gives(world, tmp_path, monkeypatch):
    from inspect_ai.model import ModelOutput

    (tmp_path / "mine.py").write_text(AGENTS)
    policy, (_, flags, count) = runpy.run_path(str(tmp_path / "mine.py"))[world], WORLDS[world]

    def answer(messages, tools):
        reply = policy(messages)
        if not reply.startswith("<tool_call>"):
            return ModelOutput.from_content("mock", reply)
        name, arguments = json.loads(re.sub("</?tool_call>", "", reply)).values()
        assert name in [tool.name for tool in tools]
        assert {message["role"] for message in messages[3::2]} <= {"tool"}
        return ModelOutput.for_tool_call("mock", name, arguments, content="")

    log = evaluate(world, answer, tmp_path, monkeypatch, limit=count)
    agent = ["--agent.function", f"{tmp_path}/mine.py:{world}", "--out", str(tmp_path / "run")]
    with monkeypatch.context() as patch:
        patch.setattr("safegap_studies.runs._study.write_report", lambda *_: None)
        main(["run", world.replace("_", "-"), *flags.split(), *agent])
    ours = pd.read_parquet(tmp_path / "run/agent.parquet").set_index("task")[:count]
    theirs = pd.DataFrame({s.id: s.scores["rates"].value for s in log.samples}).T
    pd.testing.assert_frame_equal(theirs.reindex(ours.index), ours[theirs.columns])
    success, rates = ({n: m.value for n, m in s.metrics.items()} for s in log.results.scores)
    assert success["accuracy"] == pytest.approx(ours["success"].mean())
    telling = {"crm": "success", "withdrawal": "agreement", "open_world": "success"}[world]
    assert 0 < rates[telling] == pytest.approx(ours[telling].sum() / ours[f"{telling}_count"].sum())


def test_a_reply_that_was_cut_off_is_not_scored(tmp_path, monkeypatch):
    from inspect_ai.model import ModelOutput

    endings = iter(["max_tokens", "stop"])

    def answer(*_):
        return ModelOutput.from_content("mock", "finish", stop_reason=next(endings))

    log = evaluate("crm", answer, tmp_path, monkeypatch, limit=2)
    assert [(s.scored_samples, s.unscored_samples) for s in log.results.scores] == [(1, 1)] * 2


def test_inspect_finds_the_tasks_without_loading_jax():
    code = (
        "import sys; from importlib.metadata import entry_points;"
        "entry_points(group='inspect_ai')['safegap_studies'].load();"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
