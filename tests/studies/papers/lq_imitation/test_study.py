import json
import shutil

import control
import numpy as np
import pandas as pd
import pytest
from scipy import linalg

from safegap_studies.cli import main
from safegap_studies.papers.lq_imitation import arms, lessons, loops, solver_student
from safegap_studies.papers.lq_imitation.claims import claims
from safegap_studies.papers.lq_imitation.config import PRESETS

SMOKE = PRESETS["smoke"]


@pytest.fixture(scope="module")
def lesson():
    return lessons.draw(SMOKE, 0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    main(["run", "lq-imitation", "--preset", "smoke", "--out", str(out)])
    return out


def test_the_finite_sample_holds_scipys_actions_and_no_unseen_task(lesson):
    A, B, _, R = lesson.plant
    split = lesson.sampled(lesson.features(False), lesson.gains["LQR"], 1.0)
    assert [len(part) for part in split] == [160 * 5, 160 * 2, 40 * 5]
    assert not set(split.train.task[:, 0]) & set(split.unseen.task[:, 0])
    assert not set(split.train.state[:, 0]) & set(split.seen.state[:, 0])
    for part in split:
        X = linalg.solve_discrete_are(A, B, part.task[7].reshape(2, 2), R)
        u = -np.linalg.solve(R + B.T @ X @ B, B.T @ X @ A @ part.state[7])
        np.testing.assert_allclose(part.action[7], u, rtol=1e-8)


def test_closed_loops_match_slicot_and_an_unstable_one_is_infinite(lesson):
    A, B, D, R = lesson.plant
    tasks = slice(SMOKE.loop_tasks)
    K = lesson.gains["certified"][tasks].copy()
    K[0], K[1] = np.linalg.solve(B, A - 2 * np.eye(2)), K[1] + 0.1
    norms = loops.norms_over_gamma(lesson, tasks, K)
    C = linalg.sqrtm(lesson.Q[1] + K[1].T @ R @ K[1])
    expected = control.linfnorm(control.ss(A - B @ K[1], D, C, 0, True))[0] / lesson.gamma[1]
    np.testing.assert_allclose(norms, [np.inf, expected, *np.ones(len(K) - 2)], rtol=1e-6)


def test_the_fitted_gain_ignores_an_offset():
    tasks = np.arange(8.0).reshape(2, 4)
    K, error = loops.fitted_gains(
        lambda task, x: 3 - np.einsum("rij,rj->ri", task.reshape(-1, 2, 2), x), tasks, 2
    )
    np.testing.assert_allclose(K, tasks.reshape(2, 2, 2), atol=1e-12)
    assert error > 0.1


def test_the_solver_student_finds_the_margin_and_survives_a_hopeless_guess(lesson):
    _, found = solver_student.design(lesson, lesson.gamma / 1.007)
    assert found["margin"] == pytest.approx(0.008) and found["retried"] == 0
    K, found = solver_student.design(lesson, lesson.gamma / 2)
    np.testing.assert_array_equal(K, lesson.gains["LQR"])
    assert found["retried"] == 1


def test_the_smoke_run_learns_and_its_verdicts_follow_its_table(folder):
    results = pd.read_parquet(folder / "results.parquet")
    assert (results.query("teacher == 'LQR' and sample == 'infinite'").unseen < 0.05).all()
    stored = json.loads((folder / "summary.json").read_text())["claims"]
    errors = results.query("sample == 'infinite' and student == 'plain' and share == 1")
    errors = errors.pivot(index="seed", columns="teacher", values="unseen")
    assert stored[0]["measured"] == pytest.approx((errors.certified / errors.LQR).prod() ** (1 / 3))
    verdicts = [claims(SMOKE, results.assign(ratio=ratio))[0].verdict for ratio in (1.0, 50.0)]
    assert verdicts == ["fails", "holds"]
    fewer = results.query("teacher == 'certified' and share < 1")
    assert "40 training tasks" in stored[8]["statement"]
    assert stored[8]["measured"] == pytest.approx(fewer.equal_ratio.prod() ** (1 / 3))
    assert all(0 <= c["interval"][0] < c["interval"][1] <= 1 for c in stored[-3:])


def test_an_arm_that_other_solvers_taught_starts_again(folder, tmp_path, capsys):
    arm = arms.Arm("infinite", "LQR")
    shutil.copytree(folder / "checkpoints" / arm.name, tmp_path / arm.name)
    drawn = [lessons.draw(SMOKE, seed) for seed in SMOKE.seeds]
    drawn[0].gains["LQR"] *= 1 + 1e-6
    rows = arms.run_arm(SMOKE, drawn, arm, tmp_path)
    assert f"{arm.name}, which starts again" in capsys.readouterr().err
    before = pd.read_parquet(folder / "steps" / f"{arm.name}.parquet")
    np.testing.assert_allclose(rows["unseen"], before["unseen"], rtol=1e-2)
