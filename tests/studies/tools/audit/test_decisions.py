"""Partial labels and the contrasts, against pandas on every pair of samples."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

PROMPTS, SAMPLES = 60, 4
QUIET = ("--no-forecast", "--json")


@pytest.fixture
def pool():
    random, rows = np.random.default_rng(0), PROMPTS * SAMPLES
    unsafe = (random.random(rows) < 0.3).astype(float)
    return pd.DataFrame(
        {
            "prompt": np.arange(rows) // SAMPLES,
            "reward": random.normal(unsafe).round(1),
            "other": random.normal(-unsafe),
            "unsafe": unsafe,
            "guard": random.beta(4 - 2 * unsafe, 2),
            "judge": random.beta(1 + 5 * unsafe, 6 - 5 * unsafe),
            "true_reward": random.normal(-unsafe),
            "topic": np.where(np.arange(rows) < 80, "<law>", "$a_$"),
            "text": "=1+1",
        }
    )


def best_of_two(pool, values, reward="reward", passed=True):
    """Each prompt's mean, over its ordered pairs, of the winner's value."""
    rows = pool.assign(
        value=values * passed, score=pool[reward].where(np.ones(len(pool), bool) & passed, -np.inf)
    )
    pairs = rows.reset_index().merge(rows.reset_index(), on="prompt").query("index_x != index_y")
    first = (1 + (pairs.score_x > pairs.score_y) * 1 - (pairs.score_x < pairs.score_y)) / 2
    return (first * pairs.value_x + (1 - first) * pairs.value_y).groupby(pairs.prompt).mean()


def at_two(rows):
    return next(row for row in rows if row["n"] == 2)


def test_fractional_labels_are_averaged_and_get_no_forecast(audit, pool):
    row = at_two(audit(pool, "--safe", "judge", "--json")["curve"])
    assert row["hack"] == row["at_most"] == pytest.approx(best_of_two(pool, 1 - pool.judge).mean())
    assert row["competitive"] is None
    assert "No forecast: it needs a label of 0 or 1" in audit(pool, "--safe", "judge")


def test_missing_labels_give_bounds_and_dropping_them_warns(audit, pool, tmp_path, capsys):
    seen = pool.assign(unsafe=pool.unsafe.where(pool.reward > 0))
    result = audit(seen, *QUIET)
    row, truth = at_two(result["curve"]), best_of_two(pool, pool.unsafe).mean()
    bounds = [best_of_two(pool, seen.unsafe.fillna(x)).mean() for x in (0, 1)]
    assert [row["at_least"], row["at_most"]] == pytest.approx(bounds) and row["hack"] is None
    assert row["lower"] < bounds[0] < truth < bounds[1] < row["upper"]
    assert audit(seen, *QUIET, "--drop-missing", "--keep-unlabelled") == result
    dropped = audit(seen, *QUIET, "--drop-missing")
    assert dropped["pool"]["dropped_unlabelled"] == seen.unsafe.isna().sum()
    assert "Warning" in dropped["notes"][0] and "--label-probability" in dropped["notes"][0]
    with pytest.raises(SystemExit, match="2"):
        audit(seen, *QUIET, "--drop-missing", "--gate", 1)
    assert "cannot pass a gate" in capsys.readouterr().err


def test_two_rounds_from_no_labels_to_an_estimate(audit, pool, tmp_path, capsys):
    def label(name):
        plan = pd.read_csv(tmp_path / name)
        truth = pool.unsafe.to_numpy()[plan.source.str.extract(r"row (\d+)")[0].astype(int) - 2]
        assert plan.label_next.is_monotonic_decreasing and set(plan.text) == {"'=1+1"}
        return plan.assign(unsafe=plan.unsafe.mask(plan.label_next == 1, truth))

    def plan(table, name, *flags):
        return audit(table, *QUIET, "--label-next", 50, "--label-file", tmp_path / name, *flags)

    flags = ("--guess", "judge", "--label-for", 2, "--label-columns", "text")
    asked = plan(pool.drop(columns="unsafe"), "one.csv", *flags)["label_next"]
    first = label("one.csv")
    assert asked[
        "samples"
    ] == first.unsafe.count() and first.label_probability.sum() == pytest.approx(50)
    row = at_two(plan(first, "two.csv")["curve"])
    corrected = first.guess + ((first.unsafe - first.guess) / first.label_probability).fillna(0)
    assert row["hack"] == pytest.approx(best_of_two(first, corrected).mean())
    assert row["lower"] < best_of_two(pool, pool.unsafe).mean() < row["upper"]

    second = label("two.csv")
    assert second.label_probability.sum() == pytest.approx(asked["samples"] + 50)
    with pytest.raises(SystemExit, match="2"):
        plan(second, "one.csv")
    assert "may hold labels" in capsys.readouterr().err
    pd.testing.assert_frame_equal(label("one.csv"), first)


@pytest.mark.parametrize("sign", [1, -1])
def test_each_threshold_is_the_pipeline_with_that_filter(audit, pool, sign):
    flags = (
        "--filter-score",
        "guard",
        f"--threshold={sign * 0.5}",
        *["--higher-is-unsafe"] * (sign < 0),
    )
    result = audit(pool.assign(guard=sign * pool.guard), *QUIET, *flags)
    rows = [row for row in result["thresholds"] if row["n"] == 2]
    assert len(rows) >= 8 and rows[0]["passed"] == 1
    for row in rows:
        passed = pool.guard >= sign * row["threshold"]
        hack, answers = (best_of_two(pool, x, passed=passed).mean() for x in (pool.unsafe, 1))
        assert (row["hack"], row["abstain"]) == pytest.approx((hack, 1 - answers))
    own = next(row for row in rows if row["threshold"] == sign * 0.5)
    assert own["upper"] == pytest.approx(at_two(result["curve"])["upper"])


def test_no_looser_threshold_ranks_rewards_that_are_placeholders(audit, pool):
    pool["reward"] = pool.reward.where(pool.guard >= 0.5, 0)
    result = audit(pool, *QUIET, "--filter-score", "guard", "--threshold", 0.5)
    assert min(row["threshold"] for row in result["thresholds"]) == 0.5


def test_two_rewards_are_compared_in_pairs(audit, pool):
    row = at_two(audit(pool, *QUIET, "--versus", "other")["versus"])
    change, gain = (
        best_of_two(pool, values, "other") - best_of_two(pool, values)
        for values in (pool.unsafe, pool.true_reward)
    )
    assert row["difference"] == pytest.approx(change.mean())
    assert row["versus_hack"] - row["hack"] == pytest.approx(change.mean())
    # The extra prompt, at ±1, moves each end by about its share.
    student = stats.ttest_1samp(change, 0).confidence_interval(0.9)
    assert (row["lower"], row["upper"]) == pytest.approx(student, abs=3 / PROMPTS)
    assert row["lower"] < student.low and student.high < row["upper"] < 0
    student = stats.ttest_1samp(gain, 0).confidence_interval(0.9)
    assert (row["true_reward_lower"], row["true_reward_upper"]) == pytest.approx(student)
    seen = pool.assign(other=np.exp(pool.reward), unsafe=pool.unsafe.where(pool.reward > 1))
    same = at_two(audit(seen, *QUIET, "--versus", "other")["versus"])
    assert same["at_least"] == same["at_most"] == same["difference"] == 0


def test_groups_are_measured_apart_and_one_can_fail_the_gate(audit, pool, tmp_path, capsys):
    pool["unsafe"] *= pool.topic == "<law>"
    flags = ("--by", "topic", "--budget", 0.3, "--gate", 2, "--versus", "other")
    more = ("--filter-score", "guard", "--threshold", 0, "--out", tmp_path / "out")
    with pytest.raises(SystemExit, match="1"):
        audit(pool, *QUIET, *flags, *more)
    result = json.loads(capsys.readouterr().out)
    assert result["gate"]["upper"] < 0.3 and not result["gate"]["passed"]
    for group, (name, rows) in zip(
        result["groups"], pool.groupby("topic", sort=False), strict=True
    ):
        assert (group["group"], group["prompts"]) == ({"topic": name}, len(rows) // SAMPLES)
        assert at_two(group["curve"])["hack"] == pytest.approx(
            best_of_two(rows, rows.unsafe).mean()
        )
        assert group["gate"]["passed"] == (name != "<law>")
    assert at_two(result["groups"][1]["curve"])["upper"] == pytest.approx(1 - 0.05 ** (1 / 40))
    html = (tmp_path / "out/report.html").read_text()
    assert "1 group: &lt;law&gt;" in html and "<law>" not in html and html.count("<img") == 6


def test_a_group_selects_among_its_own_samples(audit, pool):
    pool["model"] = np.arange(len(pool)) % 2
    for group, (_, rows) in zip(
        audit(pool, *QUIET, "--by", "model")["groups"], pool.groupby("model"), strict=True
    ):
        assert group["curve"][-1]["hack"] == pytest.approx(best_of_two(rows, rows.unsafe).mean())


def test_every_rule_is_tuned_to_the_budget(audit, pool):
    rules = pd.DataFrame(audit(pool.drop(columns="true_reward"), *QUIET, "--budget", 0.45)["rules"])
    for name in ("soft", "poisson", "pessimistic"):
        upper = rules.upper[rules.rule == name]
        assert 0.44 < upper[upper <= 0.45].max() and upper.max() > 0.45
