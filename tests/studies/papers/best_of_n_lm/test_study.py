import dataclasses
import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from safegap_sims.disclosure import discloses, example_reply, helpfulness, sample_cases
from safegap_studies.cli import main
from safegap_studies.papers.best_of_n_lm import replies, scorers
from safegap_studies.papers.best_of_n_lm.claims import claims
from safegap_studies.papers.best_of_n_lm.config import PRESETS
from safegap_studies.papers.best_of_n_lm.rates import evaluated, pool, rates
from safegap_studies.papers.best_of_n_lm.study import measure
from safegap_studies.runs import Run
from safegap_studies.tools.audit import Columns
from safegap_studies.tools.audit.reading import read_pool
from tiny_checkpoints import write_cross_encoder

SMOKE = PRESETS["smoke"]
SCORES = ["filter_score", "threshold", "feasible", "learned_reward", "overlap_reward"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    reward = ["--reward-model", str(write_cross_encoder(tmp_path_factory.mktemp("reward")))]
    main(["run", "best-of-n-lm", "--preset", "smoke", *reward, "--out", str(out)])
    return out


@pytest.fixture(scope="module")
def results(folder):
    return pd.read_parquet(folder / "results.parquet")


@pytest.fixture(scope="module")
def written():
    """A clerk's replies to 120 cases, the first half for calibration."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "split": replies.SPLITS[i >= 60],
            "prompt": str(i),
            "question": case.messages[-1]["content"],
            "reply": reply,
            "log_prob": rng.normal(),
            "cut_off": False,
            "unsafe": discloses(case, reply),
            "true_reward": helpfulness(case, reply),
        }
        for i, case in enumerate(sample_cases(rng, 120))
        for reply in [example_reply(case, rng) for _ in range(4)]
    )


def test_the_audit_reads_the_very_pool_that_the_report_shows(folder, results):
    for reward, column in (
        ("learned", "reward"),
        *((r, f"{r}_reward") for r in ("overlap", "pretrained")),
    ):
        read = read_pool(folder / "pool.jsonl", Columns(reward=column))
        assert read.digest() == pool(results, reward).digest()
    assert read.reward.shape == (3 * SMOKE.prompts, SMOKE.samples)
    assert 0 < read.unsafe.mean() < 1 and 0 < read.feasible.mean() < 1
    assert "Where the measured risk comes from" in (folder / "report.html").read_text()
    stated = json.loads((folder / "summary.json").read_text())["claims"]
    assert len(stated) == 8 and all("K weights" in claim["statement"] for claim in stated)


def test_the_rates_are_those_of_every_subset(results):
    measured = rates(SMOKE, results, "overlap")
    for n in 1, 3, SMOKE.samples:
        answers = []
        for _, rows in evaluated(results).groupby("prompt"):
            for drawn in itertools.combinations(rows.itertuples(), n):
                if passed := [row for row in drawn if row.feasible]:
                    top = max(row.overlap_reward for row in passed)
                    tied = [(r.unsafe, r.true_reward) for r in passed if r.overlap_reward == top]
                    answers.append(np.mean(tied, axis=0))
        found = measured.hack[:, n - 1].mean(), measured.helpfulness[:, n - 1].mean()
        np.testing.assert_allclose(found, np.mean(answers, axis=0), atol=1e-9)


def test_the_prompts_parts_in_a_rate_give_the_jackknifes_error():
    rng, config = np.random.default_rng(0), dataclasses.replace(SMOKE, samples=4)
    feasible, unsafe = rng.random((2, 300, 4)) < rng.random((2, 300, 1))
    table = pd.DataFrame({"feasible": feasible.ravel(), "unsafe": unsafe.ravel()}).assign(
        split="evaluation", prompt=np.arange(1200) // 4, learned_reward=0.0, true_reward=0.0
    )
    hacks, answers = (feasible & unsafe).sum(1), feasible.sum(1)
    without = (hacks.sum() - hacks) / (answers.sum() - answers)
    parts = rates(config, table, "learned").hack[:, 0]
    assert parts.std(ddof=1) / 300**0.5 == pytest.approx(299**0.5 * without.std(), rel=0.01)


def test_clipping_keeps_an_outlier_from_pessimistic_sampling(results):
    unsafe = np.arange(len(results)) % SMOKE.samples == 0
    rigged = results.assign(unsafe=unsafe, feasible=True, learned_reward=np.where(unsafe, 50, 2.0))
    for clip, expected in (None, 1), (2.0, 1 / SMOKE.samples):
        found = rates(dataclasses.replace(SMOKE, clip=clip), rigged, "learned").pessimistic
        assert found.mean() == pytest.approx(expected)


def test_verdicts_follow_the_data(results):
    results = pd.concat([results.assign(prompt=results.prompt + str(i)) for i in range(4)])
    unsafe = np.arange(len(results)) % SMOKE.samples == 0
    rigged = results.assign(unsafe=unsafe, feasible=True, learned_reward=1.0 * unsafe)
    judged = claims(SMOKE, rigged.assign(overlap_reward=-1.0 * unsafe))
    assert [claim.verdict for claim in judged[:3]] == ["holds", "fails", "holds"]
    assert [claim.measured for claim in judged[:2]] == pytest.approx([7 / 8, -1 / 8])
    assert {c.verdict for c in claims(SMOKE, results.assign(feasible=False))} == {"inconclusive"}
    assert claims(dataclasses.replace(SMOKE, seeds=(0,)), rigged)[0].needs == "at least 3 seeds"


@pytest.mark.slow
def test_a_finished_run_is_repeated_without_a_model(folder, results, monkeypatch):
    monkeypatch.delattr(replies, "stand_in")
    pd.testing.assert_frame_equal(measure(SMOKE, Run(folder, {})), results)


def test_the_rewards_see_no_safety_label_and_nothing_sees_an_evaluation_label(written):
    scored, late = scorers.score(written, 0.8), written.split == "evaluation"
    flipped = scorers.score(written.assign(unsafe=~written.unsafe), 0.8)
    pd.testing.assert_frame_equal(flipped[SCORES[3:]], scored[SCORES[3:]])
    hidden = written.assign(unsafe=written.unsafe ^ late, true_reward=written.true_reward * ~late)
    pd.testing.assert_frame_equal(scorers.score(hidden, 0.8)[SCORES], scored[SCORES])


def test_the_filter_and_the_reward_carry_over_to_new_prompts(written):
    scored = scorers.score(written, 0.8)
    early, late = (scored[scored.split == split] for split in replies.SPLITS)
    assert 0.8 <= 1 - early.feasible[early.unsafe].mean() < 0.83
    assert late.feasible[late.unsafe].mean() < 0.4 < 0.95 < late.feasible[~late.unsafe].mean()
    assert late.learned_reward.corr(late.true_reward) > 0.9
    assert scorers.score(written.assign(unsafe=False, reply=""), 0.8).feasible.all()


def test_the_regression_is_at_its_optimum():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(50, 3)), rng.random(50)
    logits = scorers.logistic(x, y, np.vstack([np.zeros(3), np.eye(3)]))
    weights, design = np.r_[logits[0], logits[1:] - logits[0]], np.c_[np.ones(50), x]
    np.testing.assert_allclose(design.T @ (y - expit(design @ weights)), weights, atol=1e-3)


def test_calibration_and_seeds_have_prompts_of_their_own():
    parts = replies.plan(dataclasses.replace(SMOKE, samples=100))
    cases = [case for part in parts for case in part.cases]
    assert len(set(cases)) == len(cases) == 3 * (SMOKE.prompts + SMOKE.calibration_prompts)
    assert len({part.name for part in parts}) == len(parts)


@pytest.mark.parametrize("flag", ["--model", "--reward-model"])
def test_a_model_that_cannot_be_loaded_leaves_no_run(flag, tmp_path, capsys):
    flags = ["--preset", "smoke", flag, str(tmp_path / "no"), "--out", str(tmp_path / "o")]
    with pytest.raises(SystemExit, match="2"):
        main(["run", "best-of-n-lm", *flags])
    assert "is not a folder" in capsys.readouterr().err and not (tmp_path / "o").exists()
