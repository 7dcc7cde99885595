import json

import jax
import numpy as np
import pytest

import oracles
import safegap as sg
from safegap import Status


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-4)])
def test_scalar_closed_form_on_both_branches(backend, dtype, tolerance):
    rng = np.random.default_rng(0)
    a, b, d, q, r = rng.uniform(0.05, [0.95, 2, 2, 1, 3], (500, 5)).T.astype(dtype)
    result = sg.hinf(*(x[:, None, None] for x in (a, b, d, q, r)))
    a, b, d, q, r = (x.astype(float) for x in (a, b, d, q, r))
    k = np.minimum(a / b, b * q / (r * (1 - a)))
    assert 0.2 < np.mean(k == a / b) < 0.8 and result.gamma.dtype == dtype
    np.testing.assert_allclose(result.gamma, d * np.sqrt(q + r * k**2) / (1 - a + b * k), tolerance)
    np.testing.assert_allclose(result.K.ravel(), k, rtol=10 * tolerance**0.5)


def test_reference_cases(backend, reference_data):
    cases = json.loads((reference_data / "hinf_cases.json").read_text())
    problems = [[np.array(case[name], float) for name in "ABDQR"] for case in cases]

    def padded(A, B, D, Q, R, size=12):
        A, B, D, Q, wide = (np.pad(x, [(0, size - k) for k in x.shape]) for x in (A, B, D, Q, R))
        return A, B, D, Q, wide + np.diag(np.arange(size) >= len(R))

    stacks = [np.array(x) for x in zip(*(padded(*p) for p in problems), strict=True)]
    least = sg.hinf(*stacks)
    given = sg.hinf(*stacks, gamma=[case["gamma_test"] for case in cases])
    for i, (case, problem) in enumerate(zip(cases, problems, strict=True)):
        n, m = problem[1].shape
        assert abs(least.gamma[i] / case["gamma_min"] - 1) < 1e-10, case["name"]
        assert abs(oracles.achieved(True, *problem, least.K[i, :m, :n]) / least.gamma[i] - 1) < 1e-9
        assert oracles.relative_error(given.X[i, :n, :n], np.array(case["X_test"])) < 1e-10
        assert oracles.relative_error(given.K[i, :m, :n], np.array(case["K_test"])) < 1e-10


def mixed_plants(discrete, count=48):
    """Half of them stable with weak costs, so that both kinds of limit occur."""
    A, B, D, Q, R = oracles.plants(np.random.default_rng(1), count, 3, 2, 2)
    A[::2] = 0.4 * A[::2] - (0 if discrete else 1) * np.eye(3)
    Q[::2] /= 100
    return A, B, D, Q, R


@pytest.mark.parametrize("information", ["state", "full"])
def test_the_least_level_is_achieved_and_nothing_lower_is(backend, information):
    problem = mixed_plants(True)
    result = sg.hinf(*problem, information=information)
    assert result.ok.all() and (result.Kw is None) == (information == "state")
    for i, task in enumerate(zip(*problem, strict=True)):
        gamma, Kw = float(result.gamma[i]), None if result.Kw is None else result.Kw[i]
        assert oracles.achieved(True, *task, result.K[i], Kw) == pytest.approx(gamma, rel=1e-9)
        assert oracles.feasible(True, *task, gamma * (1 - 1e-6), information == "full") is None
        assert oracles.feasible(True, *task, gamma * (1 + 1e-6), information == "full") is not None


def test_full_information_at_a_given_level_is_the_textbook_controller():
    problem = mixed_plants(True)
    result = sg.hinf(*problem, information="full", slack=0.2)
    for i, (A, B, D, Q, R) in enumerate(zip(*problem, strict=True)):
        weight = np.diag([0, 0, -1.0, -1]) + np.pad(R, (0, 2))
        X, _ = oracles.riccati(True, A, np.hstack([B, D / float(result.gamma[i])]), Q, weight)
        gains = np.linalg.solve(R + B.T @ X @ B, B.T @ X @ np.hstack([A, D]))
        assert oracles.relative_error(result.X[i], X) < 1e-9
        assert oracles.relative_error(np.hstack([result.K[i], result.Kw[i]]), gains) < 1e-9


def test_continuous_time(backend):
    problem = mixed_plants(False)
    result = sg.hinf(*problem, slack=np.array([0, 0.01])[:, None], discrete=False)
    assert set(result.status[0].tolist()) == {Status.OK, Status.NEEDS_SLACK} and result.ok[1].all()
    np.testing.assert_allclose(result.gamma[1], 1.01 * result.gamma[0], rtol=1e-14)
    for i, task in enumerate(zip(*problem, strict=True)):
        least, eased = result.gamma[:, i].tolist()
        assert oracles.feasible(False, *task, least * (1 - 1e-6)) is None
        assert oracles.feasible(False, *task, least * (1 + 1e-6)) is not None
        assert oracles.relative_error(result.K[1, i], oracles.feasible(False, *task, eased)) < 1e-8
        if result.ok[0, i]:
            assert oracles.achieved(False, *task, result.K[0, i]) == pytest.approx(least, rel=1e-8)
        else:
            assert np.isnan(result.K[0, i]).all()


def test_continuous_scalar_closed_form():
    # With a > 0 the gain grows without bound as γ falls to d√r/b.
    result = sg.hinf([[[1.0]], [[-1.0]]], 2, 3, 1, 4, discrete=False, information="full")
    assert result.status.tolist() == [Status.NEEDS_SLACK, Status.OK] and result.Kw[1] == 0
    np.testing.assert_allclose(result.gamma, [3, 3 / 2**0.5], rtol=1e-10)


def awkward_games():
    I, A = np.eye(2), np.array([[0.5, 0.3], [0, 2]])
    T = np.diag([1e-6, 1e6])
    tasks = [
        (A, I, I, I, I, Status.OK),
        (A, I, I, np.diag([0.0, 0]), I, Status.OK),  # an unstable mode with no cost
        (np.linalg.solve(T, A @ T), np.linalg.inv(T), np.linalg.inv(T), T @ T, I, Status.OK),
        (A, np.array([[1, 0.5], [1, 0.5]]), I, I, 1e-11 * I, Status.OK),  # cheap, redundant inputs
        (A, I, 0 * I, I, I, Status.OK),
        (A, I, I * np.nan, I, I, Status.NOT_FINITE),
        (A, np.diag([1.0, 0]), I, I, I, Status.UNSTABILIZABLE),
        (A, I, I, np.diag([1, -0.01]), I, Status.NOT_DEFINITE),
        (A, I, I, I, np.diag([1.0, 0]), Status.NOT_DEFINITE),
        (A, I, I, np.array([[1, 0.1], [0, 1]]), I, Status.NOT_SYMMETRIC),
        (np.diag([0.5, 1]), I, I, np.diag([1.0, 0]), I, Status.MARGINAL),
    ]
    return [np.array(x) for x in zip(*tasks, strict=True)]


@pytest.mark.slow("portable")
def test_awkward_games_are_solved_or_named_and_stay_alone(backend):
    *problem, statuses = awkward_games()
    solve = jax.jit(jax.vmap(sg.hinf))
    result = solve(*problem)
    assert result.status.tolist() == statuses.tolist()
    assert np.isnan(result.gamma[~result.ok]).all() and np.isnan(result.K[~result.ok]).all()
    for i in (0, 1, 3):
        norm = oracles.achieved(True, *(x[i] for x in problem), result.K[i])
        assert norm == pytest.approx(float(result.gamma[i]), rel=1e-8)
    assert result.gamma[1] == pytest.approx(2, rel=1e-9)  # deadbeat on the unstable mode
    assert result.gamma[2] == pytest.approx(float(result.gamma[0]), rel=1e-10)
    assert result.gamma[4] == 0 and not result.differentiable[4]
    alone = solve(*(np.repeat(x[:1], len(x), 0) for x in problem))
    assert alone.gamma[0] == result.gamma[0] and (alone.K[0] == result.K[0]).all()


def test_a_given_level_is_infeasible_only_where_the_level_is_to_blame():
    *problem, statuses = awkward_games()
    levels = np.array([np.inf, 50, 0.5, 0, -1, np.nan])
    result = sg.hinf(*problem, gamma=levels[:, None])
    blamed = np.where(statuses == Status.OK, Status.INFEASIBLE, statuses)
    assert (result.status[:2] == statuses[None]).all() and (
        result.status[3:5] == blamed[None]
    ).all()
    assert result.status[2].tolist() == [*blamed[:4], Status.OK, *blamed[5:]]
    assert (result.status[5] == Status.NOT_FINITE).all()
    A, B, _, Q, R = (x[0] for x in problem)
    np.testing.assert_allclose(result.K[0, 0], oracles.riccati(True, A, B, Q, R)[1], atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("discrete", [True, False])
@pytest.mark.slow("float32", "portable-True")
def test_ok_always_achieves_its_level(backend, discrete, dtype):
    rng, count = np.random.default_rng(2), 240
    A, B, D, Q, R = oracles.plants(rng, count, 4, 2, 3, size=rng.uniform(0.1, 1.5, (count, 1, 1)))
    A[::2] -= (not discrete) * 1.5 * np.eye(4)
    decades = 4 if dtype == np.float64 else 1.5
    Q, R = (x * 10 ** rng.uniform(-decades, decades, (count, 1, 1)) for x in (Q, R))
    problem = [x.astype(dtype) for x in (A, B, D, Q, R)]
    result = sg.hinf(*problem, discrete=discrete)
    assert np.isfinite(result.gamma).mean() > (0.9 if dtype == np.float32 else 0.99)
    for i in np.flatnonzero(result.ok):
        norm = oracles.achieved(discrete, *(x[i].astype(float) for x in problem), result.K[i])
        assert norm == pytest.approx(float(result.gamma[i]), 1e-7 if dtype == np.float64 else 2e-3)
