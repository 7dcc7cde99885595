"""Shapes, precision, statuses, back ends and JAX's transformations."""

import os
import subprocess
import sys
import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import oracles
import safegap as sg
from safegap._control.kernels import backend as loader

I = np.eye(2)


def python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=240)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sg.dare(np.ones((2, 3)), I, I, I), r"A has shape \(2, 3\) but must be square"),
        (lambda: sg.dare(I, np.ones((3, 1)), I, 1), r"B has shape \(3, 1\).*A has shape \(2, 2\)"),
        (lambda: sg.care(I, I, I, np.eye(3)), r"R has shape \(3, 3\).*B has shape \(2, 2\)"),
        (lambda: sg.dare(I, [1, 2], I, 1), r"B has shape \(2,\) but must be a matrix"),
        (lambda: sg.dare(I, np.ones((2, 0)), I, 1), "at least one row and one column"),
        (lambda: sg.dlyap([I] * 3, [I] * 4), r"\(4, 2, 2\).*\(3, 2, 2\).*do not broadcast"),
        (lambda: sg.lyap(1j * I, I), "A must hold real numbers"),
        (lambda: sg.lyap([[1, 2], [3]], I), "A is not a rectangular array"),
        (lambda: sg.hinf([I] * 3, I, I, I, I, gamma=[1, 2]), "gamma has shape"),
        (lambda: sg.hinf(I, I, I, I, I, information="output"), "information must be"),
        (lambda: sg.hinf(I, I, I, I, I, discrete="no"), "discrete must be"),
        (lambda: sg.hinf(I, I, I, I, I, slack=-0.1), "slack must be at least 0"),
        (lambda: sg.hinf(I, I, I, I, I, gamma=2, slack=0.1), "not both"),
        (lambda: sg.hinf_norm(I, I, np.ones((1, 3))), r"C has shape \(1, 3\)"),
        (lambda: jax.jit(sg.dare)(I, I, np.eye(3), I), r"Q has shape \(3, 3\)"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_precision_follows_the_float_arrays():
    with jax.numpy_dtype_promotion("strict"):
        assert sg.dare(np.float32(0.5), [[1]], np.int64(1), 1.0).X.dtype == np.float32
        assert sg.dare(np.float32(0.5), np.float64(1), 1, 1).X.dtype == np.float64
        assert sg.dare(jnp.bfloat16(0.5), 1, 1, 1).X.dtype == np.float32
        assert sg.hinf(np.float32(0.5), 1, 1, 1, 1, slack=0.1).gamma.dtype == np.float32


def test_narrowing_warns_once():
    with jax.enable_x64(False), pytest.warns(UserWarning, match="jax_enable_x64") as caught:
        assert sg.hinf(I / 2, I, I, I, I).gamma.dtype == np.float32
    assert len(caught) == 1


def test_check_raises_with_causes_and_places():
    status = np.array([[0, 4], [4, 8]])
    with pytest.raises(
        sg.SolverError, match=r"3 of 4(.|\n)*UNSTABILIZABLE \(2, the first at \[0, 1\]"
    ):
        sg.check(status)
    assert sg.check(status[:1, :1]) == {sg.Status.OK: 1}
    assert all(status.advice for status in sg.Status)


def test_broadcasting_and_nested_vmap_agree_with_a_flat_batch(backend):
    A, B, _, Q, R = oracles.plants(np.random.default_rng(0), 3, 2, 1, size=0.3)
    flat = sg.dare(np.repeat(A, 3, 0), B[0], np.tile(Q, (3, 1, 1)), R[0]).K.reshape(3, 3, 1, 2)
    np.testing.assert_allclose(sg.dare(A[:, None], B[0], Q, R[0]).K, flat, rtol=1e-13)
    inner = jax.vmap(lambda A, Q: sg.dare(A, B[0], Q, R[0]).K, (None, 2))
    nested = jax.vmap(inner, (0, None))(A, np.moveaxis(Q, 0, 2))
    mixed = jax.vmap(lambda A: sg.dare(A, B[0], Q, R[0]).K)(A)
    np.testing.assert_allclose([nested, mixed], [flat, flat], rtol=1e-13)


def test_empty_batches(backend):
    none = np.zeros((0, 2, 2))
    assert sg.dare(I, I, none, I).K.shape == sg.dlyap(none, I).X.shape == (0, 2, 2)
    assert sg.hinf(I, I, I, none, I).gamma.shape == sg.hinf_norm(none, I, I).value.shape == (0,)


@pytest.mark.parametrize(("n", "m"), [(1, 3), (3, 3), (11, 6), (32, 32)])
@pytest.mark.parametrize("backend", ["native"], indirect=True)
def test_the_native_kernel_is_right_at_every_size(backend, n, m):
    """Five tasks fill no vector."""
    A, B, D, Q, R = oracles.plants(np.random.default_rng(1), 5, n, m, size=0.6)
    lqr, game = sg.dare(A, B, Q, R + np.eye(m)), sg.hinf(A, B, D, Q, R + np.eye(m))
    assert lqr.ok.all() and game.ok.all()
    for i, (A, B, D, Q, R) in enumerate(zip(A, B, D, Q, R + np.eye(m), strict=True)):  # noqa: B020
        assert oracles.relative_error(lqr.K[i], oracles.riccati(True, A, B, Q, R)[1]) < 1e-11
        assert oracles.achieved(True, A, B, D, Q, R, game.K[i]) == pytest.approx(
            float(game.gamma[i]), 1e-9
        )


@pytest.mark.parametrize("backend", ["native"], indirect=True)
def test_the_baseline_instruction_set(backend):
    code = """
        import numpy as np, safegap as sg
        from safegap._control.kernels.backend import library
        K = sg.dare(np.full((5, 1, 1), 2, np.float32), 1, 1, 1).K
        print(library().detail, np.allclose(K, (1 + 5**0.5) / 2))
    """
    assert python(code, SAFEGAP_ISA="baseline") == "baseline True"


def test_a_back_end_that_cannot_be_had_is_explained(monkeypatch):
    monkeypatch.setenv("SAFEGAP_BACKEND", "fast")
    with pytest.raises(ValueError, match="auto, native or portable"):
        sg.dare(1, 1, 1, 1)
    monkeypatch.setattr(loader, "library", lambda: loader.Library(False, "it was not built"))
    monkeypatch.setenv("SAFEGAP_BACKEND", "native")
    with pytest.raises(ValueError, match="it was not built"):
        sg.dare(1, 1, 1, 1)
    monkeypatch.delenv("SAFEGAP_BACKEND")
    assert sg.backend() == "portable"


@pytest.mark.parametrize("backend", ["native"], indirect=True)
def test_an_untested_jax_gets_the_kernel_only_after_a_trial(backend, monkeypatch):
    monkeypatch.setattr(loader, "_NEWEST_TESTED_JAX", (0, 0))
    assert loader.library.__wrapped__().loaded
    monkeypatch.setattr(loader, "_TRIAL", "raise SystemExit(1)")
    assert "rejects the kernel" in loader.library.__wrapped__().detail


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.slow("tpu")
def test_lowers_for_accelerators_without_callbacks_or_eigenvalues(platform):
    def everything(A, Q):
        def loss(A):
            return sg.hinf(A, A, A, Q, Q, slack=0.1, information="full").K.sum()

        continuous = sg.hinf(A, A, A, Q, Q, discrete=False), sg.lyap(A, Q)
        return jax.grad(loss)(A), sg.dare(A, A, Q, Q), sg.hinf_norm(A, A, Q), continuous

    shape = jax.ShapeDtypeStruct((64, 4, 4), np.float32 if platform == "tpu" else np.float64)
    flat = jax.jit(lambda *x: jax.tree.leaves(everything(*x)))
    with jax.numpy_dtype_promotion("strict"):
        module = jax.export.export(flat, platforms=[platform])(shape, shape).mlir_module()
    calls = {
        line.split("@")[1].split("(")[0] for line in module.splitlines() if "custom_call @" in line
    }
    assert calls and not [
        c for c in calls for word in ("callback", "geev", "gees", "lapack", "safegap") if word in c
    ]


def test_import_is_quiet_and_shard_map_needs_no_collective():
    code = """
        import sys, jax
        before = dict(jax.config.values)
        import safegap as sg
        from jax._src import xla_bridge
        assert not xla_bridge._backends and before == dict(jax.config.values)
        assert not {"chex", "pandas", "numpyro", "pyarrow", "matplotlib"} & set(sys.modules)

        import numpy as np
        mesh = jax.sharding.Mesh(np.array(jax.devices()), ("tasks",))
        split = jax.P("tasks")
        def gains(a, q):
            return sg.dare(a, 1, q, 1).K
        sharded = jax.shard_map(gains, mesh=mesh, in_specs=(jax.P(), split), out_specs=split)
        a, q = np.float32([[0.5]]), np.arange(1, 9, dtype=np.float32).reshape(8, 1, 1)
        assert "all_" not in jax.jit(sharded).lower(a, q).as_text()
        value, slope = jax.jit(jax.value_and_grad(lambda a: sharded(a, q).sum()))(a)
        step = (gains(a + 0.01, q).sum() - gains(a - 0.01, q).sum()) / 0.02
        print(np.allclose(value, gains(a, q).sum()), np.allclose(slope, step, rtol=1e-3))
    """
    assert python(code, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu") == "True True"


def test_two_large_factorizations_at_once_do_not_deadlock():
    code = """
        import jax, jax.numpy as jnp
        from safegap._linalg import lapack
        x = jnp.tile(4 * jnp.eye(8), (20000, 1, 1))
        f = jax.jit(lambda x: sum(lapack.cholesky(x * k**2) for k in (1, 2, 3))[-1, 0, 0])
        print({float(f(x)) for _ in range(10)})
    """
    assert python(code) == "{12.0}"
