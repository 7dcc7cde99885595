"""Every rule against central differences of the solver's own values."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import oracles
import safegap as sg
from oracles import difference
from safegap._control.transforms import primitive


def errors(found, truth):
    found, truth = (np.asarray(x).reshape(len(x), -1) for x in (found, truth))
    return np.linalg.norm(found - truth, axis=1) / np.linalg.norm(truth, axis=1)


def directions(point, symmetric):
    rng = np.random.default_rng(9)
    drawn = [rng.normal(size=x.shape) * abs(x).mean((-2, -1), keepdims=True) for x in point]
    return [d + d.mT if i in symmetric else d for i, d in enumerate(drawn)]


def check(f, point, symmetric=(), tolerances=None, second=1e-5, step=1e-4):
    """Check forward and reverse mode, and the second derivative of the first output."""
    direction = directions(point, symmetric)

    @jax.jit
    def evaluate(*point):
        def slope(*point):
            return jax.jvp(f, point, tuple(direction))

        (values, slopes), (_, curvatures) = jax.jvp(slope, point, tuple(direction))
        _, pull_back = jax.vjp(f, *point)
        pulled = pull_back(slopes)
        return (
            values,
            slopes,
            curvatures,
            sum((a * b).sum() for a, b in zip(pulled, direction, strict=True)),
        )

    _, slopes, curvatures, inner = evaluate(*point)
    by_value, by_slope = difference(lambda *x: evaluate(*x)[:2], point, direction, step)
    for found, truth, tolerance in zip(slopes, by_value, tolerances or [1e-6] * 9, strict=False):
        assert (errors(found, truth) < tolerance).all()
    assert (errors(curvatures[0], by_slope[0]) < second).all()
    assert inner == pytest.approx(sum(float((s * s).sum()) for s in slopes), rel=1e-5)


def pick(*fields, solver, **options):
    return lambda *x: tuple(getattr(solver(*x, **options), field) for field in fields)


@pytest.mark.parametrize("solver", [sg.dare, sg.care])
@pytest.mark.slow("portable-care")
def test_riccati(backend, solver):
    rng = np.random.default_rng(0)
    A, B, _, Q, R = oracles.plants(rng, 16, 3, 2)
    point = A, B, Q + np.eye(3), R + np.eye(2), 0.1 * rng.normal(size=B.shape)
    check(pick("K", "X", solver=solver), point, symmetric=(2, 3))


def test_the_gain_of_a_plant_that_settles_within_a_step():
    """K is nearly `ab/(1 + b²)`, and the digits of a are lost in `A − I`."""
    slope = jax.grad(lambda b: sg.dare(1e-14, b, 1, 1).K[0, 0])(2.0)
    np.testing.assert_allclose(slope, -3e-14 / 25, rtol=1e-6)


@pytest.mark.parametrize("solver", [sg.dlyap, sg.lyap])
def test_lyapunov_with_an_unstable_matrix(solver):
    A, _, _, Q, _ = oracles.plants(np.random.default_rng(1), 4, 3, 1, size=1.5)
    direction = directions((A, Q), ())
    f = jax.jit(jax.value_and_grad(lambda A, Q: (solver(A, Q).X[:, 0] ** 2).sum(), (0, 1)))
    slope = sum((a * b).sum() for a, b in zip(f(A, Q)[1], direction, strict=True))
    np.testing.assert_allclose(
        slope, difference(lambda *x: f(*x)[0], (A, Q), direction, 1e-6), 1e-6
    )


def games(discrete, circle):
    A, B, D, Q, R = oracles.plants(np.random.default_rng(2), 6, 3, 2, 2, size=0.4 if circle else 1)
    if circle:
        return A - (not discrete) * np.eye(3), B / 4, D, Q / 10 + 0.02 * np.eye(3), R + np.eye(2)
    return A + (not discrete) * np.eye(3), B, D, Q + np.eye(3), R / 10 + np.eye(2) / 10


def joined(discrete):
    return [
        np.concatenate(x) for x in zip(games(discrete, False), games(discrete, True), strict=True)
    ]


def test_least_level_on_both_branches():
    point = joined(True)
    result = sg.hinf(*point)
    gap = 1 - np.linalg.eigvalsh(point[2].mT @ result.X @ point[2])[:, -1] / result.gamma**2
    circle = np.asarray(gap > 1e-6)
    assert circle[6:].all() and not circle[:6].any() and result.differentiable.all()
    loose = np.where(circle, 1e-3, 1e-6)
    check(pick("gamma", "X", "K", solver=sg.hinf), point, (3, 4), [1e-6, loose, loose], 1e-3)


def test_the_fused_rule_of_the_least_level_is_its_formula(monkeypatch):
    """The formula serves on other devices, and a failed task stays alone in both."""
    A, B, D, Q, R = joined(True)
    Q[4], slack = np.nan, np.resize([0, 0, 0.3, np.inf], 12)

    def loss(A, B, Q, slack):
        result = sg.hinf(A, B, D, Q, R, slack=slack)
        terms = result.gamma_lower + result.X.sum((1, 2)) + (result.K**2).sum((1, 2))
        return jnp.where(result.ok, terms, 0).sum()

    def gradient():
        return jax.jit(jax.grad(loss, range(4)))(A, B, Q, slack)

    fused, kernel = gradient(), primitive._kernel
    monkeypatch.setattr(
        primitive, "_kernel", lambda *x: None if "least" in x[1].kernel else kernel(*x)
    )
    jax.clear_caches()
    for found, truth in zip(fused, gradient(), strict=True):
        assert np.isfinite(truth).all() and abs(truth).max() > 0.1 and (found[4] == 0).all()
        np.testing.assert_allclose(found, truth, rtol=1e-6, atol=1e-7)


def test_the_limit_gain_against_the_scalar_closed_form():
    gain = jax.jit(jax.value_and_grad(jax.grad(lambda r: sg.hinf(0.5, 0.5, 1, 0.1, r).K[0, 0])))
    np.testing.assert_allclose(gain(2.0), [-0.1 / 4, 0.2 / 8], rtol=1e-3)  # K = bq/(r(1 − a))


@pytest.mark.slow("portable")
def test_the_fused_gradient_can_be_differentiated_in_reverse(backend):
    rng = np.random.default_rng(4)
    A, B, _, Q, R = oracles.plants(rng, 5, 4, 4, size=0.5)
    point = A[0], B, Q, R[0] + np.eye(4), 0.02 * B
    direction = directions(point, (2, 3))

    def slope(*point):
        gradient = jax.grad(lambda *x: (sg.dare(*x).K ** 2).sum(), range(5))(*point)
        return sum((a * b).sum() for a, b in zip(gradient, direction, strict=True))

    both = jax.jit(jax.value_and_grad(slope, range(5)))
    found = sum((a * b).sum() for a, b in zip(both(*point)[1], direction, strict=True))
    np.testing.assert_allclose(
        found, difference(lambda *x: both(*x)[0], point, direction, 1e-4), 1e-6
    )


def test_given_level_and_its_own_derivative():
    point = joined(True)
    gamma = 1.3 * np.asarray(sg.hinf(*point).gamma)[:, None, None]
    check(
        pick("K", "X", solver=lambda *x: sg.hinf(*x[:5], gamma=x[5][:, 0, 0])),
        [*point, gamma],
        (3, 4),
    )


@pytest.mark.parametrize("options", [{"information": "full"}, {"discrete": False}], ids=str)
@pytest.mark.slow("discrete")
def test_slack_in_the_other_games(options):
    point = [*joined(options.get("discrete", True)), np.full((12, 1, 1), 0.2)]
    solver = functools.partial(sg.hinf, **options)
    f = jax.jit(pick("gamma", "X", "K", solver=lambda *x: solver(*x[:5], slack=x[5][:, 0, 0])))
    direction = directions(point, (3, 4))
    both = jax.jit(lambda *x: jax.jvp(f, x, tuple(direction)))
    truth = difference(lambda *x: both(*x)[0], point, direction, 1e-4)
    for found, wanted in zip(both(*point)[1], truth, strict=True):
        assert (errors(found, wanted) < 1e-6).all()


@pytest.mark.parametrize("discrete", [True, False])
@pytest.mark.slow("False")
def test_norm(discrete):
    rng = np.random.default_rng(3)
    A, B, C, _, _ = oracles.plants(rng, 8, 4, 2, 3)
    A = (
        A / 1.2 / abs(np.linalg.eigvals(A)).max(1)[:, None, None]
        if discrete
        else A - A.mT - 0.3 * np.eye(4)
    )
    point = A, B, C.mT, rng.normal(size=(8, 3, 2))
    check(pick("value", solver=sg.hinf_norm, discrete=discrete), point, step=1e-5)


@pytest.mark.parametrize("solver", ["dare", "hinf", "full"])
def test_a_failed_task_adds_nothing_to_a_shared_gradient(solver):
    A, B, D, Q, R = (x[0] if i != 3 else x.copy() for i, x in enumerate(games(True, False)))

    def loss(A, Q, weights):
        if solver == "dare":
            result = sg.dare(A, B, Q, R)
        else:
            result = sg.hinf(A, B, D, Q, R, gamma=99.0, information=solver.replace("hinf", "state"))
        return jnp.where(result.ok, weights * (result.K**2).sum((1, 2)), 0).sum()

    gradient = jax.jit(jax.grad(loss, (0, 1)))
    wanted = gradient(A, Q.copy(), 1.0 * (np.arange(6) != 2))  # the call may still be reading it
    Q[2] = np.nan
    for found, truth in zip(gradient(A, Q, np.ones(6)), wanted, strict=True):
        assert abs(truth).max() > 0
        np.testing.assert_allclose(found, truth, rtol=1e-12)


def test_a_tie_has_no_derivative_and_says_so():
    I, a = np.eye(2), np.diag([0.5, 0.5])
    A = np.array([a, a, np.diag([0.5, -0.5]), [[0, 0.5], [-0.5, 0]], a, a])
    Q = np.array([3 * I, 0.1 * I, 0.1 * I, 0.1 * I, np.diag([3, 2]), np.diag([0.1, 0.09])])

    def total(Q):
        result = sg.hinf(A, 0.5 * I, I, Q, 1)
        return result.gamma.sum() + result.K.sum(), result

    gradient, result = jax.jit(jax.grad(total, has_aux=True))(Q)
    assert result.ok.all() and result.differentiable.tolist() == [False] * 3 + [True] * 3
    assert (gradient[:3] == 0).all() and (abs(gradient[3:]).sum((1, 2)) > 0.1).all()


def test_a_hessian_through_a_loop_under_vmap():
    def unrolled(a):
        step = lambda q, _: (sg.dare(a, 1, q, 1).X[0, 0], None)  # noqa: E731
        return jax.lax.scan(step, 1.0, length=2)[0]

    def closed_form(a):
        root = lambda q: ((a**2 + q - 1) + jnp.sqrt((a**2 + q - 1) ** 2 + 4 * q)) / 2  # noqa: E731
        return root(root(1.0))

    points = jnp.array([0.5, 1.5])
    found = jax.jit(jax.vmap(jax.hessian(unrolled)))(points)
    np.testing.assert_allclose(found, jax.vmap(jax.hessian(closed_form))(points), rtol=1e-11)


def test_a_failed_level_or_disturbance_adds_nothing_to_a_shared_gradient():
    A, B, D, Q, R = (x[0] if i != 2 else x.copy() for i, x in enumerate(games(True, False)))
    levels = np.full(6, 99.0)

    def loss(A, B, scale, D, levels, weights):
        result = sg.hinf(A, B, D, Q, R, gamma=scale + levels)
        return jnp.where(result.ok, weights * (result.K**2).sum((1, 2)), 0).sum()

    gradient = jax.jit(jax.grad(loss, (0, 1, 2, 3)))
    wanted = gradient(A, B, 0.0, D.copy(), levels.copy(), 1.0 * (np.arange(6) >= 4))
    D[0], D[1], levels[2], levels[3] = np.nan, np.inf, np.nan, 0
    for found, truth in zip(gradient(A, B, 0.0, D, levels, np.ones(6)), wanted, strict=True):
        assert abs(truth).max() > 0
        np.testing.assert_allclose(found, truth, rtol=1e-12)


@pytest.mark.parametrize("backend", ["native"], indirect=True)
def test_float32_derivatives_compose_without_x64(backend):
    """A shared plant that is sampled fast, and a task that fails."""
    A, B = np.float32([[1, 1e-4], [0, 1]]), np.float32([[5e-9], [1e-4]])
    weights = np.float32([0.5, np.nan, 3])

    def loss(A, weights):
        result = sg.dare(A, B, weights[:, None, None] * jnp.eye(2, dtype=A.dtype)[None], 1)
        return jnp.where(result.ok[:, None, None], result.K, 0).sum()

    def derivatives(A, weights):
        forward, twice = jax.jacfwd(loss, 1), jax.jacrev(jax.grad(loss, 1), 1)
        return jax.grad(loss)(A, weights), forward(A, weights), twice(A, weights)

    with jax.enable_x64(False):
        found = jax.jit(derivatives)(A, weights)
    known = jax.jit(derivatives)(A.astype(float), weights.astype(float))
    for narrow, wide in zip(found, known, strict=True):
        assert narrow.dtype == np.float32 and np.isfinite(wide).all()
        np.testing.assert_allclose(narrow, wide, rtol=1e-5)
