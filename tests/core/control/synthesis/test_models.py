"""Systems, linearisation, sampling and LQR, against python-control, SciPy and brute force."""

import control
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import safegap as sg

I = np.eye(2)
# A DC motor in SI units: angle, speed and current. Its poles are 0, −59 and −1.5e6.
MOTOR = control.ss(
    [[0, 1, 0], [0, -1.0865, 8487.2], [0, -9963.6, -1.4545e6]],
    [[0], [0], [3.636e5]],
    [[1, 0, 0]],
    0,
)


def matrices(system):
    return system.A, system.B, system.C, system.D


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sg.System(I, I, dt=-0.1), "dt must be positive"),
        (lambda: sg.System(I, I, dt="0.1"), "dt must be a number"),
        (lambda: sg.System(I, I, [1, 0]), r"C\[None, :\] is a row"),
        (lambda: sg.System(I, I, D=np.ones((3, 2))), r"D has shape \(3, 2\)"),
        (lambda: sg.System([I, I], I).to_control(), r"take one, as system\[0\]"),
        (lambda: sg.lqr(control.tf(1, [1, 1]), 1, 1), "not TransferFunction.*control.ss"),
        (lambda: sg.lqr(MOTOR, 1, 1, horizon=3), "c2d"),
        (lambda: sg.lqr(MOTOR, 1, 1, final=1), "need a horizon"),
        (lambda: sg.lqr(sg.System(I, I, dt=1), 1, 1, horizon=2.5), "whole number"),
        (lambda: sg.lqr(sg.System(I, I, dt=1), 1, 1, horizon=2, varying=True), "end in 2 steps"),
        (lambda: sg.c2d(sg.System(I, I, dt=1), 1), "discrete already"),
        (lambda: sg.c2d(MOTOR, 0), "dt must be positive"),
        (lambda: sg.c2d(MOTOR, 1, "euler"), "method must be"),
        (lambda: sg.linearize(lambda x, u: u, [0, 0], [0]), r"f returns shape \(1,\)"),
        (lambda: sg.hinf_norm(I, I), "or a System alone"),
        (lambda: sg.dare(I, I, [1, 2], 1), r"np.diag\(Q\)"),
        (lambda: sg.dare(I, I, [1, 2, 3], 1), r"np.reshape\(Q, \(-1, 1, 1\)\) \* np.eye\(2\)"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_scalar_cost_is_a_multiple_of_the_identity():
    K = sg.lqr(MOTOR, 3, 2).K
    assert_allclose(K[0, 0], np.sqrt(3 / 2), rtol=1e-9)  # exact, and SLICOT is 5e-6 from it
    assert_allclose(K, control.lqr(MOTOR, 3 * np.eye(3), 2)[0], rtol=1e-4)
    assert_allclose(sg.dlyap(I / 2, 3).X, 4 * I)


@pytest.mark.parametrize("dt", [0, 0.1, True])
def test_conversions_keep_matrices_and_period(dt):
    theirs = control.ss(*matrices(MOTOR), dt)
    back = sg.System.of(sg.System.of(theirs).to_scipy()).to_control()
    assert back.dt == dt and (back.dt is True) == (dt is True)
    jax.tree.map(np.testing.assert_array_equal, matrices(back), matrices(theirs))


def test_a_system_is_a_pytree_of_tasks():
    for dt in (0.1, [0.1, 0.2, 0.3]):
        system = sg.System(np.arange(3.0)[:, None, None] * I, I, dt=dt)
        mapped = jax.jit(jax.vmap(lambda system: system))(system)
        assert mapped.shape == (3,) and mapped[1:].shape == (2,) and len(list(mapped)) == 3
        assert mapped[2].to_scipy().dt == np.max(dt)
        assert_allclose(mapped[2].A, 2 * I)


def test_linearize_a_pendulum_at_many_angles():
    def pendulum(x, u):
        return [x[1], -9.81 / 0.37 * jnp.sin(x[0]) + u[0] * jnp.cos(x[0])]

    angle = np.array([0, 0.4, np.pi])
    x = np.stack([angle, 0 * angle], -1)
    system = sg.linearize(pendulum, x, [0.3], output=lambda x, u: jnp.sin(x[0]) + 2 * u[0])
    assert_allclose(system.A[:, 1, 0], -9.81 / 0.37 * np.cos(angle) - 0.3 * np.sin(angle))
    assert_allclose([system.B[:, 1, 0], system.C[:, 0, 0]], [np.cos(angle)] * 2)
    assert (system.D == 2).all() and not system.discrete


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-5)])
@pytest.mark.parametrize("method", ["zoh", "tustin"])
def test_c2d_agrees_with_scipy_on_a_stiff_motor(method, dtype, tolerance):
    periods = np.geomspace(1e-7, 3, 16).astype(dtype)
    motor = [x.astype(dtype) for x in matrices(MOTOR)]
    ours = jax.device_get(sg.c2d(sg.System(*motor), periods, method))
    for i, dt in enumerate(periods):
        theirs = scipy.signal.cont2discrete([x.astype(float) for x in motor], float(dt), method)
        for a, b in zip(matrices(ours), theirs, strict=False):
            assert a.dtype == dtype and np.abs(a[i] - b).max() <= 10 * tolerance * np.abs(b).max()


def test_c2d_has_two_derivatives_in_both_modes():
    def sampled(A, dt):
        return sg.c2d(sg.System(A, I[:, 1:]), dt).B

    check_grads(jax.jit(sampled), (np.array([[0.3, 2], [-7, -0.4]]), 0.7), 2)


def least_squares_plan(A, B, Q, R, S, final):
    """The first gain and the cost, from one quadratic in all the inputs."""
    steps, n, m = B.shape
    state, cost = np.eye(n, n + steps * m), 0
    for k in range(steps):
        both = np.vstack([state, np.eye(m, n + steps * m, n + k * m)])
        cost += both.T @ np.block([[Q[k], S[k]], [S[k].T, R[k]]]) @ both
        state = np.hstack([A[k], B[k]]) @ both
    cost += state.T @ final @ state
    gains = np.linalg.solve(cost[n:, n:], cost[n:, :n])
    return cost[:n, :n] - cost[:n, n:] @ gains, gains[:m]


def test_time_varying_lqr_agrees_with_least_squares(backend):
    rng = np.random.default_rng(0)
    A, B, root = (rng.normal(size=(2, 5, *shape)) for shape in [(3, 3), (3, 2), (5, 5)])
    cost = root @ root.mT
    Q, R, S = cost[..., :3, :3], cost[..., 3:, 3:], cost[..., :3, 3:]
    result = sg.lqr(sg.System(A, B, dt=0.1), Q, R, S, horizon=5, final=2.5)
    assert result.ok.all() and result.X.shape == (2, 6, 3, 3) and result.K.shape == (2, 5, 2, 3)
    for i, k in np.ndindex(2, 5):
        X, K = least_squares_plan(*(x[i, k:] for x in (A, B, Q, R, S)), 2.5 * np.eye(3))
        assert_allclose(np.asarray(result.X)[i, k], X, rtol=1e-8)
        assert_allclose(np.asarray(result.K)[i, k], K, rtol=1e-8)


def test_a_long_horizon_in_float32_reaches_the_stationary_gain():
    motor = control.c2d(MOTOR, 0.01)
    system = sg.System(*(x.astype(np.float32) for x in matrices(motor)), dt=0.01)
    result = sg.lqr(system, 1, 0.1, horizon=2000)
    assert result.ok and result.K.dtype == np.float32
    assert_allclose(result.K[0], control.dlqr(motor, np.eye(3), 0.1)[0], rtol=1e-3)


def test_a_failed_horizon_is_named_and_spoils_no_gradient():
    A, R = np.reshape([0.9, np.nan, 0.9, 1e200], (4, 1, 1)), np.reshape([1, 1, -1, 1], (4, 1, 1))

    def cost(q):
        result = sg.lqr(sg.System(A, 1, dt=1), q, R, horizon=4, varying=False)
        return jnp.nansum(result.X[:, 0]), result.status

    evaluate = jax.jit(jax.value_and_grad(cost, has_aux=True))
    (_, status), slope = evaluate(0.5)
    names = [sg.Status(int(code)).name for code in status]
    assert names == ["OK", "NOT_FINITE", "NOT_DEFINITE", "INACCURATE"]
    assert_allclose(slope, (evaluate(0.5 + 1e-6)[0][0] - evaluate(0.5 - 1e-6)[0][0]) / 2e-6, 1e-7)
