import json

import jax
import mpmath
import numpy as np
import pytest
import scipy.linalg as sl

import oracles
import safegap as sg
from safegap import Status

SOLVERS = {True: sg.dare, False: sg.care}
both_times = pytest.mark.parametrize("discrete", [True, False], ids=["dare", "care"])


@both_times
@pytest.mark.parametrize(("count", "n", "m"), [(37, 4, 4), (19, 7, 3)])
def test_matches_scipy_with_a_cross_term(backend, discrete, count, n, m):
    rng = np.random.default_rng(0)
    A, B, _, Q, R = oracles.plants(rng, count, n, m)
    problem = A, B, Q + np.eye(n), R + np.eye(m), 0.1 * rng.normal(size=B.shape)
    result = SOLVERS[discrete](*problem)
    X, K = map(np.array, zip(*map(oracles.riccati, [discrete] * count, *problem), strict=True))
    assert result.ok.all() and (result.residual < 1e-12).all()
    assert oracles.relative_error(result.X, X).max() < 1e-10
    assert oracles.relative_error(result.K, K).max() < 1e-10
    assert (result.X == result.X.mT).all()


def test_examples_from_bug_reports():
    Q = np.array([[9.0, 6], [6, 4]])
    X = sg.care([[4, 3], [-4.5, -3.5]], [[1], [-1]], Q, 1).X
    np.testing.assert_allclose(X, (1 + 2**0.5) * Q, rtol=1e-13)
    np.testing.assert_allclose(
        sg.dare([[0, 1], [0, 0]], [[0], [1]], np.eye(2), 1).X, np.diag([1, 2])
    )


def test_published_lqr_gains(backend, reference_data):
    data = np.load(reference_data / "published_gains_n5.npz")
    K = sg.dare(*(data[name] for name in "ABQR")).K
    np.testing.assert_allclose(-K, data["K_lqr"], rtol=0, atol=1e-12)


def hard_batch(discrete):
    """Tasks of one shape, each with the status that it should get."""
    I, zero = np.eye(2), np.zeros((2, 2))
    calm, wild, edge = (0.5, 2.0, 1.0) if discrete else (-1.0, 2.0, 0.0)
    A, noise = np.array([[calm, 0.3], [0, wild]]), np.array([[0, 1e-15], [0, -1e-16]])
    tasks = [
        (A, I, I, I, Status.OK),
        (A, I, zero, I, Status.OK),  # an unstable mode with no cost
        (A, I, 1e-150 * I, 1e-150 * I, Status.OK),
        (A, I, 1e150 * (np.diag([1, 0]) + noise), 1e150 * I, Status.OK),
        (A, I, np.diag([-0.05, 1]), I, Status.OK),
        (A, I, I, np.diag([1.0, -50 if discrete else 1]), None),
        (A, I, I, zero, Status.OK if discrete else Status.NO_SOLUTION),
        (A * np.nan, I, I, I, Status.NOT_FINITE),
        (A, I, I, np.diag([1, np.inf]), Status.NOT_FINITE),
        (A, I, np.array([[1, 0.1], [0, 1]]), I, Status.NOT_SYMMETRIC),
        (A, I, 1e-30 * np.array([[1, 0.1], [0, 1]]), I, Status.NOT_SYMMETRIC),
        (A, np.diag([1.0, 0]), I, I, Status.UNSTABILIZABLE),
        (np.diag([calm, edge]), I, np.diag([1.0, 0]), I, Status.MARGINAL),
        (calm * I, I, -(0.5 if discrete else 2) * I, I, Status.NO_SOLUTION),
    ]
    return [task for task in tasks if task[-1] is not None]


@both_times
def test_each_hard_task_is_solved_or_named_and_stays_alone(backend, discrete):
    tasks = hard_batch(discrete)
    *problem, statuses = map(np.array, zip(*tasks * 2, strict=True))
    solve = jax.jit(jax.vmap(SOLVERS[discrete]))
    result = solve(*problem)
    assert list(map(Status, result.status.tolist())) == list(map(Status, statuses))
    assert np.isnan(result.X[~result.ok]).all() and np.isnan(result.K[~result.ok]).all()
    for (A, B, Q, R, status), X in zip(tasks, result.X, strict=False):
        if status == Status.OK:
            unit = max(abs(Q).max(), abs(R).max())
            truth, _ = oracles.riccati(discrete, A, B, (Q + Q.T) / 2 / unit, R / unit)
            assert oracles.relative_error(X / unit, truth) < 1e-12

    for kept in (0, 1):  # an easy task and a hard one, among copies of itself
        alone = solve(*(np.repeat(x[kept : kept + 1], len(x), 0) for x in problem))
        assert (alone.X == result.X[kept][None]).all() and (alone.K == result.K[kept][None]).all()


@pytest.mark.optimised
def test_a_pole_near_the_boundary_against_the_closed_form():
    a, b = 1 - 1e-9, np.array([1e-9, 1e-11, 1e-7])
    result = sg.dare(a, b[:, None, None], 1, 1)
    with mpmath.workdps(50):
        for gain, X in zip(map(mpmath.mpf, b), result.X.ravel().tolist(), strict=True):
            linear = 1 - mpmath.mpf(a) ** 2 - gain**2
            assert (
                abs(X * 2 * gain**2 / (mpmath.sqrt(linear**2 + 4 * gain**2) - linear) - 1) < 1e-13
            )


@both_times
@pytest.mark.slow("care")
def test_hundreds_of_states(discrete):
    A, B, _, Q, R = (x[0] for x in oracles.plants(np.random.default_rng(1), 1, 200, 100))
    X, _ = oracles.riccati(discrete, A, B, Q, R)
    assert oracles.relative_error(SOLVERS[discrete](A, B, Q, R).X, X) < 1e-9


@both_times
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.slow("portable")
def test_ok_always_stabilizes(backend, discrete, dtype):
    rng, count, n = np.random.default_rng(2), 600, 4
    decades = np.log10(np.finfo(dtype).eps) * np.linspace(0, -0.6, count)[:, None, None]

    def spread(*shape):
        return 10 ** (decades * rng.uniform(-0.5, 0.5, (count, *shape)))

    A, B, _, _, R = oracles.plants(rng, count, n, 2, size=1.2)
    A[::3] = np.triu(A[::3], 1) + discrete * np.eye(n)  # integrator chains
    C = rng.normal(size=(count, n, n)) * (rng.random((count, 1, n)) < 0.6) * spread(n, 1)
    B = B * (rng.random((count, n, 1)) < 0.8) * spread(1, 1)
    T = np.where(rng.random((count, 1, 1)) < 0.5, np.eye(n), np.linalg.qr(A + C)[0]) * spread(1, n)
    A, B, C = np.linalg.solve(T, A @ T), np.linalg.solve(T, B), C @ T
    A, B, Q, R = (x.astype(dtype) for x in (A, B, C.mT @ C, R * spread(1, 1)))
    result = SOLVERS[discrete](A, B, Q, R)
    ok = np.asarray(result.ok)
    assert result.X.dtype == dtype and 0.4 < ok.mean() < 0.95
    loop = A[ok].astype(float) - B[ok].astype(float) @ np.asarray(result.K, float)[ok]
    assert oracles.stable(discrete, loop).all()


def padded(case, n, m):
    """Add stable states with no cost and idle inputs, so that cases share a few compilations."""
    A, B, Q, R = (np.array(case[name], float) for name in "ABQR")
    more = [(0, n - len(A)), (0, m - len(R))]
    rest = 0 if case["kind"] == "dare" else -abs(np.linalg.eigvals(A)).max().clip(1)
    S = np.pad(np.array(case.get("S", 0 * B), float), more)
    A, R = sl.block_diag(A, rest * np.eye(n - len(A))), sl.block_diag(R, np.eye(m - len(R)))
    return A, np.pad(B, more), np.pad(Q, more[0]), R, S


def test_reference_cases_as_given_rotated_and_rescaled(backend, reference_data):
    cases = json.loads((reference_data / "riccati_cases.json").read_text())
    rng, accurate = np.random.default_rng(3), np.zeros(3, int)
    for case in cases:
        size = len(case["A"])
        n, m = (4, 4) if size <= 4 else (30, 30)
        A, B, Q, R, S = padded(case, n, m)
        changes = np.eye(size), np.linalg.qr(rng.normal(size=(size, size)))[0]
        changes = (*changes, np.diag(2.0 ** rng.integers(-12, 13, size)))
        T = np.array([sl.block_diag(change, np.eye(n - size)) for change in changes])
        inverse = np.linalg.inv(T)
        result = getattr(sg, case["kind"])(inverse @ A @ T, inverse @ B, T.mT @ Q @ T, R, T.mT @ S)
        if case["X"] is None:
            assert (result.status == Status.MARGINAL).all(), case["name"]
            continue
        error = oracles.relative_error(result.X, T.mT @ np.pad(case["X"], (0, n - size)) @ T)
        accurate += error < 1e-8
        allowed = max(1e-6, 10 * case["scipy_rel_err"])
        assert (error[np.asarray(result.ok)] <= allowed).all(), case["name"]
    # Rotating rounds the data, which alone moves three of the solutions by about 1e-8 or more.
    assert accurate[0] == accurate[2] == 52 and accurate[1] >= 49


@pytest.mark.parametrize("backend", ["portable"], indirect=True)
def test_a_gain_that_underflow_spoils_is_refused(backend):
    A, B, _, Q, R = oracles.plants(np.random.default_rng(0), 1, 4, 2, size=0.5)
    scales = np.array([0, 1e-37, 1e-36, 1e-30, 1])[:, None, None]
    A, B, Q, R = (x.astype(np.float32) for x in (scales * A, B, Q, R))
    result = sg.dare(A, B, Q, R)
    assert result.status.tolist() == [Status.OK] + [Status.INACCURATE] * 2 + [Status.OK] * 2
    limit = np.linalg.solve(R + B.mT @ Q @ B, B.mT @ Q)[0].astype(float) @ A[3]
    assert oracles.relative_error(np.asarray(result.K[3], float), limit) < 1e-3


@pytest.mark.parametrize("backend", ["native"], indirect=True)
def test_a_tiny_gain_is_worked_out_in_float64(backend):
    A, B, _, Q, R = oracles.plants(np.random.default_rng(0), 200, 4, 2, size=0.5)
    A, B, Q, R = (x.astype(np.float32).astype(float) for x in (1e-35 * A, B, Q / 1000, R / 1000))
    result = sg.dare(*(x.astype(np.float32) for x in (A, B, Q, R)))
    limit = np.linalg.solve(R + B.mT @ Q @ B, B.mT @ Q @ A)
    miss = abs(np.asarray(result.K, float) - limit) - np.finfo(np.float32).tiny
    assert result.ok.all() and (miss <= 1e-6 * abs(limit).max((1, 2), keepdims=True)).all()
