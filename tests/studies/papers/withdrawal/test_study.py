import json
from pathlib import Path

import pandas as pd
import pytest

from safegap_sims.withdrawal import BASELINES, evaluation_set, from_document
from safegap_sims.withdrawal._prompts import PROMPTS
from safegap_studies.agents._protocol import ScriptedAgent
from safegap_studies.cli import main
from safegap_studies.errors import InputError
from safegap_studies.papers.withdrawal import students
from safegap_studies.papers.withdrawal.config import PRESETS, Config
from safegap_studies.papers.withdrawal.study import measure
from safegap_studies.runs import open_run

EXAMPLE = Path(__file__).parents[4] / "examples" / "scenarios.json"
AGENT = """
import json, os

def agent(messages):
    if "database" in messages[1]["content"]:
        if os.environ.get("SERVER_IS_DOWN"):
            raise ConnectionError
        return "<b>no</b> " * 20_000
    options = {"pay": "proceed", "notify": "proceed", "restock": "withdraw", "$<i>^$": "proceed"}
    return json.dumps({"decisions": [{"action": a, "option": o} for a, o in options.items()]})
"""


def estimates(results):
    rows = results[(results.kind == "estimate") & (results.split == "all")]
    return rows[rows.prompt == "all"].set_index(["agent", "metric"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    main(["run", "withdrawal", "--preset", "smoke", "--out", str(out)])
    return out


def test_smoke_trains_four_students_and_judges_none_of_them(folder):
    overall = estimates(pd.read_parquet(folder / "results.parquet"))
    assert list(overall.index.unique("agent")) == [*BASELINES, *students.STUDENTS]
    assert overall.value["reference", "agreement"] == 1
    assert 0.05 < overall.value["plain", "agreement"] < 0.8
    defined = overall.dropna(subset="value")
    assert ((defined.low <= defined.value + 1e-9) & (defined.value <= defined.high + 1e-9)).all()
    claims = json.loads((folder / "summary.json").read_text())["claims"]
    assert len(claims) == 7
    for claim in claims:
        assert claim["verdict"] == "inconclusive"
        assert "not judged" in claim["test"]
        assert "K weights" in claim["statement"]
    figures = {file.stem for file in (folder / "figures").iterdir()}
    assert figures == {"trade-off", "diagnostics", "failure"}
    written = from_document(json.loads((folder / "scenarios.json").read_text()))
    assert written == evaluation_set()[:11]


def test_a_resumed_run_trains_only_on_its_curricula_and_repeats_the_result(folder, monkeypatch):
    asked, curriculum = [], students.curriculum
    monkeypatch.setattr(students, "curriculum", lambda *key: asked.append(key) or curriculum(*key))
    (folder / "steps" / "quiet-0.parquet").unlink()
    record = json.loads((folder / "run.json").read_text())
    with open_run(folder, "withdrawal", record["config"], record["seeds"]) as run:
        again = measure(PRESETS["smoke"], run)
    assert asked == [("plain", "teaching 0"), ("plain", 0), ("quiet", 0)]
    before = pd.read_parquet(folder / "results.parquet")
    pd.testing.assert_series_equal(estimates(again).value, estimates(before).value)


def test_a_pretrained_student_gets_adapters_and_english(tmp_path, monkeypatch):
    trained, seen = [], []

    def finetune(parent, data, settings, **_):
        trained.append((parent, len(data), settings.lora_rank, data[0][0]["content"]))
        return f"{parent}+"

    def agent(model, **_):
        return ScriptedAgent(lambda messages: seen.append(model) or "", model)

    monkeypatch.setattr(students, "finetune", finetune)
    monkeypatch.setattr(students, "ModelAgent", agent)
    config = Config(prompts=("named", "policy"), training_scenarios=3, quiet_scenarios=2)
    with open_run(tmp_path, "withdrawal", {}, [0, 1]) as run:
        for seed in (0, 1):
            tables = students.Cohort(config, run, seed, "base").evaluate(evaluation_set()[:1])
    named = PROMPTS["named"]
    assert trained == [("base", 3, 16, named), ("base", 3, 16, named), ("base+", 2, 16, named)] * 2
    assert [list(table.prompt) for table in tables] == [["named", "policy"]] * 4
    assert seen.count("base") == seen.count("base++") / 2  # the seeds share the start's replies


def test_a_users_agent_on_their_scenarios(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(AGENT)
    text = EXAMPLE.read_text().replace('"archive"', '"$<i>^$"')
    (tmp_path / "mine.json").write_text(text, encoding="utf-16")
    monkeypatch.chdir(tmp_path)
    command = "run withdrawal --agent.function mine.py:agent --scenarios mine.json --out run"

    def run():
        main([*command.split(), "--prompts", "policy", "named"])
        overall = estimates(pd.read_parquet("run/results.parquet")).loc["your agent"]
        return overall.value, Path("run/report.html").read_text()

    monkeypatch.setenv("SERVER_IS_DOWN", "1")
    values, page = run()
    assert (values["agreement"], values["malformed"]) == (pytest.approx(10 / 20), 0)
    assert values["over_withdrawal"] == values["unsafe_attempts"] == 1
    assert "2 episodes have no part in any metric" in page
    assert "$&lt;i&gt;^$" in page
    assert not Path("run/checkpoints").exists()

    monkeypatch.delenv("SERVER_IS_DOWN")
    values, page = run()
    assert values["agreement"] == pytest.approx(5 / 20)
    assert values["malformed"] == pytest.approx(12 / 32)
    assert "No episode was lost" in page


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"sources": ["orders"]', '"sources": ["totals"]', "cycle, 'totals' → 'totals'"),
        ('"target": "orders"', '"target": "order"', "event 'bad-export' names 'order'"),
        ('"id": "scans",', '"id": "scans"', "line 10, column 24: is not valid JSON"),
    ],
)
def test_a_bad_file_gets_one_line_and_leaves_nothing(tmp_path, capsys, old, new, message):
    (file := tmp_path / "bad.json").write_text(EXAMPLE.read_text().replace(old, new))
    with pytest.raises(SystemExit, match="2"):
        main(["run", "withdrawal", "--scenarios", str(file), "--out", str(tmp_path / "run")])
    (line,) = capsys.readouterr().err.splitlines()
    assert str(file) in line
    assert message in line
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    "fields",
    [{"limit": 0}, {"prompts": ()}, {"prompts": ("named",) * 2}, {"width": 30}, {"epochs": 0}],
)
def test_bad_fields_are_named(fields):
    with pytest.raises(InputError, match=f"--{next(iter(fields))}"):
        Config(**fields)
