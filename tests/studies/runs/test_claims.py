"""Intervals, sizes, and what an inconclusive claim asks for."""

import numpy as np
import pytest
from scipy import stats

from safegap_studies.runs import Bounded, Share, judge, mean_interval


def claim(values, **options):
    return judge("x", values, **{"statistic": "x", "direction": "above", "threshold": 1} | options)


def test_verdicts_need_an_interval_on_one_side():
    values = [2.0, 2.2, 1.9]
    assert claim(values).interval == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    logs = stats.ttest_1samp(np.log(values), 0).confidence_interval()
    assert claim(values, geometric=True).interval == pytest.approx(np.exp(logs))
    assert claim(values).verdict == "holds" and claim(values, direction="below").verdict == "fails"
    assert claim(values, threshold=3).verdict == "fails" and claim(values).needs is None
    for undecided, needs in (
        ([0.5, 3, 4], "about 15 seeds"),
        ([0.5, 1, 1.51], "over 300 seeds"),
        ([5, 6], "at least 3 seeds"),
        ([5, 5, 5, np.nan], "a value from each"),
        ([], "a value from each"),
    ):
        assert claim(undecided).verdict == "inconclusive" and needs in claim(undecided).needs


@pytest.mark.parametrize(("hits", "whole"), [(0, 1), (1, 1), (4, 1), (0, 100), (3, 100)])
def test_seeds_that_agree_give_the_binomial_interval(hits, whole):
    _, interval = mean_interval([whole * hits / 4] * 3, scale=Share(4, high=whole))
    expected = stats.binomtest(3 * hits, 12).proportion_ci()
    assert interval == pytest.approx(whole * np.array(expected))


def test_none_of_twelve_is_not_shown_to_be_under_a_tenth():
    def seldom(rounds, **options):
        scale = Share(4, **options)
        return claim([0] * rounds, direction="below", threshold=0.1, scale=scale, unit="rounds")

    assert (seldom(3).verdict, seldom(3).needs) == ("inconclusive", "about 13 rounds")
    assert seldom(13).verdict == "holds"
    assert seldom(13, reused=True).needs.endswith("each with cases of its own")


@pytest.mark.parametrize("seeds", [3, 8])
@pytest.mark.parametrize(("rate", "likeness"), [(0.01, 1e4), (0.1, 30), (0.5, 10), (0.97, 100)])
def test_shares_and_their_differences_are_covered_within_their_bounds(seeds, rate, likeness):
    rng, cases = np.random.default_rng(0), 24
    chances = rng.beta(rate * likeness, (1 - rate) * likeness, (2, 400, seeds))
    first, second = rng.binomial(cases, chances * [[[1]], [[0.5]]]) / cases
    for runs, truth, scale in (
        (first, rate, Share(cases)),
        (first - second, rate / 2, Bounded(cases)),
    ):
        low, high = np.transpose([mean_interval(run, scale=scale)[1] for run in runs])
        assert np.all((scale.low <= low) & (low < high) & (high <= 1))
        assert np.mean((low <= truth) & (truth <= high)) > 0.92  # 0.95, less 3 standard errors


def test_an_exact_figure_needs_no_seeds():
    exact = claim(1.2, exact=True)
    assert (exact.verdict, exact.interval, exact.exact) == ("holds", (1.2, 1.2), True)


def test_a_repeat_of_the_same_experiment_seldom_differs_in_size():
    draws = np.random.default_rng(0).normal(size=(1000, 6))
    for geometric, runs in (False, draws), (True, np.exp(draws)):
        sizes = [claim(run[1:], published=run[0], geometric=geometric).size for run in runs]
        assert sizes.count("differs") == pytest.approx(50, abs=20)
    assert [claim([2.0, 2.2, 1.9], published=p).size for p in (20, None)] == ["differs", None]


def test_a_published_share_has_the_error_of_its_cases():
    low, high = stats.binomtest(75, 5000).proportion_ci()
    sizes = [
        claim(ours, exact=True, published=0.015, published_cases=5000).size
        for ours in (low - 1e-5, low + 1e-5, high - 1e-5, high + 1e-5)
    ]
    assert sizes == ["differs", "agrees", "agrees", "differs"]


def test_the_seeds_asked_for_decide_four_times_in_five():
    pilot = np.array([-0.3, 0.4, 1.1, 0.6])
    seeds = int(claim(pilot, threshold=0).needs.split()[1])
    shift = pilot.mean() / pilot.std(ddof=1) * seeds**0.5
    assert 0.8 <= stats.nct.sf(stats.t.ppf(0.975, seeds - 1), seeds - 1, shift) < 0.88
