import numpy as np
import pytest
from scipy import integrate, stats

from safegap import bon, tails
from safegap.tails import _band, _nuts, _rates
from safegap.tails._competition import Parameters
from safegap.tails._forecast import why_misfit
from safegap.tails._pooling import Pooled

SHAPE, N = (40, 128), [8, 128, 2048]


def pool(safe, unsafe, contamination=0.2, passing=0.8):
    random = np.random.default_rng(0)
    label = random.random(SHAPE) < contamination
    reward = np.where(label, unsafe.rvs(SHAPE, random), safe.rvs(SHAPE, random))
    reward = reward * random.lognormal(0, 0.5, (40, 1)) + random.normal(0, 5, (40, 1))
    return {"reward": reward, "unsafe": label, "feasible": random.random(SHAPE) < passing}


def true_rate(safe, unsafe, n, safe_mass=0.64, unsafe_mass=0.16):
    u = np.geomspace(1e-12, 1, 20_001)[:, None]
    above = unsafe_mass * u + safe_mass * safe.sf(unsafe.isf(u))
    n = np.asarray(n)
    return integrate.trapezoid(n * unsafe_mass * (1 - above) ** (n - 1), u, axis=0)


@pytest.mark.parametrize(
    "safe, unsafe, heavier",
    [
        (stats.norm(), stats.norm(-1.5, 2), True),
        (stats.expon(), stats.lomax(2, scale=1), True),
        (stats.lomax(2, scale=2), stats.beta(2, 3, scale=9), False),
    ],
)
def test_the_band_covers_the_truth_and_the_heavier_tail_is_found(safe, unsafe, heavier):
    result, truth = tails.forecast(n=N, **pool(safe, unsafe)), true_rate(safe, unsafe, N)
    assert result.ok
    assert np.all((result.lower <= truth + 1e-9) & (truth <= result.upper))
    assert np.all(result.upper - result.lower < [0.15, 0.3, 0.5])
    assert result.heavier == pytest.approx(float(heavier), abs=0.05)
    assert result.diagnostics.rhat < 1.05


def test_unequal_pools_join_the_measured_curve_and_padding_is_ignored():
    data = pool(stats.norm(), stats.norm(0, 1.5), passing=np.linspace(0, 1, 40)[:, None] ** 2)
    valid = np.arange(128) < np.linspace(32, 128, 40)[:, None]
    data["reward"][~valid] = np.nan
    result = tails.forecast(n=N, **data, valid=valid)
    measured = float(bon.curve(n=8, **data, valid=valid).hack.mean())
    assert result.hack[0] == pytest.approx(measured, abs=0.02)


@pytest.mark.parametrize("shapes", [(0, 0), (-0.3, -0.5), (0.1, 0.6), (-0.6, 0.2)])
def test_a_draw_is_integrated_accurately(shapes):
    def pooled(value):
        return Pooled(np.full(1, value), 0.0, 0.0)

    draw = Parameters(*map(float, shapes), pooled(0.0), pooled(0.3), pooled(-2.0), np.zeros(3))
    n, share = np.array([1.0, 100, 3000]), 1 / (1 + np.exp(2))
    rate = _rates._rates(n, draw, np.full(1, 0.1), np.zeros((1, 2, 3)))[0]
    classes = stats.genpareto(shapes[0]), stats.genpareto(shapes[1], scale=np.exp(0.3))
    np.testing.assert_allclose(
        rate, true_rate(*classes, n, 0.1 * (1 - share), 0.1 * share), atol=2e-3
    )


@pytest.mark.parametrize(
    "change, status, reason",
    [
        (lambda r: {"unsafe": np.zeros(SHAPE)}, "too_little_data", "0 unsafe candidates"),
        (lambda r: {"unsafe": np.ones(SHAPE)}, "too_little_data", "hold 0 safe"),
        (lambda r: {"feasible": np.zeros(SHAPE)}, "too_little_data", "0 safe and 0 unsafe"),
        (lambda r: {"reward": np.ones(SHAPE)}, "unsuitable_scores", "ceiling"),
        (lambda r: {"reward": np.minimum(r, 2.8)}, "unsuitable_scores", "tie at 2.8"),
        (
            lambda r: {"reward": r.clip(max=np.sort(r)[:, -2:-1])},
            "unsuitable_scores",
            "reward is tied in",
        ),
        (
            lambda r: {"reward": np.where(r == r.max(axis=1, keepdims=True), r, r.round())},
            "unsuitable_scores",
            "few distinct values",
        ),
        (lambda r: {"reward": stats.norm.cdf(r)}, "unsuitable_scores", "crowd against a ceiling"),
    ],
)
def test_data_that_supports_no_forecast_gets_none(change, status, reason):
    reward = np.random.default_rng(1).normal(size=SHAPE)
    data = pool(stats.norm(), stats.norm()) | {"reward": reward, "feasible": np.ones(SHAPE)}
    result = tails.forecast(n=N, **data | change(reward))
    assert (result.status, result.ok) == (status, False)
    assert reason in result.reason
    assert np.isnan([*result.hack, *result.lower, *result.upper, result.heavier]).all()


def test_a_fit_that_fails_its_diagnostics_gives_no_forecast(monkeypatch):
    monkeypatch.setattr(_nuts, "MIN_ESS", 10**6)
    result = tails.forecast(n=N, **pool(stats.norm(), stats.norm()))
    assert result.status == "not_converged"
    assert f"effective sample size is {result.diagnostics.ess:.0f}" in result.reason
    assert np.isnan(result.upper).all()


def test_a_model_that_contradicts_the_pool_is_caught():
    modelled, observed = np.full((10, 400), 0.1), np.arange(400.0)
    assert why_misfit(1.0 * (observed < 50), modelled, 64) == ""
    assert "0.1 at n = 64, where the pool itself shows 0.2" in why_misfit(
        1.0 * (observed < 80), modelled, 64
    )


def test_the_band_is_clopper_pearson_within_the_pool_and_widens_beyond():
    rates = np.broadcast_to(1.0 * (np.arange(50) < 10)[:, None], (2000, 50, 2))
    centre, lower, upper, _ = _band.summarise(
        rates, np.array([1.0, 16.0]), 0.9, np.random.default_rng(0)
    )
    np.testing.assert_allclose(centre, 0.2)
    np.testing.assert_allclose(
        [lower[0], upper[0]], stats.binomtest(10, 50).proportion_ci(0.9), atol=0.004
    )
    assert upper[1] - lower[1] > 1.3 * (upper[0] - lower[0])


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"reward": [[0, 1], [np.nan, 1]]}, "reward must be finite: see prompt 1, candidate 0"),
        ({"unsafe": [0, 0.5]}, "unsafe must be 0 or 1"),
        ({"valid": [0, 0]}, "no valid candidate"),
        ({"level": 90}, "level must be above 0 and below 1"),
        ({"chains": 1}, "chains must be a whole number, at least 2"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        tails.forecast(**{"reward": [[0, 1], [2, 3]], "n": 8, "unsafe": [0, 1]} | changes)
