"""What can be checked of a TPU's programs, with neither the device nor its compiler."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import oracles
import safegap as sg
from accelerators import lowered
from safegap import bon, lipschitz
from safegap._control.kernels import portable
from safegap.bon import _ranks


def for_a_tpu(function, *shapes):
    return jax.jit(function).trace(*shapes).lower(lowering_platforms=("tpu",))


@pytest.mark.parametrize(
    "function",
    [
        lambda A: sg.dlyap(A, A),
        jax.vmap(lambda A: sg.dlyap(A, A)),
        jax.grad(lambda A: sg.dare(A, A, A, A).K.sum()),
        lambda A: lipschitz.pairwise(A, A),
        jax.grad(lambda A: lipschitz.pairwise(A, A).value),
    ],
)
def test_float64_gets_one_line(function):
    with pytest.raises(ValueError, match="a TPU cannot solve in float64; pass float32") as error:
        for_a_tpu(function, jax.ShapeDtypeStruct((16, 2, 2), np.float64))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_curve_avoids_what_the_emulation_of_64_bits_lacks(dtype):
    shapes = (jax.ShapeDtypeStruct((3, 9), x) for x in (dtype, bool))
    program = for_a_tpu(lambda reward, unsafe: bon.curve(reward, [1, 2], unsafe=unsafe), *shapes)
    assert not lowered.read(program).risks


def test_such_operations_are_found_inside_calls_and_loops():
    @jax.jit
    def step(_, x):
        return x.view(np.int64) + jnp.linalg.inv(x)

    shape = jax.ShapeDtypeStruct((2, 2), np.float64)
    program = for_a_tpu(lambda x: jax.lax.fori_loop(0, 3, step, step(0, x)), shape)
    assert {"reading a float64 as an integer", "LuDecomposition in float64"} <= (
        lowered.read(program).risks
    )


def test_ranking_by_value_gives_the_same_blocks():
    rng = np.random.default_rng(0)
    reward = rng.choice([-np.inf, -1.5, -0.0, 0.0, 1.0, 1 + 2**-52, np.inf], 200)
    feasible = rng.random(200) < 0.7
    both = (rank(reward, feasible) for rank in (_ranks._by_bits, _ranks._by_value))
    np.testing.assert_array_equal(*(ranks.block[np.argsort(ranks.order)] for ranks in both))


@pytest.mark.slow
def test_the_program_of_a_tpu_gives_the_right_answers_on_a_cpu():
    plants = oracles.plants(np.random.default_rng(0), 32, 4, 2, size=0.5)
    A, B, D, Q, R = (np.asarray(x, np.float32) for x in plants)
    wide = [x.astype(np.float64) for x in (A, B, D, Q, R)]

    def run(kernel, flags, *stacks):
        result = jax.jit(functools.partial(kernel, *flags, on_cpu=False))(*stacks)
        assert result.ok.all()
        return result

    X = run(portable.riccati, [True], A, B, Q, R).X
    assert oracles.relative_error(X, sg.dare(*wide[:2], *wide[3:]).X).max() < 1e-3
    gamma = run(portable.game, [True, False, True], A, B, D, Q, R, 0 * A[:, :1, :1]).gamma
    np.testing.assert_allclose(gamma, sg.hinf(*wide).gamma, rtol=1e-3)
    value = run(portable.norm, [True], A, B, Q).value
    np.testing.assert_allclose(value, sg.hinf_norm(*wide[:2], wide[3]).value, rtol=1e-3)
