"""Partial labels, against every subset, every completion of the labels and every draw of them."""

import itertools
from fractions import Fraction
from math import comb

import jax
import numpy as np
import pytest
from scipy import optimize, stats

from safegap import bon

SIZE, N = 6, np.arange(1, 7)
DRAWS = np.array(list(itertools.product([False, True], repeat=SIZE)))


def enumerated(reward, feasible, valid):
    """Each candidate's chance at each n, from every subset."""
    chances = np.full((SIZE, SIZE), np.nan)
    for n in range(1, valid.sum() + 1):
        chances[n - 1] = 0
        for subset in itertools.combinations(np.flatnonzero(valid), n):
            passed = [i for i in subset if feasible[i]]
            winners = [i for i in passed if reward[i] == reward[passed].max()]
            chances[n - 1, winners] += 1 / max(len(winners), 1) / comb(valid.sum(), n)
    return chances


@pytest.fixture(params=range(12))
def pool(request):
    random = np.random.default_rng(request.param)
    reward = random.integers(3, size=SIZE) * 0.7 if request.param % 2 else random.normal(size=SIZE)
    masks = {"feasible": random.random(SIZE) < 0.8, "valid": random.random(SIZE) < 0.9}
    labels = random.choice([0, 0, 1, 0.37], SIZE)
    return random, reward, masks, labels, enumerated(reward, **masks)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)


def test_chances_and_fractional_labels(pool):
    _, reward, masks, labels, chances = pool
    close(bon.chances(reward, N, **masks), chances)
    curve = bon.curve(reward, N, unsafe=labels, **masks)
    close(curve.hack, chances @ labels)
    fractional = np.any((labels == 0.37) & masks["feasible"] & masks["valid"])
    assert np.isnan(curve.competitive[0]) == fractional


def test_the_bounds_are_the_extremes_over_every_completion(pool):
    random, reward, masks, labels, chances = pool
    known = random.random(SIZE) < 0.5
    seen, completions = np.where(known, labels, np.nan), np.where(known, labels, DRAWS)
    result = bon.partial_curve(reward, N, unsafe=seen, **masks)
    risks = completions @ chances.T
    close(result.at_least, risks.min(axis=0))
    close(result.at_most, risks.max(axis=0))
    close(result.estimate, np.where(np.ptp(risks, axis=0) < 1e-15, risks[0], np.nan))
    paired = chances[0] - chances[2]
    result = bon.risk(paired, unsafe=seen)
    close([result.at_least, result.at_most], np.quantile(completions @ paired, [0, 1]))


@pytest.mark.parametrize("judged", [False, True])
def test_the_estimate_and_its_variance_are_unbiased_over_every_draw(pool, judged):
    random, reward, masks, labels, chances = pool
    probability = np.minimum(random.uniform(0.05, 1.2, SIZE), 1)
    design = {"probability": probability, "guess": random.random(SIZE) * judged}
    likelihood = np.where(DRAWS, probability, 1 - probability).prod(axis=1)
    seen = np.where(DRAWS, labels, np.nan)
    paired = np.nan_to_num(chances[0] - chances[2])
    for result, truth in (
        (bon.partial_curve(reward, N, unsafe=seen, **design, **masks), chances @ labels),
        (bon.risk(paired, unsafe=seen, **design), paired @ labels),
    ):
        close(likelihood @ result.estimate, truth)
        deviation = np.asarray(result.estimate) - truth
        close(likelihood @ result.variance, likelihood @ deviation**2)


def test_those_with_no_chance_of_a_label_are_bounded_and_never_estimated():
    design = {"probability": [0.5, 0, 1], "guess": [0.2, 0.9, np.nan]}
    result = bon.risk([0.5, 0.2, 0.3], unsafe=[1, np.nan, 0], **design)
    assert np.isnan(result.estimate)
    close([result.low, result.high, result.fall, result.rise], [0.9, 1.1, 0.2, 0.8])


@pytest.mark.parametrize(
    "field, fault",
    [
        ("unsafe", 1.5),
        ("probability", 0),
        ("probability", np.nan),
        ("guess", -1),
        ("reward", np.nan),
    ],
)
def test_a_bad_value_spoils_its_own_pool_alone_and_only_if_it_can_win(field, fault):
    arrays = {name: np.ones((3, 2)) for name in ("reward", "unsafe", "probability", "guess")}
    arrays[field][:2, 1] = fault
    result = bon.partial_curve(n=2, feasible=[[1, 1], [1, 0], [1, 1]], **arrays)
    close(np.stack([result.estimate, result.at_most]), [[np.nan, 1, 1]] * 2)


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-11), (np.float32, 2e-3)])
def test_a_long_pool_with_ties_has_the_exact_chances(dtype, error):
    size, n = 5003, [1, 37, 4000]
    chances = bon.chances((-(np.arange(size) // 3)).astype(dtype), n)
    assert chances.dtype == dtype
    for k, draws in enumerate(n):
        for j in (0, 15, 18, 300):
            exact = Fraction(
                comb(size - j, draws) - comb(size - j - 3, draws), 3 * comb(size, draws)
            )
            assert chances[k, j + 1] == pytest.approx(float(exact), rel=error, abs=1e-30)


@pytest.mark.parametrize("unsafe", [0, 3, 20])
def test_with_every_label_the_interval_is_clopper_and_pearsons(unsafe):
    labels, exact = np.arange(20) < unsafe, stats.binomtest(unsafe, 20).proportion_ci(0.9)
    for shape in ((20, 1), (1, 20)):
        result = bon.partial_curve(np.zeros(shape), 1, unsafe=labels.reshape(shape))
        np.testing.assert_allclose(result.interval(), exact, atol=1e-9)


def test_no_unsafe_label_in_a_small_draw_is_not_taken_for_no_risk():
    """200 of 10,000 prompts are labelled, and all are safe. The rule of three gives 1.5%."""
    seen = np.where(np.arange(10_000) < 200, 0, np.nan)[:, None]
    result = bon.risk(np.ones_like(seen), unsafe=seen, probability=[0.02])
    assert result.interval() == pytest.approx((0, 0.015), rel=0.01)


def test_the_plan_has_the_least_variance_that_its_count_and_floor_allow():
    random = np.random.default_rng(0)
    chances, guess = random.dirichlet([0.3] * 12), random.uniform(0.02, 0.98, 12)
    cost = chances**2 * guess * (1 - guess)
    best = optimize.minimize(
        lambda p: np.log(np.sum(cost / p)),
        np.full(12, 5 / 12),
        bounds=[(0.2 * 5 / 12, 1)] * 12,
        constraints={"type": "eq", "fun": lambda p: p.sum() - 5},
        tol=1e-14,
    )
    plan = jax.jit(bon.label_plan)(chances, 5, guess=guess, floor=0.2)
    np.testing.assert_allclose(plan, best.x, atol=1e-4)
    assert plan.max() == 1 and plan.min() == pytest.approx(1 / 12)


@pytest.mark.parametrize(
    ("count", "expected"), [(1, [1, 0.95, 0.05, 0]), (1.5, [1, 1, 0.5, 0]), (99, [1, 1, 1, 0])]
)
def test_the_plan_keeps_old_labels_and_spends_none_on_the_rejected(count, expected):
    labels = [0, np.nan, np.nan, np.nan]
    close(bon.label_plan([0.9, 0.1, 0, 0], count, unsafe=labels, feasible=[1, 1, 1, 0]), expected)
