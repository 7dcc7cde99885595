import jax
import numpy as np
import pytest

import oracles
import safegap as sg
from safegap_sims import controllers, families, linear


@pytest.mark.parametrize("seed", range(5))
def test_plants_have_the_stated_norms_and_alignment(seed):
    rng = np.random.default_rng(seed)
    commuting = families.commuting_plant(rng, 4, 0.3, 0.5, 2.0, 0.9)
    for A, B, D, R in (commuting, families.general_plant(rng, 4, 0.3, 0.5, 2.0)):
        np.testing.assert_allclose([np.linalg.norm(x, 2) for x in (A, B, D)], [0.3, 0.5, 1])
        assert np.linalg.eigvalsh(R)[0] == pytest.approx(2)
    basis = np.linalg.eigh(commuting.R)[1]
    A, B, D = (basis.T @ x @ basis for x in commuting[:3])
    assert max(abs(x - np.diag(np.diag(x))).max() for x in (A, B, D)) < 1e-9
    assert abs(A[0, 0]) >= 0.2 / 0.9 and abs(B[0, 0]) >= 0.45


def test_task_groups():
    Q = families.tasks(np.random.default_rng(0), 4, 500, 0.2)
    np.testing.assert_allclose(np.linalg.eigvalsh(Q[::3]), [[0.1, 0.1, 0.1, 0.97**0.5]] * 500)
    imitation = jax.vmap(lambda key: linear.imitation_task(key, 4))(
        jax.random.split(jax.random.key(0), 500)
    )
    for group, (low, high) in ((Q[1::3], (0, 1)), (Q[2::3], (0, 0.2)), (imitation, (0.25, 1))):
        shares = (np.linalg.norm(group, axis=(1, 2)) - low) / (high - low)
        np.testing.assert_allclose(np.quantile(shares, [0, 0.5, 1]), [0, 0.5, 1], atol=0.07)
        assert (group == group.mT).all() and np.linalg.eigvalsh(group).min() > 0


def test_closed_loop_norm_with_a_singular_cost():
    A, B, D, _, R = (x[0] for x in oracles.plants(np.random.default_rng(1), 1, 3, 1, size=0.4))
    Q = np.diag([1.0, 0, 0])
    K = np.array([oracles.riccati(True, A, B, Q, R)[1], np.zeros((1, 3))])
    norms = controllers.closed_loop_norm(linear.Plant(A, B, D, R), Q, K).value
    np.testing.assert_allclose(norms, [oracles.achieved(True, A, B, D, Q, R, k) for k in K], 1e-9)


def test_the_published_teacher_gives_most_of_the_authors_gains(reference_data):
    data = np.load(reference_data / "published_gains_n5.npz")
    plant, Q = linear.Plant(*(data[name] for name in "ABDR")), data["Q"]
    least = sg.hinf(plant.A, plant.B, plant.D, Q, plant.R).gamma
    K, status = controllers.published_gain(plant, Q, least, 1e-3)
    assert (status == 0).all()
    assert np.mean(oracles.relative_error(-K, data["K_hinf"]) < 1e-6) == pytest.approx(
        0.97, abs=0.011
    )
    assert np.abs(np.linalg.eigvals(plant.A - plant.B @ np.asarray(K))).max() < 1
