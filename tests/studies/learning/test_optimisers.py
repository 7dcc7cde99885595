"""Muon against its definition in NumPy, and the checkpoints that hold its state."""

import jax
import numpy as np

from safegap_studies.learning import _checkpoints as checkpoints
from safegap_studies.learning import direction, first_state, train_in_rounds

SHAPES = {"gain": (5,), "tall": (1, 9, 4), "wide": (2, 4, 9)}
MATRICES = ("tall", "wide")
ROUNDS = 5
MUON = direction("muon")
update = jax.jit(MUON.update)


def drawn(seed):
    """Small enough that no gradient is clipped."""
    rng = np.random.default_rng(seed)
    return {name: rng.normal(0, 0.05, shape).astype(np.float32) for name, shape in SHAPES.items()}


def orthogonalised(x):
    """Five steps of the quintic of Jordan et al. on the singular values, scaled as Adam's steps."""
    u, s, vt = np.linalg.svd(x.astype(np.float64), full_matrices=False)
    s /= np.linalg.norm(s, axis=-1, keepdims=True)
    for _ in range(5):
        s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
    assert np.abs(s - 1).max() < 0.35
    return (u * s[:, None] @ vt * 0.2 * max(x.shape[1:]) ** 0.5).astype(np.float32)


def test_muon_steps_along_the_nearest_orthogonal_matrix():
    weights, gradient = drawn(10), drawn(0)
    steps, _ = update(gradient, first_state(MUON, weights), weights)
    for name in MATRICES:
        np.testing.assert_allclose(steps[name], orthogonalised(gradient[name]), atol=1e-4)
    np.testing.assert_allclose(steps["gain"], np.sign(gradient["gain"]), atol=1e-4)


def advance_as_released(state, i):
    """The weights, Adam's count and moments, and Muon's sums: format 1's leaves, in its order."""
    (weights, count, mean, square, sums), g = state, drawn(i)
    mean, square = 0.9 * mean + 0.1 * g["gain"], 0.99 * square + 0.01 * g["gain"] ** 2
    sums = {name: 0.9 * sums[name] + g[name] for name in MATRICES}
    steps = {name: orthogonalised(g[name] + 0.9 * sums[name]) for name in MATRICES}
    steps["gain"] = mean / (1 - 0.9 ** (i + 1)) / np.sqrt(square / (1 - 0.99 ** (i + 1)))
    return {n: weights[n] - 0.1 * steps[n] for n in SHAPES}, count + 1, mean, square, sums


def advance(state, i):
    steps, moments = update(drawn(i), state[1], state[0])
    return {name: state[0][name] - 0.1 * np.asarray(steps[name]) for name in SHAPES}, moments


def test_a_checkpoint_of_format_1_carries_on_as_its_own_optimiser_would(tmp_path, monkeypatch):
    weights, options = drawn(10), {"folder": tmp_path, "description": "test"}
    zeros = jax.tree.map(np.zeros_like, weights)
    old = weights, np.zeros((), np.int32), zeros["gain"], zeros["gain"]
    old = *old, {name: zeros[name] for name in MATRICES}
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT_VERSION", 1)
        train_in_rounds(old, advance_as_released, 2, **options)
    wanted, *_ = train_in_rounds(old, advance_as_released, ROUNDS, folder=None, description="test")

    new = weights, first_state(MUON, weights)
    train_in_rounds(new, advance, 3, **options)  # reads format 1, and writes today's
    found, _ = train_in_rounds(new, advance, ROUNDS, **options)
    for name in SHAPES:
        np.testing.assert_allclose(found[name], wanted[name], atol=2e-5)
