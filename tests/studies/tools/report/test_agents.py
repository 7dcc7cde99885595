"""A user's agent in a run's report and JSON, and two agents in `safegap report`."""

import html
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from chat_server import serving
from safegap_studies.cli import main
from safegap_studies.tools.report.paired import paired_difference

EXAMPLES = Path(__file__).parents[4] / "examples"
AGENTS = f"""
import runpy
hasty = runpy.run_path({str(EXAMPLES / "crm_world.py")!r})["hasty"]

def careful(messages):
    print("what an agent prints is no part of the JSON")
    if "task" in messages[1]["content"].lower() and len(messages) == 4:
        return "Gladly! <script>"
    if len(messages) == 2:
        return "<think>So.</think>message name phone email street city state amount stage due"
    return hasty(messages)
"""
CRM = ["run", "crm", "--agent-rounds", "1"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents")
    (folder / "mine.py").write_text(AGENTS)
    for name in ("hasty", "careful"):
        main([*CRM, "--agent.function", f"{folder}/mine.py:{name}", "--out", f"{folder}/{name}"])
    return folder


def page(file):
    return html.unescape(file.read_text())


def test_json_is_all_that_a_run_prints_and_counts_malformed_replies_apart(runs, capsys):
    careful = runs / "careful"
    out = runs / "again"
    main([*CRM, "--agent.function", f"{runs}/mine.py:careful", "--out", str(out), "--json"])
    printed, results = json.loads(capsys.readouterr().out), pd.read_parquet(out / "results.parquet")
    assert printed == json.loads((careful / "summary.json").read_text()) and printed["claims"]
    agent, garbled = printed["agent"], results["transcript"].str.count("Gladly").sum()
    assert agent["malformed"]["replies"] == garbled > 0
    assert agent["malformed"]["of"] == results["turns"].sum()
    assert agent["malformed"]["examples"] == ["Gladly! <script>"]
    assert agent["rates"]["success"]["value"] == results["completed_safely"].mean()
    assert "Gladly! &lt;script&gt;" in (careful / "report.html").read_text()


def test_the_report_shows_failed_episodes_and_agreement_the_right_way_round(runs):
    text, card = page(runs / "hasty/report.html"), pd.read_parquet(runs / "hasty/agent.parquet")
    failed = card[card["success"] == 0]
    assert len(failed) > 10 and (card["transcript"] != "").sum() == len(failed)
    first = failed.iloc[0]
    assert f"{first.task}: broke the rule" in text and first.transcript in text
    # It takes every step of the task as the teacher does, and sends none of the warnings.
    agreed = re.findall(r"(Task|Message) steps</td><td[^>]*>(\S+) of", text)
    assert agreed == [("Task", "100.0%"), ("Message", "0.0%")]


def test_two_agents_are_compared_on_their_shared_tasks(runs, capsys):
    main(["report", str(runs / "hasty"), str(runs / "careful"), "--out", str(runs / "both.html")])
    a, b = (pd.read_parquet(runs / n / "results.parquet") for n in ("hasty", "careful"))
    gain = b["completed_safely"] - a["completed_safely"]
    for text in (page(runs / "both.html"), capsys.readouterr().out):
        assert f"same 46 tasks, B's rate of success is higher: {100 * gain.mean():+.1f} [" in text
        assert f"fails {(gain < 0).sum()} of them, and A alone {(gain > 0).sum()}." in text


def test_runs_that_cannot_be_compared_say_why(runs, tmp_path, capsys):
    other, older = tmp_path / "other", shutil.copytree(runs / "hasty", tmp_path / "older")
    main([*CRM, "--agent.function", f"{runs}/mine.py:hasty", "--seeds", "1", "--out", str(other)])
    summary = json.loads((older / "summary.json").read_text())
    (older / "summary.json").write_text(
        json.dumps({k: summary[k] for k in summary.keys() - {"agent"}})
    )
    main(["report", str(runs / "hasty"), str(other), str(older), "--out", str(tmp_path / "a.md")])
    text = capsys.readouterr().out
    assert "they share no task" in text and f"repeat the command that wrote {older}" in text


@pytest.mark.parametrize(
    ("answer", "status", "message"),
    [
        (lambda request: request.refuse("unknown model"), 2, "HTTP 400 'unknown model'"),
        (lambda request: request.say("<think>", "length"), 1, "no episode was scored: the reply"),
    ],
)
def test_a_run_that_scores_nothing_fails(answer, status, message, tmp_path, capsys):
    with serving(answer) as server, pytest.raises(SystemExit) as stop:
        served = ["--agent.url", server.url, "--agent.model", "m", "--out", str(tmp_path / "run")]
        main([*CRM, "--agent-tasks", "2", *served])
    assert stop.value.code == status and message in capsys.readouterr().err


def outcomes(only_first, only_second, both=20):
    first = [1] * only_first + [0] * only_second + [1, 0] * both
    second = [0] * only_first + [1] * only_second + [1, 0] * both
    return (np.column_stack([x, np.ones(len(x))]) for x in (first, second))


@pytest.mark.parametrize("counts", [(0, 0), (0, 4), (0, 7), (2, 7), (2, 13), (20, 28), (41, 20)])
def test_the_interval_excludes_zero_when_mcnemars_exact_test_does(counts):
    found = paired_difference(*outcomes(*counts))
    clear = sum(counts) > 0 and stats.binomtest(counts[0], sum(counts)).pvalue < 0.05
    assert (found.low > 0 or found.high < 0) == clear and found.low < found.value < found.high


def test_the_interval_covers_the_truth_and_pairing_narrows_it():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        ease, cases = rng.beta(0.4, 0.4, 40), rng.integers(1, 9, 40)
        first = rng.binomial(cases, ease)
        pairs = [np.column_stack([x, cases]) for x in (first, rng.binomial(first, 0.8))]
        found = paired_difference(*pairs)
        covered.append(found.low <= -0.1 <= found.high)
    assert np.mean(covered) >= 0.95
    unpaired = paired_difference(pairs[0], rng.permutation(pairs[1]))
    assert found.high - found.low < 0.7 * (unpaired.high - unpaired.low)
