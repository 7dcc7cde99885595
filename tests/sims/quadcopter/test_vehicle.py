"""Vehicles of any parameters, against a rigid body that SciPy integrates."""

import dataclasses
import json

import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from safegap_sims.quadcopter import Quadcopter, Vehicle

DT, STEPS, ORIGIN = 0.005, 60, np.zeros(3)
RANDOM = np.random.default_rng(0)
FLEET = Vehicle(
    mass=[0.031, 0.42, 1.37],
    arm=[0.046, 0.113, 0.25],
    inertia=[[1.6e-5, 2.3e-5, 2.9e-5], [2.1e-3, 3.9e-3, 2.6e-3], [0.021, 0.012, 0.03]],
    thrust=[0.29, 4.9, 12.1],
    efficiency=RANDOM.uniform(0.93, 1, (3, 4)),
    wind=RANDOM.normal(size=(3, 3)) * [[0.03], [0.4], [1.4]],
)
STARTS = RANDOM.normal(size=(3, 12)) * np.repeat([1, 0.5, 1, 3], 3)
ACTIONS, GUSTS = RANDOM.uniform(-0.05, 0.05, (3, 4)), 0.05 * RANDOM.normal(size=(3, 3))


def one(i, vehicles=FLEET):
    return jax.tree.map(lambda x: x[i], vehicles)


def with_matrix(state):
    half = state[3:6] / 2
    R = Rotation.from_quat([*half, np.sqrt(1 - half @ half)]).as_matrix()
    return np.concatenate([state[:3], R.ravel(), state[6:12]])


def slope(_, y, vehicle, action, gust):
    R, v, w = y[3:12].reshape(3, 3), y[12:15], y[15:]
    f = vehicle.thrust / 4 * vehicle.efficiency * (1 + action / 2) ** 2
    angles = np.radians([45, 135, 225, 315])
    rotors = vehicle.arm * np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1)
    torque = np.cross(f @ rotors, [0, 0, 1])
    torque[2] = 7.94e-12 / 3.16e-10 * f @ [-1, 1, -1, 1]
    push = (R[:, 2] * f.sum() + vehicle.wind + gust) / vehicle.mass - [0, 0, 9.81]
    spin_up = (torque - np.cross(w, vehicle.inertia * w)) / vehicle.inertia
    return np.concatenate([v, np.cross(R, w).ravel(), push, spin_up])


def integrated(y, seconds, *arguments):
    return solve_ivp(slope, (0, seconds), y, "DOP853", args=arguments, rtol=1e-10).y[:, -1]


@pytest.mark.parametrize(("backend", "error"), [("spring", 2e-3), ("mjx", 2e-5)])
def test_a_fleet_flies_from_any_state_and_a_gust_blows_only_while_it_lasts(backend, error):
    gusts = np.zeros((3, STEPS, 3))
    gusts[:, STEPS // 2 :] = GUSTS[:, None]

    def fly(vehicles):
        env = Quadcopter(vehicle=vehicles, backend=backend, dt=DT)
        offsets = np.repeat(ACTIONS[:, None], STEPS, 1)
        return env.fly(None, STARTS, ORIGIN, offsets=offsets, gusts=gusts).observations

    seen = np.asarray(jax.jit(fly)(FLEET))
    np.testing.assert_allclose(seen[:, 0, :12], STARTS, atol=1e-14)
    for i in range(3):
        y = with_matrix(STARTS[i])
        for gust in (0, GUSTS[i]):
            y = integrated(y, DT * STEPS / 2, one(i), ACTIONS[i], gust)
        np.testing.assert_allclose(with_matrix(seen[i, -1]), y, atol=error)


def test_the_dynamics_are_the_rigid_bodys():
    rates = np.asarray(jax.jit(Vehicle.dynamics)(FLEET, STARTS, ACTIONS, GUSTS))
    for i, (x, rate) in enumerate(zip(STARTS, rates, strict=True)):
        found = (with_matrix(x + 1e-7 * rate) - with_matrix(x - 1e-7 * rate)) / 2e-7
        expected = slope(0, with_matrix(x), one(i), ACTIONS[i], GUSTS[i])
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


def test_the_hovering_action_hovers():
    calm = dataclasses.replace(FLEET, wind=ORIGIN)
    rates = jax.jit(lambda: calm.dynamics(np.zeros(12, "f4"), calm.hover.astype("f4")))()
    assert (rates.shape, rates.dtype) == ((3, 12), "float32")
    np.testing.assert_allclose(rates, 0, atol=1e-4)


def test_a_flights_gradient_in_every_parameter_and_the_start():
    def end(vehicle, start):
        flight = Quadcopter(vehicle=vehicle).fly(None, start, ORIGIN, steps=5)
        return flight.observations[-1].sum()

    both = jax.jit(jax.value_and_grad(end, (0, 1)))
    point = one(0), STARTS[0]
    flat, unflatten = jax.flatten_util.ravel_pytree(point)
    found = flat * jax.flatten_util.ravel_pytree(both(*point)[1])[0]
    steps = 1e-6 * np.diag(flat)
    expected = [
        (both(*unflatten(flat + h))[0] - both(*unflatten(flat - h))[0]) / 2e-6 for h in steps
    ]
    assert np.abs(expected).min() > 1e-4
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("fields", [("link.inertia.mass", "gravity"), ("body_mass", "opt.gravity")])
def test_braxs_domain_randomization_reaches_the_physics(fields):
    from brax import envs

    env, scales = envs.get_environment("safegap_quadcopter"), np.array([0.8, 1.3])

    def randomize(sys):
        mass = sys.body_mass if fields[0] == "body_mass" else sys.link.inertia.mass
        gears = np.ones((2, 4, 1))
        gears[1, 0] = 0.9
        values = scales[:, None] * mass[None], np.array([[0, 0, -9.81], [0.5, 0, -1.62]])
        new = dict(zip(fields, values, strict=True)) | {
            "actuator_gear": gears * sys.actuator_gear[None]
        }
        axes = jax.tree.map(lambda _: None, sys).tree_replace(dict.fromkeys(new, 0))
        return sys.tree_replace(new), axes

    wrapped = envs.training.DomainRandomizationVmapWrapper(env, randomize)
    keys = jax.random.split(jax.random.key(0), 2)
    seen = jax.jit(lambda: wrapped.step(wrapped.reset(keys), jnp.zeros((2, 4))).obs)()
    expected = 0.02 * np.array([9.81 / 0.8 - 9.81, 0.975 * 9.81 / 1.3 - 1.62])
    np.testing.assert_allclose(seen[:, 8], expected, rtol=1e-4)
    np.testing.assert_allclose(seen[:, 6], [0, 0.02 * 0.5], atol=2e-4)
    assert abs(seen[0, 9]) < 1e-12 and seen[1, 9] < -0.2  # towards the weak rotor, on the left
    assert env.vehicle.mass == 0.027


def test_sys_holds_the_vehicle_and_braxs_viewer_takes_it():
    from brax.io import json as brax_json

    env, other = Quadcopter(vehicle=one(1)), Quadcopter()
    other.sys = env.sys
    given, read = env.vehicle, other.vehicle
    for name in ("mass", "arm", "inertia", "wind", "hover"):
        np.testing.assert_allclose(getattr(read, name), getattr(given, name))
    state = env.pipeline_init(jnp.array([1.0, 2, 3, 1, 0, 0, 0]), jnp.zeros(6))
    scene = json.loads(brax_json.dumps(env.sys, [state]))
    assert (len(scene["geoms"]["world"]), len(scene["geoms"]["quadcopter"])) == (6, 5)
    assert scene["states"]["x"][0]["pos"] == [[1, 2, 3]]
    with pytest.raises(ValueError, match=r"does not read sys\.dof_damping"):
        env.sys = env.sys.replace(dof_damping=env.sys.dof_damping + 1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Vehicle(mass=[0.03, -1]), "mass must be positive and finite, not -1"),
        (lambda: Vehicle(wind=[0, np.nan, 0]), "wind must be finite"),
        (lambda: Vehicle(arm="long"), "arm must be an array of numbers"),
        (lambda: Vehicle(inertia=1e-5), r"inertia has shape \(\), not \[..., 3\]"),
        (lambda: Vehicle(mass=[1, 2], arm=[1, 2, 3]), r"mass \(2,\) and arm \(3,\)"),
        (lambda: Quadcopter(vehicle={"mass": 1}), "must be a Vehicle"),
        (lambda: Quadcopter(vehicle=FLEET).sys, "only `fly` takes"),
        (lambda: Quadcopter(vehicle=FLEET).fly(None, STARTS[:2], ORIGIN), "do not broadcast"),
        (lambda: Quadcopter().fly(None, ORIGIN, ORIGIN, gusts=np.zeros((5, 4))), "gusts has"),
        (lambda: Quadcopter().start([0, 0, 0, 3.1, *[0] * 8], ORIGIN), "length 3.1, over 2"),
        (lambda: Vehicle().dynamics(np.zeros(15), np.zeros(4)), r"not \[..., 12\]"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
