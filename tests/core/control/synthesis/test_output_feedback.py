"""`h2syn` and `hinfsyn`. Tasks of one shape share a call, since compiling takes the time."""

import control
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import slycot
from numpy.testing import assert_allclose

import safegap as sg
from feedback_plants import gaussian, hinf_norm, loop_of, mixed_sensitivity, servos

pytestmark = pytest.mark.slow("portable")
TASKS = 24


def names(result):
    return [sg.Status(int(code)).name for code in result.status]


def stacked(*plants):
    """Continuous plants of one input and one measurement, as `TASKS` tasks of 4 states and two z.

    What is added is stable and idle, so that they share the servos' compiled code.
    """
    padded = []
    for A, B, C, D in plants:
        n, q = 4 - len(A), 3 - len(C)
        A = np.pad(A, (0, n)) - np.diag([0] * len(A) + [1.3] * n)
        padded.append(
            (
                A,
                np.pad(B, [(0, n), (0, 0)]),
                np.pad(C, [(q, 0), (0, n)]),
                np.pad(D, [(q, 0), (0, 0)]),
            )
        )
    padded += padded[:1] * (TASKS - len(padded))
    return sg.System(*(np.array(x, float) for x in zip(*padded, strict=True)))


def assert_achieved(P, result):
    P, result = jax.device_get((P, result))
    assert result.ok.all(), names(result)
    for i in range(P.shape[0]):
        norm = hinf_norm(loop_of(P[i], result.K[i]))
        assert result.gamma_lower[i] <= norm <= result.gamma[i] * (1 + 1e-9)


def least_by_slicot(P, start):
    """Its controller at that level is often unstable, but the level is right."""
    return slycot.sb10ad(len(P.A), 5, 5, 2, 2, start, P.A, P.B, P.C, P.D, job=1)[0]


def test_hinfsyn_finds_slicots_level_with_any_feedthrough(backend):
    P = jax.device_get(gaussian(np.random.default_rng(0), TASKS, 4))
    result = jax.device_get(sg.hinfsyn(P, 2, 2))
    assert_achieved(P, result)
    least = [least_by_slicot(P[i], 3 * result.gamma[i]) for i in range(TASKS)]
    assert_allclose(result.gamma_lower, least, rtol=1e-4)
    assert_allclose(result.gamma, 1.01 * result.gamma_lower, rtol=1e-4)
    assert not result.regularization.any()
    loop, theirs = result.closed_loop[3].to_control(), loop_of(P[3], result.K[3])
    assert_allclose(loop(0.7j), theirs(0.7j), rtol=1e-7)

    singular = gaussian(np.random.default_rng(1), TASKS, 4, singular=True)
    result = sg.hinfsyn(singular, 2, 2)
    assert_achieved(singular, result)
    assert (result.regularization > 0).all() and np.median(result.gamma / result.gamma_lower) < 1.02


def test_a_discrete_design_in_float32_has_the_level_of_its_continuous_twin(backend):
    """Tustin's map keeps the norm. Then a given level is met, or refuted."""
    twin = jax.device_get(gaussian(np.random.default_rng(2), TASKS, 4))
    least = np.array([least_by_slicot(twin[i], 1e4) for i in range(TASKS)])
    P = jax.tree.map(lambda x: x.astype(np.float32), sg.c2d(twin, 0.3, "tustin"))
    factor = np.resize([1.05, 0.98, 3], TASKS)
    with jax.enable_x64(False):
        result = jax.device_get(sg.hinfsyn(P, 2, 2, gamma=np.float32(factor * least)))
    assert names(result) == ["OK", "INFEASIBLE", "OK"] * (TASKS // 3)
    assert result.K.A.dtype == np.float32 and result.K.dt == 0.3
    assert_allclose(result.gamma_lower, least, rtol=2e-3)
    assert_achieved(*jax.tree.map(lambda x: x[factor > 1], (P, result)))


@pytest.mark.parametrize("singular", [False, True])
def test_servos_in_their_own_units_are_designed_near_the_bound(singular):
    P = servos(np.random.default_rng(3), TASKS, singular=singular)
    result = sg.hinfsyn(P, 1, 1)
    assert_achieved(P, result)
    assert (result.gamma < 1.03 * result.gamma_lower).all()


def test_the_plants_that_hang_slicot_come_within_3_percent_of_their_infimum():
    s = control.tf("s")
    G, W = control.ss(1 / (s + 0.75)), control.ss((s + 1.25) / (1.25 * s + 0.0125))
    A = np.block([[G.A, 0 * G.A], [-W.B @ G.C, W.A]])
    unweighted = A, np.block([[0, G.B], [W.B, 0]]), np.block([[-W.D @ G.C, W.C], [-G.C, 0]])
    noiseless = control.ss(
        control.tf(
            [[[-1], [-1]], [[0], [1]], [[-1], [-1]]],
            [[[1, 1], [1, 12, 20]], [[1], [1]], [[1, 1], [1, 12, 20]]],
        )
    )
    P = stacked((*unweighted, np.block([[W.D, 0], [1, 0]])), control.ssdata(noiseless))
    result, infimum = sg.hinfsyn(P, 1, 1), np.array([0.8, 20 / 401**0.5])
    assert_achieved(P, result)
    assert (result.gamma_lower[:2] <= infimum).all() and (result.gamma[:2] < 1.03 * infimum).all()
    assert (result.regularization[:2] > 0).all()


def test_a_plant_with_no_controller_is_named_and_spoils_no_other():
    def changed(index, entry, value):
        plant = [np.array(x) for x in good]
        plant[index][entry] = value
        return plant

    good = mixed_sensitivity(control.tf(2, [1, -0.7]), 1.3, 0.1)
    plants = {
        "OK": good,
        "UNSTABILIZABLE": changed(1, (0, 1), 0),
        "UNDETECTABLE": changed(2, (2, 0), 0),
        "BOUNDARY_POLE": changed(0, (1, 1), 0),
        "NOT_FINITE": changed(3, (0, 0), np.nan),
    }
    integrating = mixed_sensitivity(control.tf(2, [1, 0.7, 0]), 1.3, 0.1)
    result = sg.hinfsyn(stacked(*plants.values(), integrating), 1, 1)
    assert names(result)[:6] == [*plants, "OK"]
    assert np.isnan(result.K.A[1:5]).all() and np.isnan(result.gamma[1:5]).all()


@pytest.mark.parametrize("dt", [None, 0.1])
def test_h2syn_agrees_with_slicot(backend, dt):
    P = jax.tree.map(np.array, gaussian(np.random.default_rng(4), 6, 3, dt=dt))
    P.D[1:, :3, :3] = 0
    result = jax.device_get(sg.h2syn(P, 2, 2))
    assert names(result) == ["OK" if dt else "FEEDTHROUGH", *["OK"] * 5]
    for i in range(1, 6):
        loop = loop_of(P[i], result.K[i])
        assert_allclose(result.value[i], control.norm(loop, 2), rtol=1e-7)
        if not dt:
            theirs = control.h2syn(P[i].to_control(), 2, 2)
            assert_allclose(result.K[i].to_control()(0.7j), theirs(0.7j), rtol=1e-6)
    if dt:  # SLICOT's is not in slycot, but at the optimum no change of K gains to first order
        rng, K = np.random.default_rng(5), result.K[0]
        for _ in range(20):
            near = jax.tree.map(lambda x: x + 1e-5 * rng.normal(size=x.shape), K)
            assert control.norm(loop_of(P[0], near), 2) > result.value[0] * (1 - 1e-11)


@pytest.mark.parametrize("design", [pytest.param(sg.h2syn, marks=pytest.mark.slow), sg.hinfsyn])
def test_gradients_agree_with_differences_beside_a_failed_task(design):
    rng = np.random.default_rng(6)
    P, step = (gaussian(rng, 6, 2, dt=0.1) for _ in range(2))
    P = sg.System(P.A.at[0].set(np.nan), P.B, P.C, P.D, dt=0.1)

    def loss(x):
        result = design(jax.tree.map(lambda a, b: a + x[:, None, None] * b, P, step), 2, 2)
        value = result.gamma if design is sg.hinfsyn else result.value
        each = jnp.where(result.ok, value + 0.1 * result.K.B.sum((1, 2)), 0)
        return each.sum(), each

    both, h = jax.jit(jax.grad(loss, has_aux=True)), 1e-5
    slopes = (both(jnp.full(6, h))[1] - both(jnp.full(6, -h))[1]) / (2 * h)
    assert_allclose(both(jnp.zeros(6))[0], slopes, rtol=1e-4)
    assert slopes[0] == 0 and slopes[1:].all()


@pytest.mark.parametrize(
    ("counts", "keywords", "message"),
    [
        ((0, 2), {}, "nmeas must be a whole number, at least 1"),
        ((2, 5), {}, "leaves one of P's 5 inputs for w, not 5"),
        ((2.0, 2), {}, "not 2.0"),
        ((2, 2), {"slack": -0.1}, "slack must be at least 0"),
        ((2, 2), {"gamma": np.ones(4)}, "gamma"),
    ],
)
def test_a_bad_argument_is_named(counts, keywords, message):
    with pytest.raises(ValueError, match=message):
        sg.hinfsyn(gaussian(np.random.default_rng(0), 3, 2), *counts, **keywords)
