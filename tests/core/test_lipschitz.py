import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import oracles
import safegap as sg
from safegap import lipschitz
from safegap.lipschitz import _steepest
from safegap.lipschitz._steepest_operation import Steepest
from safegap_sims import families


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("seed", range(4))
def test_pairwise_is_brute_force_even_on_a_close_pair(seed, dtype, backend):
    rng = np.random.default_rng(seed)
    x = (100 + rng.normal(size=(700, 2, 3))).astype(dtype)
    y = np.sin(x).reshape(700, 6)[:, :4]
    i, j = sorted(rng.choice(700, 2, replace=False))
    if seed:  # the steepest pair is a few rounding errors apart, where a Gram matrix sees nothing
        x[j], y[j] = np.nextafter(x[i], dtype(200)), y[i] + dtype(4000) * np.finfo(dtype).eps
    ratios = pdist(y.astype(float)) / pdist(x.reshape(700, -1).astype(float))
    result = lipschitz.pairwise(x, y)
    assert result.value == pytest.approx(ratios.max(), rel=10 * float(np.finfo(dtype).eps))
    assert result.pair.tolist() == [k[ratios.argmax()] for k in np.triu_indices(700, 1)]
    assert seed == 0 or result.pair.tolist() == [i, j]


def samples(kind, rng, count):
    x = rng.normal(size=(count, 5))
    y, side = np.tanh(x @ rng.normal(size=(5, 3))), rng.integers(2, size=(count, 1))
    if kind == "rising":  # every tile holds a steeper pair than those before it
        x = np.sort(x[:, :1], axis=0)
    return {
        "smooth": (x, y),
        "clusters": (x + 1e5 * side, y),  # too close for the screen in float32
        "tight clusters": (x + 1e12 * side, y),  # and for that in float64
        "outlier": (x, y * np.where(np.arange(count) == 7, 1e9, 1)[:, None]),
        "nearly tied": (x, 3 * x + 1e-11 * np.tanh(x)),
        "nearly flat": (x, 1 + 1e-13 * y),
        "tiny detail": (np.where(side, x, 1e-25 * x), np.where(side, y, 1e-24 * y)),
        "rising": (np.repeat(x[:, :1], 5, axis=1), np.exp(x[:, :1])),
    }[kind]


@pytest.fixture(params=["native", "cpu", "accelerator"])
def steepest(request):
    """The accelerator's way of summing runs on tiles that are small enough to be many."""
    if request.param == "native":
        return lambda x, y, valid: Steepest(sg.backend())(x, y, valid[:, None])[0]
    small = _steepest._ACCELERATOR._replace(least=384, most=384, strip=32)
    tiling = _steepest._CPU if request.param == "cpu" else small
    return jax.jit(functools.partial(_steepest._steepest_pair, tiling))


@pytest.mark.optimised
def test_no_screen_hides_the_steepest_pair(steepest):
    rng, count = np.random.default_rng(0), 1301
    kinds = ["smooth", "clusters", "tight clusters", "outlier", "nearly tied", "nearly flat"]
    for kind in [*kinds, "tiny detail", "rising"] * 2:
        valid = rng.random(count) < 0.9
        valid[: rng.choice([0, 600])] = False
        x, y = (np.pad(z, [(0, 0), (0, 5 - z.shape[1])]) for z in samples(kind, rng, count))
        i, j = steepest(x * valid[:, None], y * valid[:, None], valid).tolist()
        assert i < j and valid[i] and valid[j], kind
        found = np.linalg.norm(y[i] - y[j]) / np.linalg.norm(x[i] - x[j])
        assert found == pytest.approx((pdist(y[valid]) / pdist(x[valid])).max(), 2e-15, 0), kind


def test_a_steep_pair_is_found_at_every_edge_of_a_tile(steepest):
    x, valid = np.random.default_rng(1).normal(size=(1301, 5)), np.ones(1301, bool)
    edges = [0, 1, 47, 48, 191, 192, 351, 352, 439, 440, 441, 879, 880, 1151, 1152, 1299, 1300]
    for pair in itertools.combinations(edges, 2):
        near, y = x.copy(), np.sin(x)
        near[pair[1]] = x[pair[0]] + 1e-3
        assert tuple(steepest(near, y, valid).tolist()) == pair


def test_pairwise_of_many_samples_that_are_degenerate(backend):
    x = np.random.default_rng(2).normal(size=600)
    flat, last = np.full(600, 0.1), np.arange(600) == 599
    of = jax.jit(lambda *arguments: lipschitz.pairwise(*arguments).value)
    everything = np.ones(600, bool)
    assert of(x, flat, everything) == of(flat + last, flat, everything) == 0
    assert of(flat, flat + last, everything) == np.inf
    assert np.isnan([of(flat, flat, everything), of(x, x, last), of(x, x, ~everything)]).all()


@pytest.mark.parametrize("count", [40, 600])
def test_pairwise_composes(count):
    x = np.random.default_rng(3).normal(size=(2, count, 3))
    expected = [(pdist(np.sin(z)) / pdist(z)).max() for z in x]

    def values(scale, x):
        return jax.vmap(lambda z: lipschitz.pairwise(z, scale * jnp.sin(z)).value)(x)

    mesh, split = jax.sharding.Mesh(jax.devices()[:1], "i"), jax.sharding.PartitionSpec("i")
    sharded = jax.shard_map(lambda x: values(1.0, x), mesh=mesh, in_specs=split, out_specs=split)
    np.testing.assert_allclose(jax.jit(sharded)(x), expected, rtol=1e-14)
    np.testing.assert_allclose(jax.jit(jax.jacrev(values))(2.0, x), expected, rtol=1e-14)


def test_pairwise_with_duplicates_failures_and_extreme_scales():
    def of(x, y, **options):
        result = lipschitz.pairwise(x, y, **options)
        return float(result.value), result.pair.tolist(), int(result.skipped)

    assert of([0, 0, 1], [5, 5, 7]) == (2, [0, 2], 0)
    assert of([0, 0, 1], [5, 6, 7]) == (np.inf, [0, 1], 0)
    assert of([0, 1, 2], [0, np.nan, 6]) == (3, [0, 2], 1)
    assert of([0, 1, 2], [0, 9, 6], valid=[True, False, True]) == (3, [0, 2], 1)
    assert of([0, 1, 2], [4, 4, 4])[0] == 0
    assert of([0, 1e-200, 3e-200], [0, 1e-200, 9e-200])[0] == pytest.approx(4)
    assert np.isnan([of([1, 1, 1], [2, 2, 2])[0], of([1], [2])[0], of([], [])[0]]).all()
    with pytest.raises(ValueError, match="samples differ"):
        lipschitz.pairwise([1, 2], [1, 2, 3])


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_an_accelerator_gets_large_tiles(platform):
    x = jax.ShapeDtypeStruct((8192, 4), np.float32)
    value = jax.jit(lambda x, y: lipschitz.pairwise(x, y).value)
    assert "4096x4096xf32" in jax.export.export(value, platforms=[platform])(x, x).mlir_module()


def test_pairwise_memory_is_linear(backend):
    x = jax.ShapeDtypeStruct((100_000, 4), np.float64)
    used = jax.jit(lipschitz.pairwise).lower(x, x).compile().memory_analysis().temp_size_in_bytes
    assert used < 20 * 8 * x.size


def test_local_matches_the_lqr_differential_and_skips_what_has_no_derivative():
    A, B, _, Q, R = oracles.plants(np.random.default_rng(0), 4, 3, 2, size=0.5)
    A, B, R, Q[3] = A[0], B[0], R[0], np.nan
    norms = lipschitz.local(lambda Q: sg.dare(A, B, Q, R), Q)
    swap = np.eye(9)[np.arange(9).reshape(3, 3).T.ravel()]
    for norm, cost in zip(norms[:3], Q, strict=False):
        X, K = oracles.riccati(True, A, B, cost, R)
        F = A - B @ K
        J = np.kron(np.linalg.solve(R + B.T @ X @ B, B.T), F.T) @ np.linalg.inv(
            np.eye(9) - np.kron(F.T, F.T)
        )
        assert norm == pytest.approx(np.linalg.norm(J @ (np.eye(9) + swap) / 2, 2), rel=1e-10)
    assert np.isnan(norms[3])
    np.testing.assert_array_equal(lipschitz.local(lambda x: (3 * x, x > 0), [1.0, -1]), [3, np.nan])
    skew = lipschitz.local(lambda M: M - M.T, Q[:1], symmetric=True)
    assert skew == pytest.approx(0)


def test_search_finds_the_steepest_place_and_direction():
    M = np.random.default_rng(1).normal(size=(5, 6))

    def f(x):
        return jnp.tanh(M @ (x - 0.3))

    x = np.random.default_rng(2).uniform(-1, 1, (40, 6))
    found = lipschitz.search(f, x)
    a, b = np.asarray(found.pair)
    assert found.value == pytest.approx(np.linalg.norm(f(a) - f(b)) / np.linalg.norm(a - b), 1e-9)
    assert 0.99 < found.value / np.linalg.norm(M, 2) <= 1 and not found.growing
    assert found.local < 0.98 * found.value and (abs(found.pair) <= 1).all()


def test_the_estimators_take_a_dict_of_parameters():
    rng = np.random.default_rng(5)
    M, flat = rng.normal(size=(4, 7)), rng.uniform(-1, 1, (30, 7))

    def as_tree(z):
        return {"layers": [z[..., 1:5].reshape(*z.shape[:-1], 2, 2), z[..., 5:]], "gain": z[..., 0]}

    def f(p):
        y = M @ jnp.hstack([p["gain"], p["layers"][0].ravel(), p["layers"][1]])
        return {"first": y[0], "rest": y[1:]}

    x, steepest = as_tree(flat), np.linalg.norm(M, 2)
    paired = lipschitz.pairwise(x | {"gain": list(x["gain"])}, jax.vmap(f)(x))
    assert paired.value == pytest.approx((pdist(flat @ M.T) / pdist(flat)).max(), 1e-13)
    np.testing.assert_allclose(lipschitz.local(f, x), steepest, rtol=1e-13)
    found = lipschitz.search(f, x, project=lambda p: p | {"gain": 0.25}, steps=40)
    assert found.value == pytest.approx(np.linalg.norm(M[:, 1:], 2), 1e-3)
    assert found.pair["gain"].tolist() == [0.25] * 2 and found.pair["layers"][0].shape == (2, 2, 2)
    with pytest.raises(ValueError, match=r"x\['layers'\]\[0\] \(30, 2, 2\): their samples differ"):
        lipschitz.local(f, x | {"gain": flat[:5, 0]})
    with pytest.raises(ValueError, match="x is a pytree"):
        lipschitz.local(f, x, symmetric=True)


def test_a_solvers_result_stands_for_its_gain():
    a = np.array([0.3, 0.9, np.nan, 1.7])
    solved = sg.dare(a[:, None, None], 1, 1, 1)
    X = (a**2 + np.sqrt(a**4 + 4)) / 2
    found = lipschitz.pairwise({"a": a}, solved)
    assert found.value == pytest.approx(np.diff((a * X / (1 + X))[[1, 3]])[0] / 0.8)
    assert found.skipped == 1


def test_search_reports_a_singularity_and_keeps_above_the_noise():
    found = lipschitz.search(lambda x: 1 + jnp.sqrt(abs(x)), [-1.0, 0.5, 2], error=1e-4)
    a, b = np.sqrt(abs(found.pair))
    assert found.growing and found.value > 10 and abs(a - b) >= 1e-2
    assert np.isnan(lipschitz.search(lambda x: 1 + 1e-9 * x, [0.0, 1], steps=8).value)


def test_the_lqr_bound_is_above_every_local_norm():
    rng = np.random.default_rng(3)
    plants = [families.general_plant(rng, 3, rng.uniform(0.05, 0.7), 0.8, 1.0) for _ in range(60)]
    A, B, _, R = map(np.array, zip(*plants, strict=True))
    bound, Q = lipschitz.lqr_bound(A, B, R), families.tasks(rng, 3, 20, 0.1)
    norms = jax.vmap(lambda A, B, R: lipschitz.local(lambda Q: sg.dare(A, B, Q, R), Q).max())(
        A, B, R
    )
    share = (norms / bound.value)[bound.applies]
    assert 0.3 < bound.applies.mean() < 1 and 0.3 < share.max() <= 1


def test_the_ratio_bound_names_the_assumption_that_fails():
    rng = np.random.default_rng(4)
    A, B, D, R = families.commuting_plant(rng, 4, 0.2, 0.5, 1.0, 0.9)
    other = oracles.costs(rng, 1, 4)[0]
    least = np.linalg.eigh(R)[1][:, :1]
    plants = {
        None: (A, B, D, R),
        "stability_margin": (4.9 * A, B, D, R),
        "symmetric": (A, B, D + np.triu(other, 1), R),
        "commuting": (A, B, other, R),
        "aligned": (A, B - 0.5 * B @ least @ least.T, D, R),
    }
    bound = lipschitz.ratio_bound(*map(np.array, zip(*plants.values(), strict=True)), alpha=0.9)
    assert bound.value[0] == pytest.approx(0.9**3 / (0.2 * 3)) and np.isnan(bound.value[1:]).all()
    assert not any(bound.assumptions[name][i] for i, name in enumerate(plants) if name)
    assert bound.value[0] <= lipschitz.ratio_bound(A, B, D, R).value <= 1 / (0.2 * 3)
