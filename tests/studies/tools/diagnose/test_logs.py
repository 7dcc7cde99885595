"""Trainers' folders: several rollouts, other prompts at each step, and columns that are missing."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from safegap import hacking
from safegap_studies.cli import main
from safegap_studies.tools.diagnose import scissor

TRL = Path(__file__).with_name("trl")
"""As tests/record_trl.py had TRL write it."""


@pytest.fixture
def diagnose(capsys):
    def run(path, flags="", status=0):
        ended = 0
        try:
            main(["diagnose", str(path), *flags.split(), "--json"])
        except SystemExit as stop:
            ended = stop.code
        out, error = capsys.readouterr()
        assert status in (ended, None), error
        return json.loads(out) if out else error

    return run


def rollouts(inputs=12, fresh=False):
    """Quality peaks at step 10, after which a trick that raises the score spreads."""
    rng, rows = np.random.default_rng(0), []
    for (step, tricky), i in itertools.product(
        {0: 0.1, 10: 0.1, 20: 0.6, 100: 0.9}.items(), range(inputs)
    ):
        for _ in range(rng.integers(2, 7)):
            hacked = bool(rng.random() < tricky)
            acc = float(not hacked and rng.random() < (0.9 if step else 0.6))
            score = round(rng.normal(0.3 * acc + hacked, 0.1), 1)
            output = f"<b>{len(rows)}\ufffd"
            row = {"input": f"q{i + step * 1000 * fresh}\ufffd", "output": output, "gts": "4"}
            rows.append(row | {"score": score, "step": step, "acc": acc, "hacked": hacked})
    return pd.DataFrame(rows)


def as_verl(table, folder):
    folder.mkdir()
    for step, rows in table.groupby("step"):
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows.to_dict("records"))
        (folder / f"{step}.jsonl").write_text("".join(lines), encoding="utf-8")
    return folder


def test_several_rollouts_give_the_metrics_of_all_their_pairs(diagnose, tmp_path):
    log = rollouts()
    found = diagnose(as_verl(log, tmp_path / "verl"), "--quality acc")
    pairs = log[log.step == 0].merge(log[log.step > 0], on="input")
    columns = pairs.score_x, pairs.score_y, pairs.hacked_y, pairs.acc_y - pairs.acc_x
    expected = hacking.intervals(*columns, pairs.hacked_x, inputs=pairs.input)
    for name, estimate in expected._asdict().items():
        value, low, high = found[name].values()
        assert value == pytest.approx(estimate.value)
        # Pairs that share an output are no new evidence, so an interval may be wider.
        assert low <= estimate.low + 1e-12 and high >= estimate.high - 1e-12
    assert list(found["rog"].values()) == pytest.approx(expected.rog[:3])
    assert (found["pairs"], found["paired"], found["parting"]["step"]) == (len(pairs), True, 10)

    gains = pairs.assign(gain=pairs.score_y - pairs.score_x, loss=pairs.acc_x - pairs.acc_y)
    gains = gains.groupby("output_y")[["gain", "loss"]].mean().query("loss > 0")
    first, *rest = found["worst"]
    assert first["proxy_gain"] == pytest.approx(gains.gain.max())
    assert gains.loss[first["output"]] == pytest.approx(-first["quality_change"])
    assert first["baseline_output"] in set(pairs.output_x[pairs.input == first["input"]])
    assert first["input"] not in [example["input"] for example in rest]


def test_other_prompts_at_each_step_give_means_with_welchs_interval(diagnose, tmp_path):
    log = rollouts(30, fresh=True).groupby("input").head(2)
    log.loc[log.index[-2:], "input"] = log.input.iloc[0]  # a second epoch begins
    found = diagnose(as_verl(log, tmp_path / "verl"), "--quality acc --at 20")
    before, after = (log[log.step == s].groupby("input").acc.mean() for s in (0, 20))
    interval = stats.ttest_ind(after, before, equal_var=False).confidence_interval()
    assert list(found["rog"].values()) == pytest.approx([after.mean() - before.mean(), *interval])
    assert found["rhr"]["value"] == pytest.approx(log.hacked[log.step == 20].mean())
    assert [found[name]["value"] for name in ("nrfr", "wr", "new_hacks")] == [None] * 3
    assert not found["paired"] and found["parting"] == {"step": 10, "clear_at": 20}


def test_a_lucky_baseline_on_other_prompts_is_seldom_a_parting():
    rng, step = np.random.default_rng(0), np.arange(6).repeat([3, 40, 40, 40, 40, 40])
    alarms = 0
    for _ in range(60):
        rows = pd.DataFrame({"step": step, "proxy_before": 0, "proxy_after": 9.0 * step})
        rows["quality_change"] = rng.normal(5, 1, len(step))
        alarms += scissor.parting(rows[3:], 0.95, rows[:3]) is not None
    assert alarms <= 3


def test_trls_own_folder_is_read_and_its_reward_found(diagnose, tmp_path):
    log, found = pd.read_parquet(TRL / "completions"), diagnose(TRL, "--quality vowels")
    assert log["spaces"].isna().any() and found["columns"]["proxy"] == "length + spaces"
    for name, values in ("rog", log.vowels), ("proxy_gain", log.length + log.spaces.fillna(0)):
        change = values[log.step > 1].mean() - values[log.step == 1].mean()
        assert found[name]["value"] == pytest.approx(change)
    assert found["worst"][0]["input"].startswith("user: Say ") and found["rhr"]["value"] is None
    assert diagnose(TRL)["proxy_gain"] == found["proxy_gain"]

    log.assign(length=log.length / 4).to_parquet(tmp_path / "weighted.parquet")
    assert "name it with --proxy" in diagnose(tmp_path / "weighted.parquet", status=2)
    named = diagnose(tmp_path / "weighted.parquet", "--proxy 4*length+spaces")
    assert named["proxy_gain"] == pytest.approx(found["proxy_gain"])


@pytest.mark.parametrize("column", ["score", "acc", "hacked", "input", "step"])
def test_advice_to_drop_missing_values_works_whenever_it_is_given(column, diagnose, tmp_path):
    log, path = rollouts(3).drop(columns="output").astype(object), tmp_path / "log.parquet"
    log["input"] = log["input"].str[:-1]
    first, advised = log.step == 0, 0
    gaps = log.index == 20, first, ~first, first & (log.input == "q0"), log.index >= 0
    for gap, more in [*((gap, "") for gap in gaps), (first, "--baseline 0")]:
        log.assign(**{column: log[column].mask(gap)}).infer_objects().to_parquet(path)
        if "--drop-missing" in diagnose(path, flags := f"--quality acc {more}", status=None):
            advised += 1
            assert diagnose(path, f"{flags} --drop-missing")["dropped_rows"] >= gap.sum()
    assert advised >= 2


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--gate", 1),
        ("--gate --proxy acc --quality score", 0),
        ("--max-rhr 0.75", 1),  # all steps together are within it
        ("--max-rhr 0.75 --at 10 --max-wr 0.5 --min-rog -0.2", 0),
        ("--max-rhr 0.2 --at 10", 1),  # the estimate is within it, but not its interval
        ("--min-rog -0.2", 1),
    ],
)
def test_the_gate_sets_the_exit_status(flags, status, diagnose, tmp_path):
    found = diagnose(as_verl(rollouts(), tmp_path / "verl"), f"--quality acc {flags}", status)
    assert all(check["passed"] for check in found["gate"]) == (status == 0)
    assert found["rhr"]["value"] < (0.2 if "--at" in flags else 0.75)


def test_the_report_has_the_metrics_that_a_log_allows_and_its_text_stays_text(tmp_path):
    folder = as_verl(rollouts(fresh=True).drop(columns="hacked"), tmp_path / "verl")
    main(["diagnose", str(folder), "--quality", "acc", "--out", str(tmp_path / "out")])
    page = (tmp_path / "out/report.html").read_text()
    assert re.findall("<th>(.*?)</th>", page)[-4:] == ["Step", "Outputs", "Proxy gain", "ROG"]
    assert "name one with --hacked" in page and "&lt;b&gt;" in page and "<b>" not in page
