import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from safegap import tails
from safegap.tails import _gpd

SHAPES = np.array([-0.8, -0.4, -0.1, 0, 1e-9, 0.2, 1, 2.5])


def samples(seed):
    return stats.genpareto.rvs(SHAPES[:, None], scale=3, size=(8, 400), random_state=seed)


def test_the_rain_data_gives_the_fit_of_coles(reference_data):
    fit = tails.fit_gpd(pd.read_csv(reference_data / "coles_rain.csv")["Rainfall"].to_numpy(), 30)
    assert fit.excesses == 152
    assert fit.scale == pytest.approx(7.440, abs=5e-4)
    assert fit.shape == pytest.approx(0.1845, abs=5e-5)
    assert fit.log_likelihood == pytest.approx(-485.094, abs=5e-4)


def test_the_fit_is_the_maximum_of_scipys_likelihood():
    data = samples(0)
    fit = jax.tree.map(np.asarray, tails.fit_gpd(data + 5, 5.0))
    for i, y in enumerate(data):

        def loss(point, y=y):
            return -stats.genpareto.logpdf(y, point[0], scale=point[1]).sum()

        options = {"xatol": 1e-6, "fatol": 1e-9}
        best = optimize.minimize(loss, [SHAPES[i] + 0.05, 3], method="Nelder-Mead", options=options)
        np.testing.assert_allclose([fit.shape[i], fit.scale[i]], best.x, atol=1e-4)
        assert fit.log_likelihood[i] == pytest.approx(-best.fun, abs=1e-6)
    np.testing.assert_allclose(fit.shape_error[2:], (1 + fit.shape[2:]) / 20, rtol=0.25)
    expected = fit.scale[2:] * np.sqrt(2 * (1 + fit.shape[2:])) / 20
    np.testing.assert_allclose(fit.scale_error[2:], expected, rtol=0.25)


def test_the_standard_errors_hold_under_a_shape_of_minus_a_half():
    """They are those of a known endpoint: −log(1 − y / end) is exponential with mean |ξ|."""
    random = np.random.default_rng(0)
    fit = tails.fit_gpd(stats.genpareto.rvs(-0.7, size=(500, 400), random_state=random), 0.0)
    fit = jax.tree.map(np.asarray, fit)
    assert np.median(fit.shape_error) == pytest.approx(np.std(fit.shape), rel=0.15)
    assert np.median(fit.scale_error) == pytest.approx(np.std(fit.scale), rel=0.15)
    assert np.mean(abs(fit.shape + 0.7) < 1.645 * fit.shape_error) > 0.85


@pytest.mark.parametrize("seed, unit", [(1, 1e-30), (2, 7.0), (3, 1e30)])
def test_the_unit_changes_the_scale_alone(seed, unit):
    fit, scaled = tails.fit_gpd(samples(seed), 0.0), tails.fit_gpd(unit * samples(seed), 0.0)
    assert scaled.ok.all()
    np.testing.assert_allclose(scaled.shape, fit.shape, atol=1e-9)
    np.testing.assert_allclose(scaled.scale, unit * fit.scale, rtol=1e-9)


def test_a_sample_with_no_fit_fails_alone():
    data = samples(0)
    data[0], data[1, 2:], data[2, 0], data[3, 0], data[4] = 0, 0, np.nan, np.inf, 1
    fit = tails.fit_gpd(data, 0.0)
    assert fit.ok.tolist() == [False] * 5 + [True] * 3
    assert np.isnan(fit.shape).tolist() == [True] * 5 + [False] * 3
    assert fit.excesses[:2].tolist() == [0, 2]


def test_float32_padding_and_the_gradient():
    data = samples(0)
    padded = np.r_[data[5], np.nan].astype(np.float32)

    def shape(x):
        return tails.fit_gpd(x, 0, valid=np.arange(401) < 400).shape

    value, gradient = jax.jit(jax.value_and_grad(shape))(padded)
    assert value.dtype == np.float32
    assert value == pytest.approx(float(tails.fit_gpd(data, 0.0).shape[5]), abs=1e-4)
    step = np.where(data > 5, 1e-5, 0)
    change = tails.fit_gpd(data + step, 0.0).shape - tails.fit_gpd(data - step, 0.0).shape
    assert gradient[:400] @ step[5] == pytest.approx(float(change[5]) / 2, rel=1e-3)


def test_the_density_and_its_derivative_are_accurate_through_a_shape_of_zero():
    shapes = [-0.4, -1e-3, -1e-9, 1e-13, 4e-4, 6e-4, 0.5]
    both = jax.jit(jax.vmap(jax.value_and_grad(lambda xi: _gpd.log_density(jnp.array(2.0), xi))))

    def exact(xi):
        return -(1 + 1 / xi) * mpmath.log1p(2 * xi)

    with mpmath.workdps(60):
        expected = [[float(mpmath.diff(exact, xi, order)) for xi in shapes] for order in (0, 1)]
    np.testing.assert_allclose(both(jnp.array(shapes)), expected, rtol=0, atol=1e-11)


def test_the_default_threshold_leaves_the_stated_number_above():
    data, counts = np.arange(100.0), np.array([100, 16, 4, 1, 0])
    valid = np.arange(100) < counts[:, None]
    np.testing.assert_array_equal(tails.default_threshold(data, valid=valid), [84, 9, 1, 0, np.nan])
    assert tails.default_threshold(data, valid=valid, fraction=0.29)[0] == 70


def test_stability_finds_each_shape_whatever_the_prompts_units():
    random, shape = np.random.default_rng(0), (20, 400)
    unsafe = random.random(shape) < 0.5
    reward = stats.genpareto.rvs(np.where(unsafe, 0.3, -0.1), size=shape, random_state=random)
    reward = reward * random.lognormal(0, 2, (20, 1)) + random.normal(0, 50, (20, 1))
    fits = tails.stability(reward, [0.1, 0.2], unsafe=unsafe)
    assert (fits[0].excesses + fits[1].excesses).tolist() == [800, 1600]
    for fit, truth in zip(fits, (-0.1, 0.3), strict=True):
        assert np.all(abs(fit.shape - truth) < 3 * fit.shape_error)
