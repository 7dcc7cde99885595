"""The two back ends give the same results and statuses, on seeded problems good and bad."""

import numpy as np
import pytest

import oracles
import safegap as sg
from safegap import Status

pytestmark = pytest.mark.parametrize("backend", ["native"], indirect=True)

COUNT = 48
FAULTS = Status.NOT_FINITE, Status.NOT_SYMMETRIC, Status.UNSTABILIZABLE, Status.MARGINAL


def problems(seed, discrete):
    """Stable and unstable, sampled slowly and fast, in any units. The first four have a fault."""
    rng, eye = np.random.default_rng(seed), np.eye(3)
    A, B, D, Q, R = oracles.plants(rng, COUNT, 3, 2, 2)
    A[::2] -= 2 * eye
    if discrete:
        dt = 10 ** rng.uniform(-4, -0.5, (COUNT, 1, 1))
        A, B, D = eye + dt * A, dt * B, dt * D
    Q *= 10 ** rng.uniform(-2, 2, (COUNT, 1, 1))
    A[0, 0, 0] = np.nan
    Q[1] = np.triu(Q[1]) + np.eye(3, k=1)
    A[2, 0], B[2, 0] = [2, 0, 0], 0
    A[3, :, 0], Q[3, 0], Q[3, :, 0] = [discrete, 0, 0], 0, 0
    d = 10 ** rng.uniform(-3, 3, (COUNT, 3, 1))
    d[:4] = 1
    return A * (d.mT / d), B / d, D / d, Q * (d * d.mT), R


def on_both(monkeypatch, solve):
    native = solve()
    with monkeypatch.context() as patch:
        patch.setenv("SAFEGAP_BACKEND", "portable")
        portable = solve()
    assert native.status.tolist() == portable.status.tolist()
    return native, portable


def assert_close(results, field, tolerance):
    native, portable = (np.asarray(getattr(x, field)) for x in results)
    if native.ndim < 3:
        np.testing.assert_allclose(native, portable, rtol=tolerance)
    else:
        ok = np.asarray(results[0].ok)
        assert np.isnan(native[~ok]).all() and np.isnan(portable[~ok]).all()
        assert oracles.relative_error(native[ok], portable[ok]).max() < tolerance


@pytest.mark.parametrize("solver", [sg.dare, sg.care])
def test_riccati(backend, monkeypatch, solver):
    for seed in range(5):
        A, B, _, Q, R = problems(seed, solver is sg.dare)
        results = on_both(monkeypatch, lambda x=(A, B, Q, R): solver(*x))
        assert results[0].status.tolist() == [*FAULTS] + [Status.OK] * (COUNT - 4)
        assert_close(results, "X", 2e-8)
        assert_close(results, "K", 2e-8)


@pytest.mark.parametrize("information", ["state", "full"])
def test_the_least_level(backend, monkeypatch, information):
    for seed in range(5):
        problem = problems(seed, True)
        results = on_both(monkeypatch, lambda x=problem: sg.hinf(*x, information=information))
        assert results[0].status.tolist() == [*FAULTS] + [Status.OK] * (COUNT - 4)
        assert_close(results, "gamma", 1e-8)
        assert_close(results, "gamma_lower", 1e-6)


def test_continuous_time_with_and_without_slack(backend, monkeypatch):
    slack = np.array([0, 0.01])[:, None]
    for seed in range(5):
        problem = problems(seed, False)
        results = on_both(monkeypatch, lambda x=problem: sg.hinf(*x, slack=slack, discrete=False))
        assert set(results[0].status[0].tolist()) == {*FAULTS, Status.OK, Status.NEEDS_SLACK}
        assert_close(results, "gamma", 1e-8)
        assert oracles.relative_error(*(x.K[1, 4:] for x in results)).max() < 1e-6


def test_the_norm_and_the_gramian(backend, monkeypatch):
    for seed in range(5):
        A, B, _, Q, _ = problems(seed, True)
        results = on_both(monkeypatch, lambda x=(A, B, Q): sg.hinf_norm(*x))
        assert set(results[0].status.tolist()) == {Status.OK, Status.NOT_FINITE, Status.UNSTABLE}
        assert_close(results, "value", 1e-8)
        assert_close(on_both(monkeypatch, lambda x=(A.mT, Q): sg.dlyap(*x)), "X", 2e-8)
