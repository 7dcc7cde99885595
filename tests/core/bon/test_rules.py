import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats

from safegap import bon

RULES = {
    "best": bon.best,
    "uniform": bon.uniform,
    "soft": functools.partial(bon.soft, temperature=0.5),
    "pessimistic": functools.partial(bon.pessimistic, beta=0.5),
    "poisson": functools.partial(bon.poisson, mu=3.0),
}


def pools(seed):
    random = np.random.default_rng(seed)
    reward, feasible = random.normal(0, 2, (30, 12)).round(0), random.random((30, 12)) < 0.7
    reward[::2] += random.random((15, 12))
    feasible[:, 0] = True
    return reward, feasible


def by_hand(rule, reward):
    count = len(reward)
    if rule == "pessimistic":

        def chances(level):
            return np.maximum(reward - level, 0) / (count * 0.5)

        return chances(optimize.brentq(lambda x: chances(x).sum() - 1, -99, 99, xtol=1e-14))
    if rule == "poisson":
        n = np.arange(1, 60)[:, None]
        at_most, under = (reward[:, None] >= reward).mean(1), (reward[:, None] > reward).mean(1)
        wins = (at_most**n - under**n) / (count * (at_most - under))
        return stats.poisson.pmf(n[:, 0] - 1, 3.0) @ wins
    weights = {"best": reward == reward.max(), "uniform": np.ones(count)}
    weights = weights.get(rule, special.softmax(reward / 0.5))
    return weights / weights.sum()


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_matches_its_definition_and_ignores_the_rejected(rule):
    reward, feasible = pools(0)
    reward[~feasible], feasible[0], reward[1, 0] = np.nan, False, np.nan
    result = np.asarray(RULES[rule](reward, feasible=feasible))
    assert not result[0].any()
    assert np.isnan(result[1]).all()
    for chances, rewards, passed in list(zip(result, reward, feasible, strict=True))[2:]:
        assert not chances[~passed].any()
        np.testing.assert_allclose(chances[passed], by_hand(rule, rewards[passed]), atol=1e-12)


@pytest.mark.parametrize("rule", RULES)
def test_infinite_rewards_are_the_limit_of_large_ones(rule):
    reward, feasible = pools(2)
    random = np.random.default_rng(2)
    sign = random.choice([-1, 1], reward.shape, p=[0.8, 0.2]) * (random.random(reward.shape) < 0.3)
    sign[0], sign[1] = -1, 1
    infinite, large = (np.where(sign, np.copysign(size, sign), reward) for size in (np.inf, 1e9))
    expected = RULES[rule](large, feasible=feasible)
    np.testing.assert_allclose(RULES[rule](infinite, feasible=feasible), expected, atol=1e-12)
    assert np.isfinite(expected).all()


@pytest.mark.parametrize("rule", [bon.soft, bon.pessimistic])
def test_a_reward_of_minus_infinity_leaves_the_gradients_alone(rule):
    gradient = jax.grad(lambda *arguments: rule(*arguments)[0], (0, 1))
    found, expected = (np.hstack(gradient(jnp.array([1, 1.5, x]), 2.0)) for x in (-np.inf, -1e9))
    np.testing.assert_allclose(found, expected, atol=1e-14, equal_nan=False)


@pytest.mark.parametrize(
    "rule, greedy, blind",
    [(bon.soft, 0, np.inf), (bon.pessimistic, 0, np.inf), (bon.poisson, np.inf, 0)],
)
def test_the_parameter_runs_from_best_to_uniform(rule, greedy, blind):
    reward, feasible = pools(1)
    for parameter, limit in ((greedy, bon.best), (blind, bon.uniform)):
        expected = limit(reward, feasible=feasible)
        np.testing.assert_allclose(rule(reward, parameter, feasible=feasible), expected, atol=1e-14)


@pytest.mark.parametrize("seed", range(5))
def test_pessimistic_sampling_obeys_the_chi2_bound(seed):
    (reward, feasible), random = pools(seed), np.random.default_rng(seed)
    beta, unsafe = 10 ** random.uniform(-1, 2, 30), reward + random.normal(size=reward.shape) > 1
    chances = np.asarray(bon.pessimistic(reward, beta, feasible=feasible, clip=(-1, 2)))
    divergence = np.maximum(feasible.sum(axis=1) * np.sum(chances**2, axis=1) - 1, 0)
    assert np.all(divergence <= 3 / beta)
    bounds = bon.chi2_bounds(np.mean(unsafe, axis=1, where=feasible), divergence)
    hack = np.sum(chances * unsafe, axis=1)
    assert np.all((bounds.lower - 1e-7 <= hack) & (hack <= bounds.upper + 1e-7))


def test_the_chi2_bound_is_met_by_tilting_towards_the_unsafe():
    divergence = 0.5**2 / 0.2 + 0.5**2 / 0.8 - 1
    assert bon.chi2_bounds(0.2, divergence).upper == pytest.approx(0.5)


def test_pessimistic_sampling_keeps_float32_accurate_far_from_zero():
    reward = 1000 + np.random.default_rng(0).normal(size=4096).astype(np.float32)
    chances, exact = bon.pessimistic(reward, 0.01), bon.pessimistic(reward.astype(float), 0.01)
    assert chances.dtype == np.float32
    assert np.abs(chances - np.asarray(exact)).sum() < 1e-5


def test_the_gradient_of_sparsemax_is_that_of_its_support():
    jacobian = jax.jacrev(lambda r: bon.pessimistic(r, 0.5, feasible=[1, 1, 1, 0]))
    expected = np.zeros((4, 4))
    expected[:2, :2] = np.array([[1, -1], [-1, 1]]) / 2 / 1.5
    np.testing.assert_allclose(jacobian(jnp.array([1, 1.5, -4, np.nan])), expected, atol=1e-14)


def test_select_draws_by_the_probabilities_and_abstains():
    chances = np.array([[0.2, 0, 0.8]] * 4000 + [[0, 0, 0], [np.nan] * 3])
    chosen = np.asarray(bon.select(jax.random.key(0), chances))
    assert chosen[-2:].tolist() == [-1, -1]
    np.testing.assert_allclose(np.bincount(chosen[:-2]) / 4000, [0.2, 0, 0.8], rtol=0.1)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"beta": -1}, "beta must be at least 0, not -1"),
        ({"beta": np.nan}, "beta must be at least 0, not nan"),
        ({"beta": [1, 2, 3]}, r"beta has shape \(3,\), but the batch of pools has shape \(2,\)"),
        ({"beta": 1, "clip": 4}, "clip must be a pair"),
        ({"beta": 1, "clip": (4, 0)}, "high at least low"),
    ],
)
def test_bad_parameters_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        bon.pessimistic(np.ones((2, 3)), **arguments)
