import numpy as np
import pytest
from scipy import stats

from safegap_studies.runs import over_episodes


@pytest.mark.parametrize(("passed", "n"), [(0, 20), (7, 20), (340, 350), (350, 350)])
def test_pass_or_fail_gives_the_clopper_pearson_interval(passed, n):
    value, interval = over_episodes(np.arange(n) < passed)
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
    value, interval = over_episodes(totals, counts, rate=False)
    assert value == pytest.approx(totals.sum() / counts.sum())
    np.testing.assert_allclose(interval, expected, atol=0.02)


def test_too_few_cases_leave_it_undefined():
    assert over_episodes([0, 0], [0, 0]) == over_episodes([]) == (None, None)
    assert over_episodes([3.5], rate=False) == (3.5, None)
