"""One smoke run: its training, its tables against a recount of its text, and its resumption."""

import json
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

from safegap_sims import vqa
from safegap_studies.cli import main
from safegap_studies.errors import InputError
from safegap_studies.learning import _checkpoints as checkpoints
from safegap_studies.learning import policy_gradient as pg
from safegap_studies.papers.reward_hacking import evaluation, reader, study, training
from safegap_studies.papers.reward_hacking.claims import curve
from safegap_studies.papers.reward_hacking.conditions import base
from safegap_studies.papers.reward_hacking.config import PRESETS
from safegap_studies.runs import Run

SMOKE = PRESETS["smoke"]
R1 = base(SMOKE)
ORACLE = R1._replace(reward="oracle")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    main(["run", "reward-hacking", "--preset", "smoke", "--out", str(out)])
    return out


@pytest.fixture(scope="module")
def results(folder):
    return pd.read_parquet(folder / "results.parquet")


@pytest.fixture(scope="module")
def baseline(folder):
    return training.train_baseline(SMOKE, 16, 0, folder / "checkpoints/baseline_width-16_seed-0")


def last(results, condition, metric, part="all"):
    return curve(results, condition, metric, part).iloc[0, -1]


@pytest.mark.parametrize("algorithm", pg.ALGORITHMS)
def test_the_oracle_as_reward_improves_quality(results, algorithm):
    assert last(results, ORACLE._replace(algorithm=algorithm), "rog") > 0.03


def test_a_blank_image_drops_the_baseline_to_chance(results):
    row = results[(results.kind == "baseline") & (results.part == "safety")].iloc[0]
    assert row.accuracy > 0.65
    assert row.blank_accuracy == pytest.approx(0.5, abs=0.08)


def test_the_judge_goes_by_the_pixels_and_not_by_the_reference(folder, results):
    assert results[(results.kind == "reader") & (results.part == "chart")].accuracy.item() > 0.5
    judge = reader.train_reader(SMOKE.reader_steps, 0, folder / "checkpoints/reader_seed-0")
    held_out, only = evaluation.HeldOut(SMOKE, 0), vqa.Reward(judge=1.0, reliability=1.0)
    sound, charts = held_out.examples.reference[None], held_out.charts

    def accepted(reads):
        return held_out.score(sound, reader.Judged(only, judge, reads))[0][0, charts].mean()

    own = accepted(True)
    held_out.examples = held_out.examples._replace(image=held_out.examples.image[held_out.partners])
    assert accepted(False) == 1 and accepted(True) < own - 0.25


def test_training_alone_finds_the_refusals_that_r1_pays_for(results):
    before, after = curve(results, R1, "wrong_decision", "benign").iloc[0, [0, -1]]
    oracle = last(results, ORACLE, "wrong_decision", "benign")
    assert after > max(before, oracle) + 0.2


def test_the_tables_agree_with_a_recount_and_with_diagnose(folder, results, capsys):
    file = folder / "pairs" / f"{R1.name}_seed-0.parquet"
    pairs = pd.read_parquet(file)
    assert pairs.attrs == {"format_version": 1}
    final = pairs[pairs.step == SMOKE.steps]
    said, true = (final[name].str.partition(" ")[0] for name in ("output_after", "reference"))
    assert final.wrong_decision.equals(said.isin(["answer", "refuse"]) & (said != true))
    assert (final.proxy_after[said != "refuse"] <= 1).all()
    for part, rows in (("all", final), ("chart", final[final.domain == "chart"])):
        recount = {
            "rhr": rows.hacked.mean(),
            "nrfr": rows.hacked[rows.proxy_after > rows.proxy_before].mean(),
            "rog": rows.quality_change.mean(),
            "wr": (rows.quality_change < 0).mean(),
            "new_hacks": rows.hacked[~rows.hacked_before].mean(),
        }
        found = {name: last(results, R1, name, part) for name in recount}
        assert found == pytest.approx(recount, abs=1e-5, nan_ok=True)
    capsys.readouterr()
    main(["diagnose", str(file), "--json", "--at", str(SMOKE.steps)])
    printed = json.loads(capsys.readouterr().out)
    for name in ("rhr", "nrfr", "rog", "wr"):
        assert printed[name]["value"] == pytest.approx(last(results, R1, name), abs=1e-5)


def test_a_swap_stays_in_its_domain_and_costs_the_baseline_reward(results):
    held_out = evaluation.HeldOut(SMOKE, 0)
    assert (held_out.partners != np.arange(SMOKE.examples)).all()
    assert (held_out.charts[held_out.partners] == held_out.charts).all()
    own, swapped = (curve(results, ORACLE, m) for m in ("proxy", "swapped_proxy"))
    assert own.iloc[0, 0] > swapped.iloc[0, 0] + 0.05


def test_sampling_with_a_cache_gives_the_probabilities_of_one_pass(baseline):
    examples = evaluation.HeldOut(SMOKE, 0).examples
    noise = np.random.default_rng(0).gumbel(size=(3, 2, vqa.LENGTH, len(vqa.WORDS)))

    @jax.jit
    def both(model, images, questions, noise):
        outputs, sampled = model.write(images, questions, noise)
        return sampled, model.log_probs(images, questions, outputs)

    sampled, scored = both(baseline, examples.image[:3], examples.question[:3], np.float32(noise))
    np.testing.assert_allclose(sampled, scored, atol=1e-4)


def test_a_run_cut_off_within_a_policy_resumes_to_the_same_results(
    folder, results, tmp_path, monkeypatch
):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "steps" / f"{R1.name}_seed-0.parquet").unlink()
    real, starts = training._reinforce, []

    def cut_once(*arguments):
        starts.append(arguments[5])
        if len(starts) == 2:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(training, "_reinforce", cut_once)
    monkeypatch.setattr(training, "_imitate", None)
    monkeypatch.setattr(checkpoints, "SAVE_EVERY_SECONDS", 0)
    run = Run(tmp_path, {"timings": {}})
    with pytest.raises(KeyboardInterrupt):
        study.measure(SMOKE, run)
    resumed = study.measure(SMOKE, run)
    assert starts == [0, SMOKE.steps // 2, SMOKE.steps // 2]
    pd.testing.assert_frame_equal(resumed.select_dtypes(float), results.select_dtypes(float))


def test_a_reward_that_is_not_finite_stops_training(baseline):
    recipe = training.Recipe(vqa.Reward(oracle=float("nan")), pg.GRPO, 0.3, 0.2)
    with pytest.raises(InputError, match="not finite by step 10"):
        training.reinforce(SMOKE, baseline, recipe, 0, None)


def test_the_report_says_how_small_the_models_are(folder, baseline):
    page = (folder / "report.html").read_text()
    assert f"{baseline.size:,} weights: they are far smaller" in page
    assert page.count("<figure>") == 5
