import jax
import numpy as np
import pytest
import scipy.linalg as sl

import oracles
import safegap as sg
from safegap import Status
from safegap._control.kernels import portable

PEERS = {
    True: (sg.dlyap, sl.solve_discrete_lyapunov),
    False: (sg.lyap, sl.solve_continuous_lyapunov),
}


@pytest.mark.parametrize("discrete", [True, False])
def test_matches_scipy_for_stable_and_unstable_matrices(backend, discrete):
    rng, (ours, theirs) = np.random.default_rng(0), PEERS[discrete]
    A, _, _, Q, _ = oracles.plants(rng, 40, 5, 1)
    A[::2] -= (not discrete) * np.eye(5)
    Q[30:] = rng.normal(size=(10, 5, 5))
    assert 0.2 < oracles.stable(discrete, A).mean() < 0.8
    truth = np.array(list(map(theirs, A, Q)))
    # The last few again in units that span twelve decades, one singular task and one with NaN.
    d = 2.0 ** np.array([-20, -10, 0, 10, 20])
    A[25:], Q[25:] = A[25:] * d[:, None] / d, Q[25:] * d[:, None] * d
    A[0], A[1, 0, 0] = np.diag([2, 0.5, -2, 3, 4]), np.nan
    result = ours(A, Q)
    X = np.array(result.X)
    assert (X[2:30] == X[2:30].mT).all() and np.isnan(X[:2]).all()
    X[25:] /= d[:, None] * d
    assert result.status.tolist() == [Status.SINGULAR, Status.NOT_FINITE] + [Status.OK] * 38
    assert oracles.relative_error(X[2:], truth[2:]).max() < 1e-10


@pytest.mark.parametrize("copies", [1, 8])  # many tasks lie in lanes
def test_an_accelerator_refines_stable_tasks_and_refers_the_rest_to_the_cpu(copies):
    pole, C = 1 - 2.0**-30, np.array([[[1.0, 2], [3, 4]]])
    F = np.array([[[pole, 0], [0, 0.5]], [[2, 0], [0, 0.1]], [[pole, 1e3], [0, 0.5]]] * copies)
    X, status, *_ = jax.jit(lambda F, C: portable.lyapunov(True, F, C, on_cpu=False))(F, C)
    assert status.tolist() == [Status.OK, Status.NEEDS_CPU, Status.OK] * copies
    assert X[0, 0, 0] == pytest.approx(2.0**30 / (2 - 2.0**-30), rel=1e-14)
    np.testing.assert_allclose(X[2], sg.dlyap(F[2].T, C[0]).X, rtol=1e-10)
