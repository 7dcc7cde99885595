"""Both pipelines against a rigid body written from the published constants."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from safegap_sims.quadcopter import Quadcopter, _brax, _scalars
from safegap_sims.quadcopter._body import Body
from safegap_sims.quadcopter._vehicle import CRAZYFLIE

DT, G, MASS, INERTIA = 0.02, 9.81, 0.027, np.array([1.4e-5, 1.4e-5, 2.17e-5])
REST = np.array([0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0.0])  # Brax's q and qd
ENGINES = pytest.mark.parametrize("engine", ["spring", "mjx"])


def rpm(action):
    return 14475.8 * (1 + np.asarray(action) / 2)


def slope(_, y, speeds):
    """Newton's and Euler's equations, with a rotation matrix in place of a quaternion."""
    R, v, w = y[3:12].reshape(3, 3), y[12:15], y[15:]
    f, lever = 3.16e-10 * speeds**2, 0.0397 / np.sqrt(2)
    torque = [lever * f @ [1, 1, -1, -1], lever * f @ [-1, 1, 1, -1]]
    torque.append(7.94e-12 * speeds**2 @ [-1, 1, -1, 1])
    spin_up = (torque - np.cross(w, INERTIA * w)) / INERTIA
    return np.concatenate(
        [v, np.cross(R, w).ravel(), R[:, 2] * f.sum() / MASS - [0, 0, G], spin_up]
    )


def with_matrix(state):
    R = Rotation.from_quat(state[3:7], scalar_first=True).as_matrix()
    return np.concatenate([state[:3], R.ravel(), state[7:]])


def analytic(state, speeds, seconds):
    arguments = {"args": (speeds,), "method": "DOP853", "rtol": 1e-10, "atol": 1e-12}
    return solve_ivp(slope, (0, seconds), with_matrix(state), **arguments).y[:, -1]


@functools.cache
def stepper(engine, dt):
    step = {"spring": _brax.spring_step, "mjx": _brax.mjx_step}[engine](dt)
    return jax.jit(
        lambda y, f: jnp.concatenate(step(Body.of(y[:7], y[7:]), tuple(f), CRAZYFLIE).coordinates())
    )


def simulate(engine, state, action, steps, dt=DT):
    """Hold an action. None stops the rotors."""
    forces = np.zeros(4) if action is None else np.array(CRAZYFLIE.forces(np.array(action, float)))
    for _ in range(steps):
        state = stepper(engine, dt)(state, forces)
    return with_matrix(np.asarray(state))


@ENGINES
def test_zero_action_hovers(engine):
    np.testing.assert_allclose(simulate(engine, REST, [0] * 4, 100), with_matrix(REST), atol=1e-12)
    np.testing.assert_allclose(analytic(REST, rpm([0] * 4), 2), with_matrix(REST), atol=2e-4)


@ENGINES
def test_free_fall(engine):
    state = simulate(engine, REST, None, 50)
    np.testing.assert_allclose(state[[2, 14]], [-G / 2, -G], rtol=1e-12)
    np.testing.assert_allclose(state[14], analytic(REST, np.zeros(4), 1)[14])


@ENGINES
@pytest.mark.parametrize(
    ("axis", "signs"), [(0, [1, 1, -1, -1]), (1, [-1, 1, 1, -1]), (2, [-1, 1, -1, 1])]
)
def test_each_torque_turns_its_own_axis(engine, axis, signs):
    action = 0.02 * np.array(signs)
    state, expected = simulate(engine, REST, action, 10), analytic(REST, rpm(action), 10 * DT)
    assert state[15 + axis] > 0.5
    np.testing.assert_allclose(state[15:], expected[15:], rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(state, expected, atol={"spring": 1e-3, "mjx": 1e-5}[engine])


def test_a_tumble_is_accurate_on_mjx_and_converges_at_second_order_on_spring():
    start, action = np.concatenate([REST[:7], [1, 0, 2, 3, -2, 5]]), [0.21, 0.2, 0.18, 0.2]
    expected = analytic(start, rpm(action), 1)
    np.testing.assert_allclose(simulate("mjx", start, action, 50), expected, atol=5e-3)
    coarse, fine = (
        np.abs(simulate("spring", start, action, 50 * n, DT / n) - expected).max() for n in (1, 4)
    )
    assert fine < 5e-3
    assert coarse / fine == pytest.approx(16, rel=0.2)


def test_a_fast_tumble_keeps_its_energy_on_spring():
    start = np.concatenate([REST[:10], [30, -20, 500]])
    spin = simulate("spring", start, None, 100)[15:]
    assert INERTIA @ spin**2 == pytest.approx(INERTIA @ start[10:] ** 2)


def test_gradients_at_exact_hover():
    """Every state after ten steps, by each rotor's action."""
    env = Quadcopter()

    def last(action):
        offsets = jnp.tile(action, (10, 1))
        flight = env.fly(None, [0, 0, 0], [0, 0, 0], offsets=offsets)
        return flight.observations[-1, :12] + flight.miss**2  # which must add 0, not NaN

    # Linearised, a rotor's action is a constant acceleration, and the thrust tilts with its angle.
    linear = np.array([slope(0, with_matrix(REST), rpm(1e-7 * e)) for e in np.eye(4)]).T
    linear = (linear - slope(0, with_matrix(REST), rpm([0] * 4))[:, None]) / 1e-7
    lift, turn = linear[12:15], linear[15:]
    tilt = G * np.array([turn[1], -turn[0], np.zeros(4)])
    t = 10 * DT
    position, velocity = t**2 / 2 * lift + t**4 / 24 * tilt, t * lift + t**3 / 6 * tilt
    expected = np.concatenate([position, t**2 / 2 * turn, velocity, t * turn])
    found = jax.jit(jax.jacrev(last))(np.zeros(4))
    np.testing.assert_allclose(found, expected, rtol=0.011, atol=1e-4)  # (dt/t)² is 1%


def test_mjx_refuses_derivatives():
    step = stepper("mjx", DT)
    with pytest.raises(ValueError, match="backend='spring'"):
        jax.eval_shape(jax.grad(lambda f: step(REST, f)[0]), np.zeros(4))


def test_the_unrolled_step_is_braxs_own():
    random = np.random.default_rng(0)
    plain = _brax.spring_step(DT, unroll=False)
    for _ in range(20):
        y, forces = 3 * random.normal(size=13), random.uniform(0, 0.15, 4)
        y[3:7] /= np.linalg.norm(y[3:7])
        expected = jax.tree.leaves(plain(Body.of(y[:7], y[7:]), tuple(forces), CRAZYFLIE))
        np.testing.assert_allclose(stepper("spring", DT)(y, forces), expected, atol=1e-12)
    program = str(jax.make_jaxpr(stepper("spring", DT))(y, forces))
    assert "dot_general" not in program  # which the fallback has


def test_unrolling_handles_batched_products_and_refuses_what_it_does_not_know():
    def f(x):
        return jnp.einsum("bij,kjb->bik", x.reshape(2, 2, 3), x.reshape(2, 3, 2)).sum(0).ravel()

    x = np.random.default_rng(0).normal(size=12)
    expected = np.einsum("bij,kjb->ik", x.reshape(2, 2, 3), x.reshape(2, 3, 2)).ravel()
    np.testing.assert_allclose(_scalars.unrolled(f, 12)(list(x)), expected)
    with pytest.raises(NotImplementedError, match="sort"):
        _scalars.unrolled(jnp.sort, 3)
