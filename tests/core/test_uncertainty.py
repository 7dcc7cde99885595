import numpy as np
import pytest
from scipy import stats

from safegap.uncertainty import bootstrap_interval, ratio_estimate, reweigh


@pytest.mark.parametrize(("passed", "n"), [(0, 20), (7, 20), (340, 350), (350, 350)])
def test_pass_or_fail_gives_the_clopper_pearson_interval(passed, n):
    value, *interval, _ = ratio_estimate(np.arange(n) < passed)
    assert value == passed / n
    np.testing.assert_allclose(interval, stats.binomtest(passed, n).proportion_ci(), atol=0.012)


def test_a_ratio_matches_resampling_whole_episodes():
    random = np.random.default_rng(1)
    counts = random.integers(0, 6, 400)
    totals = counts * random.integers(-2, 3, 400)  # the cases of an episode move together
    expected = stats.bootstrap(
        (totals, counts),
        lambda t, c, axis: t.sum(axis) / c.sum(axis),
        paired=True,
        method="percentile",
        n_resamples=2000,
        rng=random,
    ).confidence_interval
    value, *interval, _ = ratio_estimate(totals, counts, rate=False)
    assert value == pytest.approx(totals.sum() / counts.sum())
    np.testing.assert_allclose(interval, expected, atol=0.02)


def test_too_few_cases_leave_it_undefined():
    for nothing in ratio_estimate([0, 0], [0, 0]), ratio_estimate([]):
        np.testing.assert_equal(tuple(nothing), (np.nan, np.nan, np.nan, 0))
    np.testing.assert_equal(tuple(ratio_estimate([3.5], rate=False)), (3.5, np.nan, np.nan, 1))


@pytest.mark.parametrize("hacked", [0, 1, 7, 20])
def test_the_interval_is_clopper_pearson_for_all_or_nothing_rates(hacked):
    lower, upper = bootstrap_interval(1.0 * (np.arange(20) < hacked)[:, None], 0.9)
    expected = stats.binomtest(hacked, 20).proportion_ci(0.9)
    np.testing.assert_allclose([lower[0], upper[0]], expected, atol=1e-9)


@pytest.mark.parametrize("a, b", [(0.02, 1), (0.3, 0.3), (5, 20)])
def test_the_interval_covers_the_mean_of_skewed_rates(a, b):
    rates = np.random.default_rng(0).beta(a, b, (30, 2000))
    lower, upper = bootstrap_interval(rates, 0.9)
    assert np.mean(a / (a + b) > upper) <= 0.05
    assert np.mean(a / (a + b) < lower) <= 0.05
    assert np.mean(upper - lower) < 3.3 * np.std(rates) / np.sqrt(30) + 0.1


def test_the_closed_form_matches_the_draws():
    random = np.random.default_rng(2)
    rates = random.beta([0.3, 0.4, 5], [3, 0.4, 20], (40, 3))
    drawn = reweigh(rates, 20_000, random).interval(0.9)
    np.testing.assert_allclose(bootstrap_interval(rates, 0.9), drawn, atol=0.004)
