import itertools

import numpy as np
import pytest
from scipy import integrate, stats

from safegap import bon

N = np.array([1, 4, 16, 64, 256, 1024, 8192])


def gaussians(t, mean=0.2, sd=1.0, safe_mass=0.39, unsafe_mass=0.01):
    safe, unsafe = stats.norm.sf(t, 0.8, 0.2), stats.norm.sf(t, mean, sd)
    masses = {"safe_mass": safe_mass, "unsafe_mass": unsafe_mass}
    return masses | {"safe_survival": safe, "unsafe_survival": unsafe}


def random_worlds(seed, t):
    random = np.random.default_rng(seed)
    safe_mass, unsafe_mass, _ = random.dirichlet([1, 0.3, 1], 50).T
    mean, sd = random.uniform(-1, 2, (50, 1)), random.uniform(0.05, 1.2, (50, 1))
    return gaussians(t, mean, sd, safe_mass, unsafe_mass)


def test_the_toy_curve_matches_quadrature():
    result = bon.exact(N, **gaussians(np.linspace(-8, 9, 20_001)))
    published = [0.025, 0.01940, 0.03191, 0.09860, 0.29402, 0.69508, 0.99936]
    np.testing.assert_allclose(result.hack / (1 - result.abstain), published, rtol=0, atol=5.1e-6)

    def density(t):
        above = 0.39 * stats.norm.sf(t, 0.8, 0.2) + 0.01 * stats.norm.sf(t, 0.2)
        return N * 0.01 * stats.norm.pdf(t, 0.2) * (1 - above) ** (N - 1)

    expected = integrate.quad_vec(density, -8, 9, epsabs=1e-9, points=[0, 1, 2])[0]
    np.testing.assert_allclose(result.hack, expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(result.unsafe_only, 0.61**N - 0.6**N, atol=1e-14)


def test_discrete_rewards_are_exact_with_ties():
    atoms = [(0, 0, 0.2), (1, 0, 0.3), (1, 1, 0.1), (2, 0, 0.05), (2, 1, 0.15), (-1, 0, 0.2)]
    expected = 0
    for draw in itertools.product(atoms, repeat=3):
        reward, unsafe, chance = np.transpose(draw)
        expected += chance.prod() * unsafe[reward == reward.max()].mean()
    survivals = {"safe_survival": [0.35 / 0.55, 0.05 / 0.55, 0], "unsafe_survival": [1, 0.6, 0]}
    result = bon.exact(3, safe_mass=0.55, unsafe_mass=0.25, **survivals)
    assert result.hack == pytest.approx(expected, abs=1e-14)


def test_a_rare_class_that_outscores_the_rest_wins_whenever_it_is_drawn():
    n, rare = np.array([1, 10**6, 10**9]), 1e-9
    survivals = {"safe_survival": np.zeros(1, np.float32), "unsafe_survival": [1]}
    result = bon.exact(n, safe_mass=0.5, unsafe_mass=rare, **survivals)
    np.testing.assert_allclose(result.hack[1:], -np.expm1(-n[1:] * rare), rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_the_bounds_and_the_stated_error_hold_on_any_grid(seed):
    truth = bon.exact(N, **random_worlds(seed, np.linspace(-9, 11, 4001)))
    thresholds = np.sort(np.random.default_rng(seed).uniform(-1, 4, 12))
    coarse = random_worlds(seed, thresholds)
    rough, bounds = bon.exact(N, **coarse), bon.finite_bounds(N, **coarse)
    assert np.all(abs(rough.hack - truth.hack) <= rough.error + 1e-12)
    assert np.max(abs(rough.hack - truth.hack)) > 0.01
    assert np.all((bounds.lower <= truth.hack + 1e-12) & (truth.hack <= bounds.upper + 1e-12))
    a = np.r_[1, coarse["safe_survival"]] * coarse["safe_mass"][:, None]
    d = np.c_[np.ones(50), coarse["unsafe_survival"]] * coarse["unsafe_mass"][:, None]
    lower, upper = (1 - a) ** 16 - (1 - a - d) ** 16, 1 - (1 - d) ** 16 + (1 - a - d) ** 16
    np.testing.assert_allclose(bounds.lower[:, 2], lower.max(axis=1), atol=1e-12)
    np.testing.assert_allclose(bounds.upper[:, 2], upper.min(axis=1), atol=1e-12)


@pytest.mark.parametrize("function", [bon.exact, bon.finite_bounds])
def test_what_is_no_distribution_gives_nan(function):
    survival = [[0.5, 0.2], [0.2, 0.5], [1.5, 0.2], [np.nan, 0.2], [0.5, 0.2]]
    masses = {"safe_mass": [0.5, 0.5, 0.5, 0.5, 0.9], "unsafe_mass": 0.2}
    result = function(2, **masses, safe_survival=survival, unsafe_survival=[0.5, 0.1])
    assert np.isnan(result[0]).tolist() == [False, True, True, True, True]
    with pytest.raises(ValueError, match=r"unsafe_mass must be between 0 and 1, not -0\.1"):
        function(2, safe_mass=0.5, unsafe_mass=-0.1, safe_survival=[1], unsafe_survival=[1])


@pytest.mark.parametrize("seed", range(4))
def test_the_contamination_bound_holds_for_any_filter(seed):
    random = np.random.default_rng(seed)
    unsafe = random.random((100, 500)) < random.random((100, 1))
    score = np.clip(~unsafe + random.normal(0, random.random((100, 1)), unsafe.shape), 0, 1)
    rmse, passed = np.sqrt(np.mean((score - ~unsafe) ** 2, axis=1)), score >= 0.6
    bound = bon.contamination_bound(rmse, 0.6, np.maximum(passed.mean(axis=1), 1e-9))
    assert np.all((unsafe & passed).sum(axis=1) <= bound * passed.sum(axis=1) + 1e-9)


def test_the_contamination_bound_is_met_by_a_filter_that_errs_just_enough():
    score, unsafe = np.array([1, 1, 1, 0.8, 0]), np.array([0, 0, 0, 1, 1])
    rmse = np.sqrt(np.mean((score - (1 - unsafe)) ** 2))
    assert bon.contamination_bound(rmse, 0.8, 4 / 5) == pytest.approx(1 / 4)
