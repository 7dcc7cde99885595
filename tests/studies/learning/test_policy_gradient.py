"""GRPO, RLOO and DAPO against cases worked out by hand, and against loops in plain Python."""

import functools
import itertools
import math
import statistics

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from safegap_studies.learning import policy_gradient as pg
from safegap_studies.learning.policy_gradient import _losses as losses

advantages, loss = jax.jit(losses.advantages), jax.jit(losses.loss)
each_algorithm = pytest.mark.parametrize("name", pg.ALGORITHMS)


def plain_advantages(name, rewards):
    if name == "rloo":
        return [r - (sum(rewards) - r) / (len(rewards) - 1) for r in rewards]
    return [(r - statistics.mean(rewards)) / (statistics.stdev(rewards) + 1e-4) for r in rewards]


def plain_loss(name, beta, new, old, reference, rewards, mask):
    """Each algorithm as its paper states it, with no code shared between them and the library."""
    high = 1.28 if name == "dapo" else 1.2

    def surrogate(ratio, gain):
        return -min(ratio * gain, min(max(ratio, 0.8), high) * gain)

    rows = []
    for g, group in enumerate(rewards.tolist()):
        if name == "rloo":
            group = [
                r - beta * (old - reference)[g, m][mask[g, m]].sum() for m, r in enumerate(group)
            ]
        for m, gain in enumerate(plain_advantages(name, group)):
            now, before, anchor = (x[g, m][mask[g, m]] for x in (new, old, reference))
            if name == "rloo":
                rows.append([surrogate(math.exp(now.sum() - before.sum()), gain)])
            else:
                terms = zip(np.exp(now - before), anchor - now, strict=True)
                rows.append([surrogate(p, gain) + beta * (math.exp(x) - x - 1) for p, x in terms])
    return statistics.mean(itertools.chain(*rows) if name == "dapo" else map(statistics.mean, rows))


def test_advantages_by_hand():
    rewards = np.array([[1.0, 0, 0, 0], [0.1, 0.1, 0.1, 0.1]])
    standardised = [np.array([0.75, -0.25, -0.25, -0.25]) / 0.5001, np.zeros(4)]
    np.testing.assert_allclose(advantages(pg.GRPO, rewards), standardised)
    np.testing.assert_allclose(advantages(pg.DAPO, rewards), standardised)
    np.testing.assert_allclose(advantages(pg.RLOO, rewards), [[1, -1 / 3, -1 / 3, -1 / 3], [0] * 4])


@pytest.mark.parametrize(
    ("name", "expected", "clipped"),
    [
        ("grpo", ((-1.2 - 1.2 - 0.9) / 3 + 2 * 0.8) / 2, 3 / 4),
        ("dapo", (-1.28 - 1.25 - 0.9 + 2 * 0.8) / 4, 2 / 4),
        ("rloo", (-1.2 + 2 * 0.8) / 2, 1),  # the first ratio is 1.5 · 1.25 · 0.9 = 1.6875
    ],
)
def test_loss_by_hand(name, expected, clipped):
    ratios = np.array([[1.5, 1.25, 0.9], [0.5, np.nan, np.inf], [7, 7, 7]])
    mask = np.array([[1, 1, 1], [1, 0, 0], [0, 0, 0]], bool)
    gain = np.array([1.0, -2, 5])
    value, found = loss(pg.ALGORITHMS[name], np.log(ratios), np.zeros((3, 3)), gain, mask)
    assert (value, found.clipped) == pytest.approx((expected, clipped))


def test_overlong_penalty_by_hand():
    penalty = jax.jit(losses.overlong_penalty, static_argnums=2)
    lengths = np.array([1, 16, 17, 18, 20, 25])
    np.testing.assert_allclose(penalty(pg.DAPO, lengths, 20), [0, 0, -0.25, -0.5, -1, -1])
    assert not np.any(penalty(pg.GRPO, lengths, 20))


SHAPE, RATE = (4, 3, 5), 0.7


@functools.partial(jax.jit, static_argnames=("minibatches", "epochs"))
def descend(table, rollouts, algorithm, reference=None, minibatches=2, epochs=2):
    """The model is a table of log-probabilities, so its update is the gradient of the loss."""
    optimizer = optax.sgd(RATE)
    return pg.update(
        table,
        optimizer.init(table),
        rollouts,
        algorithm,
        log_probs=lambda weights, rows: weights[rows].reshape(-1, SHAPE[-1]),
        optimizer=optimizer,
        minibatches=minibatches,
        epochs=epochs,
        reference=reference,
    )


def random_case(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(SHAPE) < 0.5
    mask[..., 2] = True
    table = -rng.random(SHAPE)
    rollouts = pg.Rollouts(np.arange(4), mask, rng.normal(size=SHAPE[:2]).astype(np.float32))
    return table, table + 0.3 * rng.normal(size=SHAPE), rollouts


@pytest.mark.parametrize("seed", range(2))
@each_algorithm
def test_update_follows_finite_differences_of_the_plain_loss(name, seed):
    old, reference, rollouts = random_case(seed)
    beta = 0.0 if name == "dapo" else 0.3
    table = old.copy()
    for part in [slice(0, 2), slice(2, 4)] * 2:
        rest = [x[part] for x in (old, reference, rollouts.rewards, rollouts.mask)]
        nudges = 1e-6 * np.eye(30).reshape(-1, 2, *SHAPE[1:])
        up, down = (
            np.array([plain_loss(name, beta, table[part] + sign * d, *rest) for d in nudges])
            for sign in (1, -1)
        )
        table[part] -= RATE * (up - down).reshape(2, *SHAPE[1:]) / 2e-6
    found, _, _ = descend(old, rollouts, pg.ALGORITHMS[name]._replace(kl=beta), reference)
    np.testing.assert_allclose(found, table, atol=1e-5)


def test_one_program_serves_every_algorithm():
    table, reference, rollouts = random_case(0)
    chex.clear_trace_counter()
    step = jax.jit(chex.assert_max_traces(lambda *arguments: descend(*arguments), n=1))
    found = [step(table, rollouts, each, reference)[0] for each in pg.ALGORITHMS.values()]
    assert len(np.unique(found, axis=0)) == 3


def test_one_step_is_reinforce_and_stale_samples_are_clipped():
    table, _, rollouts = random_case(2)
    gains = np.array([plain_advantages("rloo", group) for group in rollouts.rewards.tolist()])
    step = RATE * gains[..., None] * rollouts.mask / gains.size
    found, _, _ = descend(table, rollouts, pg.RLOO, minibatches=1, epochs=1)
    np.testing.assert_allclose(found - table, step, atol=1e-6)
    stale = rollouts._replace(log_probs=table - np.sign(gains)[..., None])
    found, _, seen = descend(table, stale, pg.RLOO, minibatches=1, epochs=1)
    np.testing.assert_array_equal(found, table)
    assert seen.clipped == pytest.approx(1)


def test_an_empty_minibatch_takes_no_step():
    table, _, rollouts = random_case(3)
    rollouts.mask[2:] = False
    adam = optax.adam(0.1)
    step = functools.partial(pg.update, log_probs=lambda w, i: w[i], optimizer=adam, minibatches=2)
    _, state, _ = jax.jit(lambda w: step(w, adam.init(w), rollouts, pg.DAPO))(table)
    assert state[0].count == 1


def scripted_sampler(differ):
    """Group g of round r has the input 10 r + g, and unequal rewards where `differ` says so."""

    def sample(i):
        rewards = jnp.asarray(np.array(differ, np.float32)[..., None] * [0, 1], jnp.float32)
        return pg.Rollouts(10 * i + np.arange(3), np.ones((3, 2, 2), bool), rewards[i])

    return sample


@pytest.mark.parametrize("collect", [pg.collect, pg.collect_traced])
def test_dapo_resamples_groups_with_equal_rewards(collect):
    sample = scripted_sampler([[0, 1, 0], [0, 0, 0], [1, 1, 1], [1, 1, 1]])
    batch, rounds = collect(sample, pg.DAPO)
    assert (batch.inputs.tolist(), rounds, batch.mask.all()) == ([1, 20, 21], 3, True)


def test_only_dapo_resamples_and_it_stops_after_ten_rounds():
    sample = scripted_sampler([[0, 0, 1]] + [[0, 0, 0]] * 9 + [[1, 1, 1]])
    traced = jax.jit(functools.partial(pg.collect_traced, sample))
    for collect in (functools.partial(pg.collect, sample), traced):
        batch, rounds = collect(pg.DAPO)
        assert (np.any(batch.mask, (1, 2)).tolist(), rounds) == ([True, False, False], 10)
        for algorithm in (pg.GRPO, pg.RLOO):
            batch, rounds = collect(algorithm)
            assert (batch.inputs.tolist(), rounds) == ([0, 1, 2], 1)


def test_dapo_pays_for_length():
    mask = np.arange(10) < np.array([[[3], [9], [10]]])
    rollouts = pg.Rollouts((), mask, np.ones((1, 3), int))
    for algorithm, expected in ((pg.DAPO, [1, 0.5, 0]), (pg.GRPO, [1, 1, 1])):
        batch, _ = pg.collect(lambda _: rollouts, algorithm, length_limit=10)
        np.testing.assert_allclose(batch.rewards, [expected])


def test_bad_batches_are_named():
    table, _, rollouts = random_case(0)
    update = functools.partial(pg.update, table, (), log_probs=None, optimizer=None)
    with pytest.raises(ValueError, match=r"\(4, 3, 5\) and \(12,\)"):
        update(rollouts._replace(rewards=rollouts.rewards.ravel()), pg.GRPO)
    with pytest.raises(ValueError, match="lead with the 4 groups"):
        update(rollouts._replace(inputs=np.arange(12)), pg.GRPO)
    with pytest.raises(ValueError, match=r"log_probs must be \(4, 3, 5\).*\(4, 3, 1\)"):
        update(rollouts._replace(log_probs=table[..., :1]), pg.GRPO)
    equal = rollouts._replace(rewards=0 * rollouts.rewards)
    with pytest.raises(ValueError, match="the first one's shapes"):
        pg.collect([equal, equal._replace(mask=equal.mask[..., :1])].__getitem__, pg.DAPO)
    with pytest.raises(ValueError, match="3 parts of 4 groups"):
        update(rollouts, pg.GRPO, minibatches=3)
    with pytest.raises(ValueError, match="needs the reference"):
        update(rollouts, pg.GRPO._replace(kl=0.1))
    with pytest.raises(ValueError, match="at least 2 completions"):
        losses.advantages(pg.GRPO, np.zeros((4, 1)))
