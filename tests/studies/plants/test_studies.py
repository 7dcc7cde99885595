"""The studies that take `--plant`."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.signal
from scipy.spatial.distance import pdist

from safegap_sims import families
from safegap_studies.cli import main
from safegap_studies.errors import InputError
from safegap_studies.papers.lq_imitation import lessons
from safegap_studies.papers.lq_imitation.config import PRESETS
from safegap_studies.papers.lq_imitation.study import STUDY
from safegap_studies.plants import plant_of_run
from safegap_studies.runs import Run

MOTOR = {"A": [[0, 1], [0, -2.3]], "B": [0, 4.1], "R": 0.7, "continuous": True, "dt": 0.15}
CART_POLE = Path(__file__).parents[3] / "examples/cart_pole.py:plant"


def lqr(A, B, Q, R):
    X = scipy.linalg.solve_discrete_are(A, B, Q, R)
    return np.linalg.solve(R + B.T @ X @ B, B.T @ X @ A)


def sampled_motor():
    system = np.array(MOTOR["A"], float), np.array([MOTOR["B"]]).T, np.eye(2), np.zeros((2, 1))
    return scipy.signal.cont2discrete(system, 0.15)[:2]


@pytest.fixture
def motor(tmp_path):
    (tmp_path / "motor.json").write_text(json.dumps(MOTOR))
    return tmp_path / "motor.json"


def test_lipschitz_measures_the_plant_and_keeps_to_it(motor, tmp_path, capsys):
    out = tmp_path / "out"
    words = ["run", "lipschitz", "--preset", "smoke", "--plant", str(motor), "--out", str(out)]
    main(words)
    row = pd.read_parquet(out / "results.parquet").query("slack == 0 and seed == 1").iloc[0]
    Q = families.tasks(np.random.default_rng(1), 2, 20, 1)
    K = np.array([lqr(*sampled_motor(), q, 0.7).ravel() for q in Q])
    assert row["lip_unsafe"] == pytest.approx((pdist(K) / pdist(Q.reshape(60, 4))).max())
    claims = json.loads((out / "summary.json").read_text())["claims"]
    assert claims[0]["statement"].startswith("On this plant")
    assert all(claim["published"] is None and claim["measured"] for claim in claims)
    page = (out / "report.html").read_text()
    assert "motor.json" in page and "Commuting systems" not in page

    motor.write_text(json.dumps(MOTOR | {"dt": 0.2}))
    with pytest.raises(SystemExit):
        main(words)
    assert "has changed since this run began" in capsys.readouterr().err


def test_lq_imitation_teaches_the_plants_gains(motor, tmp_path):
    config = STUDY.resolve(dataclasses.replace(PRESETS["smoke"], plant=motor, n=5))
    plant = plant_of_run(motor, Run(tmp_path, {}))
    first, second = (lessons.draw(config, seed, plant) for seed in (0, 1))
    assert config.n == 2 and first.dropped == 0 and (first.Q != second.Q).all()
    np.testing.assert_allclose(second.gains["LQR"][7], lqr(*sampled_motor(), second.Q[7], 0.7))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dt": 0}, "so add a dt"),
        ({"A": np.eye(2).tolist()}, "UNSTABILIZABLE"),
        ({"A": np.eye(33).tolist(), "B": [1] * 33}, "33 states, over this study's 32"),
    ],
)
def test_a_plant_that_a_study_cannot_take(motor, change, message):
    motor.write_text(json.dumps(MOTOR | change))
    with pytest.raises(InputError, match=message):
        STUDY.resolve(dataclasses.replace(PRESETS["smoke"], plant=motor))


def test_the_example_model_is_the_textbooks_cart_pole(tmp_path):
    A = [[0, 0, 1, 0], [0, 0, 0, 1], [0, -0.3 * 9.81, -0.1, 0], [0, 1.3 * 9.81 / 0.6, 0.1 / 0.6, 0]]
    plant = plant_of_run(CART_POLE, Run(tmp_path, {}))
    np.testing.assert_allclose(plant.A, scipy.linalg.expm(0.02 * np.array(A)), atol=1e-14)
