"""The host's answers and counts, against closed forms and SLICOT."""

import numpy as np
import pytest

import oracles
from safegap_studies.tools.bench.kernels import operations, references


def scalars(*values):
    return tuple(np.full((1, 1, 1), float(value)) for value in values)


def test_the_least_level_and_the_norm_of_scalar_plants():
    assert references.least_level(*scalars(0.5, 0.5, 1, 3, 1)) == pytest.approx([2], rel=1e-9)
    for pole in (0.5, -0.5):  # the peak is at z = 1, and then at z = −1
        assert references.norm(*scalars(pole, 1, 1)) == pytest.approx([2], rel=1e-9)
    assert references.norm(*scalars(1.5, 1, 1)) == np.inf


def test_the_least_level_and_the_norm_agree_with_other_methods():
    tasks = oracles.plants(np.random.default_rng(0), 6, 4, 2, 2, size=0.5)
    A, _, D, Q, _ = tasks
    for task, level in zip(zip(*tasks, strict=True), references.least_level(*tasks), strict=True):
        assert oracles.feasible(True, *task, level * (1 + 1e-6)) is not None
        assert oracles.feasible(True, *task, level * (1 - 1e-6)) is None
    norms = [oracles.slicot_norm(True, A[i], D[i], oracles.root(Q[i]))[0] for i in range(len(A))]
    np.testing.assert_allclose(references.norm(A, D, Q), norms, rtol=1e-9)


def test_the_steps_that_count_as_work():
    # After k steps, (1/2)^(2^(k+1)) is left: 2⁻⁶⁴ at k = 5, and 2⁻³² at k = 4.
    task = np.eye(2)[None] / 2, np.eye(2)[None]
    assert operations.dlyap(task, "float64") == (4 * 5 + 3) * 2**3
    assert operations.dlyap(task, "float32") == (3 * 5 + 3) * 2**3
    uncontrolled = scalars(0.5, 0, 1, 1)
    assert operations.dare(uncontrolled, "float64") == pytest.approx(4 * 19 / 3 + 7 / 3)
    assert operations.dare_gradient(uncontrolled, "float64") == pytest.approx(83 / 3 + 23)
