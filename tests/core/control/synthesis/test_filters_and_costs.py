"""`lqe`, `h2_norm` and the cross term of `hinf`."""

import control
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import safegap as sg

# These only compose solvers, whose portable forms have their own tests and take long to compile.
pytestmark = pytest.mark.slow("portable")


def names(result):
    return [sg.Status(int(code)).name for code in result.status]


def central(function, x, step=1e-6):
    return (function(x + step) - function(x - step)) / (2 * step)


@pytest.mark.parametrize("discrete", [True, False])
def test_lqe_agrees_with_python_control(backend, discrete):
    rng = np.random.default_rng(0)
    A, G, C, QN = (rng.normal(size=(4, *shape)) for shape in [(3, 3), (3, 2), (1, 3), (2, 2)])
    G, QN = np.round(3 * G), np.round(9 * QN @ QN.mT + np.eye(2))  # it wants exact symmetry
    A[2], C[2], QN[3, 0, 1] = np.diag([1.5, -0.5, -0.2]), [0, 1, 1], 5
    result = jax.device_get(sg.lqe(A, G, C, QN, 0.3, discrete=discrete))
    assert names(result) == ["OK", "OK", "UNDETECTABLE", "NOT_SYMMETRIC"]
    assert np.isnan(result.L[2:]).all()
    for i in range(2):
        L, P, _ = (control.dlqe if discrete else control.lqe)(A[i], G[i], C[i], QN[i], 0.3)
        assert_allclose(result.L[i], L, rtol=1e-8)
        assert_allclose(result.P[i], P, rtol=1e-8)


def test_a_failed_filter_spoils_no_gradient():
    G = np.reshape([1.3, np.nan], (2, 1, 1))
    gain = jax.jit(jax.value_and_grad(lambda q: jnp.nansum(sg.lqe(0.9, G, 1, q, 0.3).L)))
    assert_allclose(gain(0.7)[1], central(lambda q: gain(q)[0], 0.7), rtol=1e-7)


@pytest.mark.parametrize(("discrete", "dtype"), [(True, np.float64), (False, np.float32)])
def test_h2_norm_agrees_with_python_control(backend, discrete, dtype):
    """The output is a small difference of large states, which float32 alone would lose."""
    A = np.array([[-0.5, 0.3, 0], [0, -0.4, 0], [0, 0.3, -0.501]], dtype)
    B, C = np.array([[1], [0.7], [1]], dtype), np.array([[1, 0, -1]], dtype)
    D = np.full((1, 1), 1e-3 * discrete, dtype)
    hidden = np.diag([-0.5, 1.5, -0.5]).astype(dtype)
    system = sg.System([A, hidden, A, A * np.nan], B, C, np.array([D, D, D + 1, D]), dt=discrete)
    result = sg.h2_norm(system)
    assert names(result) == ["OK", "UNSTABLE", "OK" if discrete else "FEEDTHROUGH", "NOT_FINITE"]
    assert result.value.dtype == dtype and result.value[1] == np.inf
    assert_allclose(result.value[0], control.norm(system[0].to_control(), 2), rtol=1e-6)


def test_h2_norm_has_a_gradient_in_float32():
    def norm(a):  # of 1/(s + a), and of a task that is unstable
        value = sg.h2_norm(jnp.stack([-a, a])[:, None, None], 1, 1, discrete=False).value
        return jnp.where(jnp.isfinite(value), value, 0).sum()

    with jax.enable_x64(False):
        assert_allclose(jax.jit(jax.grad(norm))(0.7), -((2 * 0.7) ** -1.5), rtol=1e-6)


@pytest.mark.parametrize("discrete", [True, False])
def test_hinf_with_a_cross_term_achieves_its_level_on_the_users_output(backend, discrete):
    """The last tasks' outputs have rank 2, and 1: there u cancels all of it."""
    rng = np.random.default_rng(1)
    A, B, D, C = (rng.normal(size=(6, *shape)) for shape in [(3, 3), (3, 1), (3, 2), (4, 4)])
    C[2:, 2:], C[4:, 1] = 0, 0
    cost = C.mT @ C
    Q, R, S = cost[:, :3, :3], cost[:, 3:, 3:], cost[:, :3, 3:]
    result = jax.device_get(sg.hinf(A, B, D, Q, R, S=S, slack=0.01, discrete=discrete))
    assert result.ok.all()
    for i, K in enumerate(result.K):
        loop = control.ss(A[i] - B[i] @ K, D[i], C[i] @ np.vstack([np.eye(3), -K]), 0, discrete)
        assert (abs(loop.poles()) < 1 if discrete else loop.poles().real < 0).all()
        assert result.gamma_lower[i] <= control.linfnorm(loop)[0] <= result.gamma[i] + 1e-9


def test_a_bad_cross_term_is_named_and_spoils_no_gradient():
    S, R = np.reshape([0.4, 3, np.nan, 0.4], (4, 1, 1)), np.reshape([1, 1, 1, 0], (4, 1, 1))

    def gains(b):
        result = sg.hinf(0.9, b, 1, 2, R, S=S, gamma=9.0)
        return jnp.nansum(result.K), result

    evaluate = jax.jit(jax.value_and_grad(gains, has_aux=True))
    (_, result), slope = evaluate(0.8)
    assert names(result) == ["OK", "NOT_DEFINITE", "NOT_FINITE", "NOT_DEFINITE"]
    assert_allclose(slope, central(lambda b: evaluate(b)[0][0], 0.8), rtol=1e-6)
