import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import oracles
import safegap as sg
from safegap_sims.linear import Plant
from safegap_studies.papers.lipschitz import claims, measure, study, systems
from safegap_studies.papers.lipschitz.config import PRESETS
from safegap_studies.runs import run_study

SMOKE = PRESETS["smoke"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    run_study("lipschitz", study.STUDY, SMOKE, out := tmp_path_factory.mktemp("lipschitz"))
    return out


@pytest.fixture
def results(folder):
    return pd.read_parquet(folder / "results.parquet")


def test_the_paper_preset_has_the_published_size():
    paper = PRESETS["paper"]
    assert len(systems.grid(paper)) == 130 and 130 * 3 * paper.group_size == 624_000


def test_the_folder_is_complete(folder, results):
    wanted = {"family", "norm_a", "seed", "slack", "lip_unsafe", "lip_safe", "ratio", "bound"}
    assert wanted <= set(results) and len(results) == 24 and results["failed"].sum() == 0
    main = results.query("slack == 0 and family == 'commuting'")
    np.testing.assert_allclose(main["bound"], 0.9**3 / (3 * main["norm_a"]))
    assert len(json.loads((folder / "summary.json").read_text())["claims"]) == 9
    assert (folder / "report.html").read_text().count("data:image/png") == 4
    assert len(list((folder / "figures").iterdir())) == 8


def least_gain(plant, Q):
    low, high, (A, B, D, R) = 0, 20, plant
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (
            (middle, high)
            if oracles.feasible(True, A, B, D, Q, R, middle) is None
            else (low, middle)
        )
    return oracles.feasible(True, A, B, D, Q, R, high)


def test_a_system_and_its_searched_pair_again_with_scipy(results):
    row = results.iloc[9]
    plants, tasks = systems.draw(SMOKE, systems.grid(SMOKE).iloc[9:10])
    plant, Q = Plant(*(x[0] for x in plants)), tasks[0]
    unsafe = [oracles.riccati(True, plant.A, plant.B, q, plant.R)[1] for q in Q]
    for name, K in (("unsafe", unsafe), ("safe", [least_gain(plant, q) for q in Q])):
        steepest = (pdist(np.reshape(K, (60, 4))) / pdist(Q.reshape(60, 4))).max()
        assert row[f"lip_{name}"] == pytest.approx(steepest, rel=1e-3)
    a, b = row["search_pair_safe"].reshape(2, 2, 2)
    quotient = np.linalg.norm(least_gain(plant, a) - least_gain(plant, b)) / np.linalg.norm(a - b)
    assert row["search_safe"] == pytest.approx(quotient, rel=0.02)
    assert np.linalg.eigvalsh([a, b]).min() > -1e-12 and np.linalg.norm(a) <= 1 + 1e-12
    np.testing.assert_allclose(row["norms_safe"], 1, rtol=1e-8)


def test_verdicts_follow_the_table(results):
    results["ratio"] = 1 + results["seed"] / 1000
    verdicts = [claim.verdict for claim in claims.judge_all(SMOKE, results)]
    assert verdicts[0] == verdicts[2] == verdicts[4] == verdicts[5] == "fails"
    few = dataclasses.replace(SMOKE, seeds=(0, 1))
    assert {c.verdict for c in claims.judge_all(few, results.query("seed < 2"))} == {"inconclusive"}


def test_a_system_that_is_hard_to_solve_gets_its_row_too():
    def stage(_, Q):
        return {"X": sg.dare(2, 1, Q, 1).X[0, 0]}

    X = measure._swept(SMOKE, stage, {"Q": np.array([[[1.0]], [[0.0]]])})["X"]
    np.testing.assert_allclose(X, [2 + 5**0.5, 3])
