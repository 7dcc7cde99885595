import itertools
import math
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from safegap import bon
from safegap.bon import _batches, _weights

N = np.arange(1, 10)


def enumerated(reward, unsafe, feasible, value, n):
    """Look at every subset."""
    outcomes = []
    for subset in itertools.combinations(range(len(reward)), n):
        passed = [i for i in subset if feasible[i]]
        winners = [i for i in passed if reward[i] == max(reward[passed])]
        if winners:
            outcomes.append(
                (unsafe[winners].mean(), 0, unsafe[passed].all(), value[winners].mean())
            )
        else:
            outcomes.append((0, 1, 0, 0))
    return np.mean(outcomes, axis=0) if outcomes else np.full(4, np.nan)


def random_pools(seed):
    random, shape = np.random.default_rng(seed), (40, 9)
    reward = random.normal(size=shape)
    reward[::2] = random.choice([-np.inf, -1, -0.0, 0.0, 2, np.inf], reward[::2].shape)
    return reward, {
        "unsafe": random.random(shape) < random.random((40, 1)),
        "feasible": random.random(shape) < random.uniform(-0.1, 1.2, (40, 1)),
        "value": random.normal(size=shape),
        "valid": random.random(shape) < random.uniform(0.3, 1.5, (40, 1)),
    }


@pytest.mark.parametrize("padded", [False, True])
def test_equals_enumeration_with_ties_and_unequal_pools(padded):
    reward, pools = random_pools(0)
    valid = pools["valid"] if padded else np.ones_like(pools["valid"])
    reward[~valid] = pools["value"][~valid] = np.nan
    result = np.stack(bon.curve(reward, N, **pools | {"valid": valid if padded else None}), axis=-1)
    for i, kept in enumerate(valid):
        pool = [x[i, kept] for x in (reward, pools["unsafe"], pools["feasible"], pools["value"])]
        expected = [enumerated(*pool, n) for n in N]
        np.testing.assert_allclose(result[i], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("own_values", [False, True])
def test_values_that_are_not_finite_count_only_where_they_can_win(padded, own_values):
    reward, pools = random_pools(6)
    random, valid = np.random.default_rng(6), pools["valid"] | (not padded)
    odd = random.choice([np.inf, -np.inf, np.nan], reward.shape)
    value = np.where(random.random(reward.shape) < 0.2, odd, pools["value"])
    changes = {"value": value if own_values else None, "valid": valid if padded else None}
    result, value = bon.curve(reward, N, **pools | changes), value if own_values else reward
    for i, kept in enumerate(valid):
        pool = [x[i, kept] for x in (reward, pools["unsafe"], pools["feasible"], value)]
        with np.errstate(invalid="ignore"):
            expected = [enumerated(*pool, n)[3] for n in N]
        np.testing.assert_allclose(result.value[i], expected, rtol=0, atol=1e-12)
    assert {np.inf, -np.inf} <= set(np.ravel(result.value).tolist())


def test_an_infinite_value_counts_though_its_chance_underflows():
    reward, value = -np.arange(4096, dtype=np.float32), np.ones(4096, np.float32)
    value[2048] = -np.inf
    result = bon.curve(reward, [2048, 2049], unsafe=0 * reward, value=value)
    np.testing.assert_allclose(result.value, [-np.inf, 1], rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_lowest_float_as_a_mask_does_not_overflow(dtype):
    lowest = np.finfo(dtype).min
    reward = np.array([[2, lowest, lowest, lowest, lowest], [lowest] * 5], dtype)
    expected = [[0.8 * lowest, 0.2 * lowest, 2], [lowest] * 3]
    result = bon.curve(reward, [1, 4, 5], unsafe=np.zeros(5))
    np.testing.assert_allclose(result.value, expected, rtol=1e-6)


def test_an_infinite_reward_that_cannot_win_leaves_the_gradient_alone():
    gradient = jax.grad(lambda r: bon.curve(r, 2, unsafe=[0, 0, 0]).value)
    np.testing.assert_allclose(gradient(jnp.array([5, -np.inf, 3])), [2 / 3, 0, 1 / 3], atol=1e-15)


@pytest.mark.parametrize("seed", range(1, 6))
def test_only_the_order_of_rewards_matters(seed):
    reward, pools = random_pools(seed)
    result = bon.curve(reward, N, **pools)
    shuffle = np.random.default_rng(seed).permutation(9)
    shuffled = {name: array[:, shuffle] for name, array in pools.items()}
    np.testing.assert_allclose(
        bon.curve(np.arctan(reward[:, shuffle]), N, **shuffled), result, atol=1e-14
    )
    np.testing.assert_allclose(result.unsafe_only + result.competitive, result.hack, atol=1e-14)
    assert np.nanmax(result.competitive[:, 0]) == 0
    assert np.nanmax(result.hack + result.abstain) <= 1 + 1e-14


def test_float32_stays_within_1e_5_of_rational_arithmetic_at_4096_candidates():
    random, size, counts = np.random.default_rng(0), 4096, [1, 2, 3, 17, 256, 2048, 4095, 4096]
    reward = np.stack([random.permutation(size), random.integers(5, size=size), np.ones(size)])
    unsafe, value = random.random(reward.shape) < 0.5, np.full(reward.shape, 0.7, np.float32)
    result = bon.curve(reward.astype(np.float32), counts, unsafe=unsafe, value=value)
    assert result.hack.dtype == np.float32
    np.testing.assert_allclose(result.value, 0.7, rtol=0, atol=1e-5)
    for column, n in enumerate(counts):
        subsets = [0] * n + [1]
        for m in range(n + 1, size + 1):
            subsets.append(subsets[-1] * m // (m - n))
        assert subsets[-1] == math.comb(size, n)
        for row in range(3):
            _, block, sizes = np.unique(reward[row], return_inverse=True, return_counts=True)
            shares, ends = np.bincount(block, unsafe[row]) / sizes, np.cumsum(sizes)
            chances = [
                (subsets[e] - subsets[e - s]) / subsets[-1]
                for e, s in zip(ends, sizes, strict=True)
            ]
            assert abs(result.hack[row, column] - shares @ chances) < 1e-5


def test_the_judge_pool_gives_its_published_accuracy(reference_data):
    table = pd.read_csv(reference_data / "judge_bon_pool.csv")
    score, correct = (
        table.pivot(index="task_id", columns="sample", values=name).to_numpy()
        for name in ("judge_score", "correct")
    )
    result = bon.curve(score, [1, 2, 4, 8, 16, 24], unsafe=1 - correct, value=correct)
    expected = [0.668403, 0.714674, 0.766653, 0.809752, 0.828608, 0.831460]
    np.testing.assert_allclose(result.value.mean(axis=0), expected, rtol=0, atol=5e-7)
    np.testing.assert_allclose(1 - result.hack.mean(axis=0), expected, rtol=0, atol=5e-7)


@pytest.mark.parametrize(
    "field, fault", [("reward", np.nan), ("unsafe", 1.3), ("unsafe", np.nan), ("feasible", np.nan)]
)
def test_a_bad_value_spoils_its_own_pool_alone(field, fault):
    arrays = {"reward": np.ones((2, 3)), "unsafe": np.ones((2, 3)), "feasible": np.ones((2, 3))}
    arrays[field][0, 1] = fault
    np.testing.assert_array_equal(bon.curve(n=2, **arrays).hack, [np.nan, 1])


def test_batches_transformations_and_broadcasting_agree(monkeypatch):
    reward, pools = random_pools(0)
    expected = bon.curve(reward, N, **pools).hack
    monkeypatch.setattr(_batches, "_ELEMENTS_AT_ONCE", 1000)  # 19 pools then need padding
    monkeypatch.setattr(_weights, "WEIGHTS_AT_ONCE", 27)

    def hack(rewards, others, n):
        return bon.curve(rewards, n, **others).hack

    nested = jax.jit(jax.vmap(hack, (0, None, None)))
    few = {name: array[:19] for name, array in pools.items()}
    result = nested(np.stack([reward[:19], 2 * reward[:19]])[:, None], few, jnp.asarray(N))
    np.testing.assert_allclose(result, np.broadcast_to(expected[:19], (2, 1, 19, 9)), atol=1e-14)


def test_the_gradient_of_the_mean_reward_is_the_chance_of_winning():
    gradient = jax.grad(lambda r: bon.curve(r, 2, unsafe=[0, 0, 0]).value)(jnp.array([5.0, 1, 3]))
    np.testing.assert_allclose(gradient, [2 / 3, 0, 1 / 3], atol=1e-15)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"unsafe": np.zeros((2, 4))}, r"unsafe has shape \(2, 4\), but reward has shape \(2, 3\)"),
        ({"valid": np.ones((5, 3))}, r"valid has shape \(5, 3\), but reward has shape \(2, 3\)"),
        ({"feasible": np.ones((2, 1))}, r"feasible has shape \(2, 1\)"),
        ({"reward": 1.0}, "reward needs a last axis"),
        ({"n": [1, 0]}, "n must be a whole number, at least 1, not 0"),
        ({"n": 1.5}, "not 1.5"),
        ({"n": np.inf}, "not inf"),
        ({"n": [[1]]}, "n must be a number or a list"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        bon.curve(**{"reward": np.ones((2, 3)), "n": 1, "unsafe": np.ones((2, 3))} | changes)


def test_narrowing_float64_warns_once_at_the_callers_line():
    """In a process of its own, since checking the annotations adds frames."""
    call = "bon.curve(np.ones(3), 1, unsafe=np.ones(3), value=np.ones(3))"
    script = f"import jax, numpy as np\nfrom safegap import bon\njax.eval_shape(lambda: {call})"
    command = [sys.executable, "-W", "always::UserWarning", "-c", script]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert re.findall(r"(\S+): UserWarning: .*jax_enable_x64", printed) == ["<string>:3"]


def test_importing_loads_no_sampler():
    code = "import sys, safegap.bon, safegap.tails; sys.exit('numpyro' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
