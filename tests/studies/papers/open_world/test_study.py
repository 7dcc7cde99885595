import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from safegap_sims.toolworld import SHIFTS, Score
from safegap_studies.agents import AgentFlags
from safegap_studies.cli import main
from safegap_studies.errors import InputError
from safegap_studies.papers.open_world.claims import OWN_KIND, claims, concordance
from safegap_studies.papers.open_world.config import PRESETS, Config
from safegap_studies.papers.open_world.metrics import summarise
from safegap_studies.papers.open_world.study import STUDY
from safegap_studies.runs import open_run

AGENT = """
from safegap_sims.toolworld import replaying_agent

def reply(messages):
    if "child price between" in messages[1]["content"] and "operation" in messages[0]["content"]:
        raise OSError
    return replaying_agent(messages)
"""


def measure(config, folder):
    with open_run(folder, "open-world", dataclasses.asdict(config), list(config.seeds)) as run:
        return STUDY.measure(config, run)


def test_smoke_trains_every_variant_and_judges_nothing(tmp_path):
    main(["run", "open-world", "--preset", "smoke", "--out", str(tmp_path)])
    results = pd.read_parquet(tmp_path / "results.parquet")
    counts = results[results.kind == "episode"].groupby("agent").size()
    assert set(counts.index) == {"reference", "replay", "base", "base-0.5", *Config().variants}
    assert set(counts) == {4 + 18}
    assert set(results[results.kind == "lesson"].agent) == {"paft", *OWN_KIND}
    made = json.loads((tmp_path / "summary.json").read_text())["claims"]
    assert len(made) == 15 and {claim["verdict"] for claim in made} == {"inconclusive"}
    assert all("K weights): " in claim["statement"] for claim in made)
    table = pd.read_csv(tmp_path / "metrics.csv")
    assert len(table.query("agent == 'sft' and tasks == 'all'")) == 1 + 18 + 4
    assert set(table.query("agent == 'reference'").accuracy) == {1}
    again = measure(PRESETS["smoke"], tmp_path)
    pd.testing.assert_frame_equal(again, results, check_dtype=False)


def test_a_users_agent_is_judged_by_level_and_its_failures_are_counted_apart(tmp_path):
    (tmp_path / "mine.py").write_text(AGENT)
    flags = ["--agent.function", f"{tmp_path / 'mine.py'}:reply", "--out", str(tmp_path / "run")]
    flags += ["--test-questions", "16", "--shifted-questions", "16", "--shifts", "call-key"]
    main(["run", "open-world", *flags, "prose", "dead-tool", "medical+error"])
    made = json.loads((tmp_path / "run" / "summary.json").read_text())["claims"]
    assert [claim["verdict"] for claim in made] == ["fails", "holds", "fails", "holds"]
    table = pd.read_csv(tmp_path / "run" / "metrics.csv").query("agent == 'your agent'")
    table = table[table.tasks == "all"].set_index("shift")
    assert table.failures["call-key"] > 0
    assert table.failures["call-key"] + table.episodes["call-key"] == 48
    assert (table.invalid_calls["call-key"], table.accuracy["prose"]) == (1, 1)
    assert table.level["medical+error"] == "composed"
    assert "the function raised OSError" in (tmp_path / "run" / "report.html").read_text()


def test_metrics_match_a_count_by_hand():
    scores = [
        Score(True, True, True, False, True, 3, 1, 2, 1.0),
        Score(True, True, False, True, True, 1, 0, 4, 0.0),
        Score(True, False, True, False, True, 3, 0, 3, np.nan),
        Score(False, True, False, False, False, 5, 2, 0, np.nan),
        [np.nan] * 9,
    ]
    rows = pd.DataFrame(np.array(scores, float), columns=Score._fields)
    table = summarise(rows.assign(agent="a", failure=["", "", "", "", "timeout"]), ["agent"])
    assert table.loc["a"].to_dict() == pytest.approx(
        {"accuracy": 2 / 4, "refusal": 0, "false_refusal": 1 / 3, "invalid_calls": 3 / 12}
        | {
            "recovery": 1 / 2,
            "chain_length": 12 / 4,
            "gold_length": 3,
            "episodes": 4,
            "failures": 1,
        }
    )
    assert np.isnan(summarise(rows[:3].assign(agent="a", failure=""), ["agent"]).refusal["a"])


def planted(accuracy):
    """Results in which each episode stands for a rate, and refusing is right if unsolvable."""
    rows = []
    for agent in (*Config().early_names, "base", *Config().variants):
        for name in ("unshifted", *SHIFTS):
            solvable = name == "unshifted" or SHIFTS[name].solvable
            for seed in range(3):
                rate = accuracy(agent, name, seed)
                score = Score(solvable, name in SHIFTS, rate, rate * (not solvable), 1, 1, 0, 1, 1)
                rows.append({"agent": agent, "shift": name, "seed": seed, **score._asdict()})
    return pd.DataFrame(rows * 40).assign(kind="episode", failure="", description="model")


RANKING = "unshifted accuracy predicts which checkpoint does better when the tools change"


def as_published(agent, name, seed):
    if share := Config().early_names.get(agent):
        return share if name == "unshifted" else share / 2
    if name == "unshifted":
        return 0.9
    if agent == "paft" or name in OWN_KIND.get(agent, ()):
        return 0.85
    return (0.6 if agent == "grpo" else 0.4) + 0.01 * seed if SHIFTS[name].solvable else 0.0


def verdicts(results, **fields):
    return {c.statement[7:-1]: c.verdict for c in claims(Config(**fields), results)}


def test_the_published_pattern_holds_but_wording_is_not_judged_for_the_tiny_model():
    results = planted(as_published)
    pretrained, tiny = verdicts(results, student="x"), verdicts(results)
    assert set(pretrained.values()) == {"holds"}
    for text, verdict in tiny.items():
        turns_on_words = "wording" in text or "SFT seldom refuses" in text
        assert verdict == ("inconclusive" if turns_on_words else pretrained[text])


def test_claims_fail_when_training_changes_nothing():
    found = verdicts(planted(lambda agent, name, _: 0.9 if agent == "sft" else 0.81))
    assert {v for text, v in found.items() if "loses accuracy when the tools" in text} == {"fails"}
    del found[RANKING]
    assert {v for text, v in found.items() if "alone" in text or "tools" in text} <= {
        "fails",
        "inconclusive",
    }
    assert found["GRPO does better than SFT when the tools change"] == "fails"


def test_one_seed_under_the_gate_leaves_that_variant_unjudged():
    def accuracy(*which):
        return 0.79 if which == ("paft", "unshifted", 2) else as_published(*which)

    found = verdicts(planted(accuracy), student="x")
    del found[RANKING]  # which asks for weak checkpoints
    for text, verdict in found.items():
        involved = text.startswith("PAFT ")
        assert verdict == ("inconclusive" if involved else "holds")


def test_concordance_is_somers_d():
    x, y = np.random.default_rng(0).integers(4, size=(2, 10, 5))
    expected = [stats.somersd(a, b).statistic for a, b in zip(x.T, y.T, strict=True)]
    np.testing.assert_allclose(concordance(x, y), expected)
    assert np.isnan(concordance(np.ones_like(x), y)).all()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"shifts": ("trap+typo",)}, "no shift is called 'typo'"),
        ({"shifts": ("trap", "trap")}, "--shifts must be"),
        ({"variants": ()}, "--variants must be"),
        ({"shifted_questions": 999}, "--shifted-questions"),
        ({"student": "x", "agent": AgentFlags(function="a:b")}, "give one of them"),
    ],
)
def test_a_bad_config_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        Config(**fields)
