"""The report's estimates on made-up results, where the answer is known."""

import jax
import numpy as np
import pytest

from safegap import sweep
from safegap.sweep import as_tasks
from safegap_sims.controllers import _square_root
from safegap_studies.tools.sweep import Config, estimates
from safegap_studies.tools.sweep.findings import Findings
from safegap_studies.tools.sweep.neighbours import neighbourhoods
from safegap_studies.tools.sweep.page import describe
from safegap_studies.tools.sweep.problem import Problem

PLANT = dict.fromkeys("ABDR", np.eye(2))


def findings(tmp_path, tasks, safe, **config):
    """The unsafe gain is Q, and the safe one is given."""
    rows = {"K_safe": safe, "K_unsafe": tasks["Q"], "gamma": np.ones(len(safe))}
    rows["status"] = np.isnan(safe).any(axis=(1, 2)).astype(np.int32)
    problem = Problem(PLANT, as_tasks(tasks), Config(tmp_path, search=False, **config))
    found = Findings.of(problem, sweep.run(lambda row: row, rows, tmp_path))
    assert found.statuses.solved in describe(problem, found).lead
    return found


def test_near_neighbours_find_one_steep_pair_among_many(tmp_path):
    Q = np.random.default_rng(0).normal(size=(21_000, 2, 2))
    Q[20_500] = Q[7] + 1e-4
    safe = 3 * Q
    safe[20_500] = safe[7] + 0.05
    safe[3] = np.nan
    found = findings(tmp_path, {"Q": Q}, safe)
    assert found.estimates[0].indices == [7, 20_500]
    values = {"safe": 500, "unsafe": 1, "ratio": 500}
    assert estimates.by_method(found.estimates) == {"near neighbours": pytest.approx(values)}


def test_the_solvers_error_does_not_pass_for_a_slope(tmp_path):
    Q = np.random.default_rng(0).normal(size=(30, 2, 2))
    Q = np.concatenate([Q, Q + 1e-15, Q])
    safe = 3 * Q + 1e-9 * np.random.default_rng(1).normal(size=Q.shape)
    assert findings(tmp_path, {"Q": Q}, safe).estimates[0].value == pytest.approx(3)


def test_the_distance_covers_the_matrices_that_vary(tmp_path):
    Q, A = np.ones((2, 2, 2, 2))
    Q[1, 0, 0], A[1, 0, 0] = 4, 5
    found = findings(tmp_path, {"Q": Q, "A": A, "R": np.ones((2, 2, 2))}, 10 * Q)
    assert found.estimates[0].value == 30 / 5 and "over Q, A together" in found.scope


def test_part_of_a_file_is_taken_from_all_over_it(tmp_path):
    Q = np.random.default_rng(0).normal(size=(5000, 2, 2))
    found = findings(tmp_path, {"Q": Q}, Q, compare=90)
    indices = found.pool.results["index"]
    assert len(set(indices)) == 90 and np.histogram(indices, 5, (0, 5000))[0].min() >= 15
    np.testing.assert_array_equal(found.pool.tasks["Q"], Q[indices])
    assert "among 90 of the tasks" in found.scope


@pytest.mark.parametrize(
    ("gain", "words"), [(np.nan, "needs two solved tasks"), (1.0, "No two safe gains differ")]
)
def test_no_number_is_given_where_there_is_none(tmp_path, gain, words):
    Q = np.random.default_rng(0).normal(size=(90, 2, 2))
    found = findings(tmp_path, {"Q": Q}, np.full(Q.shape, gain))
    assert words in found.as_text()
    assert all(row["ratio"] is None for row in found.as_json()["lipschitz"].values())


@pytest.mark.parametrize("count", [1, 64, 65, 1000])
def test_neighbourhoods_hold_every_point(count):
    rng = np.random.default_rng(count)
    groups = neighbourhoods(rng.integers(2, size=(count, 3)).astype(float), 64, rng)
    assert groups.shape[1] <= 64 and set(groups.ravel()) == set(range(count))


def test_the_square_root_of_a_cost_of_any_rank_and_scale():
    rng = np.random.default_rng(0)
    F = rng.normal(size=(600, 5, 5)) * (np.arange(5) < rng.integers(6, size=(600, 1, 1)))
    F *= 10 ** rng.uniform(-4, 4, size=(600, 5, 1))
    M, root = F @ F.mT, jax.jit(jax.vmap(_square_root))
    C, scale = np.asarray(root(M)), np.linalg.norm(F, axis=2)
    assert (np.abs(C.mT @ C - M) <= 1e-9 * scale[:, :, None] * scale[:, None, :]).all()
    assert np.isnan(root(M - 1.01 * np.eye(5) * (1 + scale.max()) ** 2)).all()
