"""Each function of the native back end, called directly. `make sanitize` runs these too."""

import jax
import numpy as np
import pytest
import scipy.linalg as sl
from scipy.spatial.distance import pdist

import oracles
import safegap as sg
from feedback_plants import gaussian, hinf_norm, loop_of
from safegap._control.kernels.native import CPU as native

pytestmark = pytest.mark.parametrize("backend", ["native"], indirect=True)
BIG = 32
SIZES = [(1, 3, 2), (2, 2, 2), (3, 3, 3), (4, 4, 4), (11, 6, 3), (2, BIG, BIG), (BIG, BIG, BIG)]
GAMMA = 400.0


@jax.jit
def every_kernel(A, B, D, Q, R):
    X, K, Phi, _, _, ok, smooth = native.riccati(True, A, B, Q, R)
    game = native.game(True, False, False, A, B, D, Q, R, np.full((1, 1, 1), GAMMA, A.dtype))
    point = B, R, X, K, Phi, smooth[:, None, None]
    return {
        "X": X,
        "K": K,
        "crossed": native.riccati(True, A, B, Q, R, 0.01 * B).X,
        "continuous": native.riccati(False, A, B, Q, R).X,
        "game": game.X,
        "safe": game.K,
        "stein": native.stein(True, Phi, Q),
        "lyapunov": native.lyapunov(True, A - B @ K, Q).X,
        "solved": native.solve(R, B.mT),
        "pulled": native.pull_back(True, range(5), *point, Q, 0 * K, A)[2],
        "norm": native.norm(True, A - B @ K, D, Q).value[:, None, None],
    }, ok & game.ok


def by_scipy(A, B, D, Q, R):
    X, K = oracles.riccati(True, A, B, Q, R)
    inputs, weight = np.hstack([B, D / GAMMA]), sl.block_diag(R, -np.eye(D.shape[1]))
    game, gains = oracles.riccati(True, A, inputs, Q, weight)
    return {
        "X": X,
        "K": K,
        "crossed": oracles.riccati(True, A, B, Q, R, 0.01 * B)[0],
        "continuous": oracles.riccati(False, A, B, Q, R)[0],
        "game": game,
        "safe": gains[: len(K)],
        "stein": sl.solve_discrete_lyapunov((A - B @ K).T, Q),
        "lyapunov": sl.solve_discrete_lyapunov((A - B @ K).T, Q),
        "solved": np.linalg.solve(R, B.T),
        "pulled": sl.solve_discrete_lyapunov(A - B @ K, Q),
        "norm": np.array([[oracles.slicot_norm(True, A - B @ K, D, Q)[0]]]),
    }


@pytest.mark.slow("float32", "-1-", "-19-")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("tasks", [1, 5, 19])
@pytest.mark.parametrize("size", SIZES, ids=lambda size: "x".join(map(str, size)))
def test_every_kernel_against_scipy(backend, size, tasks, dtype):
    """No count fills its last vector, whether that has 2, 4, 8 or 16 lanes."""
    A, B, D, Q, R = oracles.plants(np.random.default_rng(1), tasks, *size, size=0.6)
    Q, R = Q + np.eye(size[0]), R + np.eye(size[1])
    found, ok = jax.device_get(every_kernel(*(x.astype(dtype) for x in (A, B, D, Q, R))))
    assert {len(x) for x in found.values()} == {tasks} and ok.all()
    for i in range(tasks):
        for name, truth in by_scipy(A[i], B[i], D[i], Q[i], R[i]).items():
            error = oracles.relative_error(found[name][i], truth)
            assert error < (1e-10 if dtype == "float64" else 2e-3), name


@pytest.mark.slow("-1-", "-19-", "32x")
@pytest.mark.parametrize("tasks", [1, 5, 19])
@pytest.mark.parametrize("size", [*SIZES, (4, 1, 3)], ids=lambda size: "x".join(map(str, size)))
def test_the_least_level_and_its_rule_against_differences(backend, size, tasks):
    """Odd tasks have slack, so one vector holds both kinds of design."""
    rng = np.random.default_rng(2)
    A, B, D, Q, R = oracles.plants(rng, tasks, *size, size=0.6)
    point = A, B, D, Q + np.eye(size[0]), R + np.eye(size[1]), 0.2 * (np.arange(tasks) % 2)
    direction = tuple(x * rng.normal(size=x.shape) for x in point)
    direction = *direction[:3], *(x + x.mT for x in direction[3:5]), direction[5]

    def design(*point):
        result = sg.hinf(*point[:5], slack=point[5])
        return result.gamma, result.K

    @jax.jit
    def both_ways(point, direction):
        slopes = jax.jvp(design, point, direction)[1]
        return slopes, jax.vjp(design, *point)[1](slopes)

    slopes, pulled = jax.device_get(both_ways(point, direction))
    known = oracles.difference(design, point, direction, 1e-4)
    for found, truth, tolerance in zip(slopes, known, (1e-6, 1e-4), strict=True):
        assert (
            oracles.relative_error(*(x.reshape(tasks, 1, -1) for x in (found, truth))).max()
            < tolerance
        )
    inner = sum((a * b).sum() for a, b in zip(pulled, direction, strict=True))
    assert inner == pytest.approx(sum((x**2).sum() for x in slopes), rel=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(("tasks", "n"), [(1, 9), (19, 3)])
def test_output_feedback_against_slicots_norm(backend, tasks, n):
    P = gaussian(np.random.default_rng(3), tasks, n)
    P, result = jax.device_get((P, sg.hinfsyn(P, 2, 2)))
    for i in range(tasks):
        assert result.gamma_lower[i] <= hinf_norm(loop_of(P[i], result.K[i])) <= result.gamma[i]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("count", [1, 191, 192, 193, 601])
def test_the_steepest_pair_against_brute_force(backend, count, dtype):
    """The counts end before, at and after the edge of a strip."""
    x = np.random.default_rng(count).normal(size=(count, 3)).astype(dtype)
    y = np.sin(3 * x[:, :2])
    slopes, first, second = jax.device_get(jax.jit(native.steepest)(x.T[None], y.T[None]))
    known = np.max(pdist(y.astype(float)) / pdist(x.astype(float)), initial=-1)
    assert slopes.max() == pytest.approx(known, rel=4 * float(np.finfo(dtype).eps))
    pair = [first[slopes.argmax()], second[slopes.argmax()]]
    assert count == 1 or pdist(y[pair]) / pdist(x[pair]) == pytest.approx(known)
