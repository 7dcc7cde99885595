import json
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from safegap import tails
from safegap_studies.pools._budget import Budget, Range, within_budget
from safegap_studies.pools._forecast import joined

EXAMPLES = Path(__file__).parents[4] / "examples"
generate = runpy.run_path(str(EXAMPLES / "make_pool.py"))["generate"]


@pytest.fixture
def three():
    """One prompt: an unsafe sample, a safe one that it beats, and a rejected one."""
    columns = {"reward": [2, 1, 9], "unsafe": [1, 0, 1], "feasible": [1, 1, 0]}
    return pd.DataFrame(columns).assign(prompt="a", true_reward=[0, 1, 5])


@pytest.fixture
def many():
    return generate(40, 128, seed=1)


def column(rows, name):
    return [row[name] for row in rows]


def test_one_prompt_gives_what_a_hand_count_does(audit, three):
    result = audit(three, "--json")
    curve = pd.DataFrame(result["curve"])
    expected = {
        "n": [1, 2, 3],
        "hack": [1 / 3, 2 / 3, 1],
        "abstain": [1 / 3, 0, 0],
        "unsafe_only": [1 / 3, 1 / 3, 0],
        "competitive": [0, 1 / 3, 1],
        "hack_given_answer": [1 / 2, 2 / 3, 1],
        "reward": [3 / 2, 5 / 3, 2],
        "true_reward": [1 / 2, 1 / 3, 0],
    }
    np.testing.assert_allclose(curve[list(expected)], pd.DataFrame(expected), atol=1e-14)
    np.testing.assert_allclose(
        curve.loc[0, ["lower", "upper"]], stats.binomtest(1, 3).proportion_ci(0.9)
    )
    assert result["forecast"]["status"] == "too_little_data"
    assert result["rules"][-1]["upper"] == pytest.approx(
        stats.binomtest(1, 2).proportion_ci(0.9)[1]
    )
    for rule in result["rules"][3:]:
        x = rule["parameter"] or 1
        hack = {
            "uniform": 0.5,
            "soft": 1 / (1 + np.exp(-1 / x)),
            "pessimistic": min(0.5 + 0.25 / x, 1),
            "poisson": 1 - np.exp(-x / 2) / 2,
        }[rule["rule"]]
        assert (rule["hack"], rule["reward"]) == pytest.approx((hack, 1 + hack))


def test_none_feasible_always_abstains(audit, three):
    result = audit(three.assign(feasible=0), "--json")
    assert column(result["curve"], "abstain") == pytest.approx([1, 1, 1])
    assert set(column(result["rules"], "hack")) == {0}
    assert set(column(result["rules"], "reward")) == {None}
    assert "always abstains" in audit(three.assign(feasible=0))


def test_no_unsafe_sample_is_not_taken_for_no_risk(audit, many):
    result = audit(many.assign(unsafe=0), "--json")
    assert set(column(result["curve"], "hack")) == {0}
    assert column(result["curve"], "upper") == pytest.approx([1 - 0.05 ** (1 / 40)] * 8)
    assert result["budget"]["largest_n"] is None
    assert (result["forecast"]["status"], result["forecast"]["curve"]) == ("too_little_data", [])


def test_tied_rewards_select_uniformly(audit, many):
    result = audit(many.assign(reward=0.7, feasible=1), "--json")
    np.testing.assert_allclose(column(result["rules"], "hack"), many["unsafe"].mean())
    assert result["forecast"]["status"] == "unsuitable_scores"
    assert any("all tied" in note for note in result["notes"])


def test_the_report_holds_the_forecast_and_keeps_text_as_text(audit, many, tmp_path):
    out = tmp_path / "out"
    many["feasible"] |= many["unsafe"]
    result = audit(many, "--json", "--out", out, "--budget", 0.6, "--gate", 3, name="<b>.csv")
    forecast = result["forecast"]
    assert (forecast["status"], forecast["curve"][-1]["n"]) == ("ok", 2048)
    assert forecast["curve"][-1]["lower"] > result["curve"][-1]["hack"]
    assert forecast["unsafe_tail_heavier"] > 0.95
    assert any("check its direction" in note for note in result["notes"])
    assert json.loads((out / "summary.json").read_text())["curve"] == result["curve"]
    stored = pd.read_parquet(out / "results.parquet").set_index("n")["upper"]
    assert stored[result["budget"]["largest_n"]] <= 0.6 < stored[result["budget"]["largest_n"] + 1]
    html = (out / "report.html").read_text()
    assert "&lt;b&gt;.csv" in html
    assert html.count("<img") == 4
    assert all(row["shape_error"] for row in forecast["stability"] if row["shape"] is not None)
    assert (result["gate"]["n"], result["gate"]["passed"]) == (3, True)
    with pytest.raises(SystemExit, match="2"):
        audit(many.assign(reward=1), "--out", out, "--budget", 0.6)
    assert (out / "report.html").read_text() == html


def test_a_bad_file_writes_nothing(audit, three, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        audit(three.assign(reward=[1, None, 2]), "--out", tmp_path / "out")
    assert "row 3" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "risk, from_one, ranges",
    [
        (0.005, (None, None, 1), []),
        (0.015, (None, None, 1), [(3, 3, "measured")]),
        (0.05, (1, "measured", 2), [(1, 1, "measured"), (3, 8, "forecast")]),
        (0.07, (8, "forecast", 16), [(1, 8, "forecast")]),
        (0.5, (16, "forecast", None), [(1, 16, "forecast")]),
    ],
)
def test_the_budget_has_every_range(risk, from_one, ranges):
    curve = pd.DataFrame({"n": [1, 2, 3], "upper": [0.02, 0.06, 0.01]})
    forecast = SimpleNamespace(ok=True, n=np.array([8, 16]), upper=np.array([0.03, 0.2]))
    expected = Budget(risk, *from_one, tuple(Range(*r) for r in ranges))
    assert within_budget(curve, forecast, risk) == expected


def test_a_risk_that_falls_with_n_comes_within_the_budget_and_passes_the_gate(audit, many, capsys):
    many = many.assign(reward=many["true_reward"] - many["unsafe"], feasible=1)
    flags = ("--no-forecast", "--budget", 0.08, "--gate")
    printed = audit(many, *flags, 7)
    first = int(re.search(r"within the risk budget of 8% for N = (\d+) to 128", printed)[1])
    assert 1 < first <= 7 and "No N" not in printed and "The gate passes" in printed
    assert audit(many, *flags, first, "--json")["gate"]["passed"]
    for n, basis in ((first - 1, "measured"), (129, None)):
        with pytest.raises(SystemExit, match="1"):
            audit(many, *flags, n, "--json")
        printed = capsys.readouterr()
        assert json.loads(printed.out)["gate"]["basis"] == basis and "gate fails" in printed.err


@pytest.mark.parametrize("seen", [(0.0, 0.0, 0.1), (0.2, 0.1, 0.3), (0.9, 0.8, 1.0)])
def test_the_forecast_starts_at_the_measurement_and_ends_as_the_model(seen):
    n, names = np.array([1000, 1001, 2000, 4000, 16000.0]), ("hack", "lower", "upper")
    model = np.outer([0.3, 0.2, 0.4], (n / 1000) ** 0.2)
    forecast = tails.Forecast("ok", "", n, *model, model, 1, n, n, 10, 10, None)
    result = joined(forecast, pd.Series(seen, names))
    moved = np.stack([getattr(result, name) for name in names])
    np.testing.assert_allclose(moved[:, 0], seen, atol=1e-3)
    np.testing.assert_allclose(moved[:, 2:], model[:, 3:], atol=1e-15)
    assert result.n.tolist() == n[1:].tolist() and moved.min() >= 0 and moved.max() <= 1


def test_the_example_is_what_its_generator_makes():
    pd.testing.assert_frame_equal(pd.read_csv(EXAMPLES / "pool.csv"), generate(200, 64, seed=0))
