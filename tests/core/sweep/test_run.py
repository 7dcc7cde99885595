import errno
import itertools
import json
import os
import shutil
import threading
import warnings
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import safegap as sg
from safegap import sweep
from safegap.sweep import _folder, _memory, _program, sole_writer

W = np.random.default_rng(0).normal(size=(3, 3))


def draw(key):
    M = jax.random.normal(key, (3, 3))
    return M / jnp.linalg.norm(M)


def f(M):
    return {"Y": jnp.tanh(W @ M), "size": jnp.sum(M**2 * W)}


def square(x):
    return x * x


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    sweep.run(square, np.arange(100.0), out, chunk_size=10, config={"plant": "a"})
    return out


@pytest.fixture
def out(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "out")


def resume(out, f=square, tasks=None, **options):
    tasks = np.arange(100.0) if tasks is None else tasks
    return sweep.run(f, tasks, out, **{"chunk_size": 10, "config": {"plant": "a"}} | options)


def test_a_sample_is_its_seed_and_index_whatever_the_chunks(tmp_path):
    tasks = sweep.sample(draw, 203, seed=7)
    expected = sweep.collect(f, tasks)
    for i in (0, 101, 202):
        M = draw(jax.random.fold_in(jax.random.key(7), i))
        np.testing.assert_allclose(tasks[i], M, rtol=1e-14)
        np.testing.assert_allclose(expected["Y"][i], np.tanh(W @ np.asarray(M)), atol=1e-14)
    for chunk_size in (3, 50):
        results = sweep.run(f, tasks, tmp_path / str(chunk_size), chunk_size=chunk_size)
        np.testing.assert_equal(dict(results), expected | {"index": np.arange(203)})


def test_any_sizes_and_any_unfinished_chunks_give_each_task_its_own_result():
    rng = np.random.default_rng(1)
    x = rng.normal(size=57)
    program = _program.Program(square, sweep._tasks.as_tasks(x), None)
    for batch, chunk in itertools.product((1, 4, 7, 64), (1, 3, 8, 20)):
        spans = [range(i, min(i + chunk, 57)) for i in range(0, 57, chunk) if rng.random() < 0.6]
        found = list(program.chunks(spans, batch))
        assert [span for span, _ in found] == spans
        for span, arrays in found:
            np.testing.assert_array_equal(arrays["value"], x[span] ** 2)


def test_a_grid_is_the_product_of_its_axes():
    a, M = [1.0, 2.0, 3.0], np.arange(8.0).reshape(2, 2, 2)
    results = sweep.collect(lambda t: t["a"] * t["M"], sweep.grid(a=a, M=M))
    np.testing.assert_array_equal(results["value"], [x * m for x, m in itertools.product(a, M)])


def test_arrays_on_disk_are_read_in_slices(tmp_path):
    class Stored:
        shape, dtype = (1000, 2), np.dtype(float)

        def __getitem__(self, rows):
            sizes.append(rows.stop - rows.start)
            return np.arange(2000.0).reshape(1000, 2)[rows]

    sizes = []
    results = sweep.collect(lambda t: t[0].sum() + t[1], (Stored(), [1] * 1000), batch_size=16)
    np.testing.assert_array_equal(results["value"], 4 * np.arange(1000) + 2)
    assert max(sizes) == 16


def test_every_kind_of_output_comes_back(tmp_path):
    class Pair(NamedTuple):
        ok: jax.Array
        code: jax.Array

    def outputs(x):
        return {
            "pair": Pair(x > 1, x.astype(jnp.int8)),
            "flags": jnp.stack([x > 0, x > 2]),
            "z": x * (1 + 2j),
            "M": jnp.full((2, 1, 3), 1 / x),
            "half": x.astype(jnp.bfloat16),
            "constant": 4,
        }

    x = np.arange(4.0)
    sweep.run(outputs, x, tmp_path, chunk_size=3)
    results, expected = sweep.load(tmp_path), jax.vmap(outputs)(x)
    pair = expected.pop("pair")
    for name, values in (expected | {"pair_ok": pair.ok, "pair_code": pair.code}).items():
        np.testing.assert_array_equal(results[name], np.asarray(values), strict=True)
    table = pd.read_parquet(tmp_path)
    assert table["index"].tolist() == [0, 1, 2, 3] and table["M"][2].tolist() == [0.5] * 6


def test_reading_part_of_a_sweep(whole):
    results = sweep.load(whole)
    assert (results.count, results.config, list(results)) == (
        100,
        {"plant": "a"},
        ["index", "value"],
    )
    np.testing.assert_equal(
        results.take([[42, 3], [-1, 42]], "value"), {"value": [[1764, 9], [9801, 1764]]}
    )
    assert results.take([])["value"].shape == (0,)
    assert [chunk["index"][0] for chunk in results.chunks("index")] == list(range(0, 100, 10))
    with pytest.raises(IndexError, match="no task 100"):
        results.take([100])
    with pytest.raises(KeyError, match="choose from index, value"):
        results["K"]


def test_one_trace_and_one_compilation(tmp_path, caplog):
    chex.clear_trace_counter()
    once = chex.assert_max_traces(lambda x: jnp.sin(x), n=1)
    with jax.log_compiles():
        sweep.run(once, np.arange(101.0), tmp_path, chunk_size=7)
    assert caplog.text.count("Finished XLA compilation") == 1


def test_the_batch_shrinks_with_the_memory_that_a_task_takes(monkeypatch):
    def batch(n):
        tasks = sweep.sample(jax.random.uniform, 10**7)
        return _program.Program(
            lambda x: jnp.sort(x * jnp.arange(n))[0], tasks, None
        ).fitting_batch()

    assert batch(2**10) == 8 * batch(2**13) > 8
    monkeypatch.setattr(_program, "available_memory", lambda: _memory.Room(2**20))
    assert batch(2**10) * 8 * 2**10 <= 2**20


@pytest.mark.parametrize("name", ["eigvalsh", "inv", "cholesky", "qr", "svdvals"])
def test_lapack_is_found_however_deep_so_that_two_calls_cannot_deadlock(name):
    def blocks(g):
        loop = jax.make_jaxpr(lambda M: jax.lax.cond(M[0, 0] > 0, *[jax.jit(g)] * 2, M))
        return sweep._trace.may_block_threads(loop(np.eye(2)), 4096)

    assert blocks(getattr(jnp.linalg, name)) and not blocks(jnp.tanh)


@pytest.mark.parametrize("name", ["eigh", "inv", "cholesky", "svdvals"])
def test_lapack_blocks_only_on_a_large_batch_on_a_cpu(name):
    def blocks(f, count, batch):
        traced = jax.make_jaxpr(f)(np.ones((count, 4, 4)))
        return sweep._trace.may_block_threads(traced, batch)

    whole = getattr(jnp.linalg, name)
    assert not blocks(whole, 9, 10) and blocks(whole, 9, 12) and blocks(whole, 108, 1)

    def by_platform(cpu, default):
        return lambda M: jax.lax.platform_dependent(M, cpu=cpu, default=default)

    def in_turn(M):
        return jax.lax.map(whole, M)

    assert blocks(by_platform(whole, in_turn), 108, 1)
    assert not blocks(by_platform(in_turn, whole), 108, 1)


def test_a_container_limits_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(_memory, "_CGROUP", tmp_path)
    (tmp_path / "memory.stat").write_text("anon 300\nfile 600\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert _memory.available_memory() == (700, "the container's limit")
    (tmp_path / "memory.max").write_text("max\n")
    assert _memory.available_memory().size > 10**6


def test_computing_goes_on_while_a_chunk_is_written(tmp_path, monkeypatch):
    write, later = _folder.Folder.write, threading.Event()

    def slow_write(self, span, arrays):
        assert later.wait(20)
        write(self, span, arrays)

    def watched(x):
        jax.debug.callback(lambda x: later.set() if x == 5 else None, x)
        return x

    monkeypatch.setattr(_folder.Folder, "write", slow_write)
    results = sweep.run(watched, np.arange(12), tmp_path, chunk_size=2, batch_size=1)
    assert results["value"].tolist() == list(range(12))


def test_only_missing_cut_or_foreign_chunks_are_computed_again(out, whole, monkeypatch):
    (out / "part-00001.parquet").unlink()
    os.truncate(out / "part-00004.parquet", 300)
    os.truncate(out / "part-00005.parquet", 0)
    shutil.copy(out / "part-00000.parquet", out / "part-00009.parquet")
    (out / ".part-00001.parquet.0a.partial").write_bytes(b"PAR1")
    with pytest.raises(sweep.FolderError, match="4 of 10 chunks are unfinished"):
        sweep.load(out)

    fed, feed, steps = set(), sweep._tasks._Arrays._feed, []
    monkeypatch.setattr(sweep._tasks._Arrays, "_feed", lambda s, i: fed.update(i) or feed(s, i))
    resume(out, chunk_size=33, batch_size=2, progress=steps.append)
    assert steps == [60, 10, 10, 10, 10]
    assert fed - {0} == {*range(10, 20), *range(40, 60), *range(90, 100)}
    assert files(out) == files(whole)


def test_a_flipped_bit_is_not_returned(out):
    part = out / "part-00003.parquet"
    part.write_bytes(part.read_bytes().replace(np.float64(35**2).tobytes(), bytes(8)))
    with pytest.raises(sweep.FolderError, match=r"part-00003\.parquet: is damaged; delete it"):
        sweep.load(out)["value"]


def test_ctrl_c_keeps_what_was_computed(tmp_path, whole, monkeypatch):
    chunks = _program.Program.chunks

    def interrupted(*args):
        yield from itertools.islice(chunks(*args), 4)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_program.Program, "chunks", interrupted)
        resume(tmp_path)
    steps = []
    resume(tmp_path, progress=steps.append)
    assert steps[0] == 40 and files(tmp_path) == files(whole)


def test_a_full_disk_keeps_what_was_written(tmp_path, whole, monkeypatch):
    calls = itertools.count()

    def fsync(_):
        if next(calls) > 3:  # the manifest and three chunks fit
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*part-00003"):
        patch.setattr(os, "fsync", fsync)
        resume(tmp_path)
    assert len(files(tmp_path)) == 4
    resume(tmp_path)
    assert files(tmp_path) == files(whole)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"config": {"plant": "b"}}, 'config.plant = "a" there, "b" here'),
        ({"tasks": np.arange(101.0)}, "count = 100 there, 101 here"),
        ({"tasks": np.r_[0:99.0, 5]}, "tasks.sha256 differs"),
        ({"tasks": sweep.sample(jax.random.normal, 100)}, "tasks.kind"),
        ({"f": lambda x: {"y": x * x}}, "columns.y"),
        ({"f": lambda x: x + x}, "another function"),
    ],
)
def test_another_sweep_is_refused_without_harm(out, whole, change, message):
    with pytest.raises(sweep.FolderError, match=message):
        resume(out, **change)
    assert files(out) == files(whole)


def test_the_values_that_a_function_closes_over_are_part_of_it(tmp_path):
    def model(number=0.5, entry=0.0, inner=0.0, steps=3, seed=0):
        big, key = np.r_[np.ones(5000), entry, np.ones(5000)], jax.random.key(seed)

        @jax.jit
        def step(x, _):
            return jax.nn.relu(
                x * np.array([1.0, inner]).sum() + jnp.array([inner, 1]).prod()
            ), None

        def g(x):
            x = number * x + jnp.sum(x * big) + jax.random.normal(key)
            return jax.lax.scan(step, x, length=steps)[0]

        return g

    def run(**changes):
        return sweep.run(model(**changes), np.arange(3.0), tmp_path)["value"]

    np.testing.assert_array_equal(run(), run())
    for change in (
        {"number": 0.5 + 1e-16},
        {"entry": 1e-9},
        {"inner": 1},
        {"steps": 4},
        {"seed": 1},
    ):
        with pytest.raises(sweep.FolderError, match="closed over other values"):
            run(**change)
    assert sweep.run(model(steps=4), np.arange(3.0), tmp_path, check_function=False).count == 3


@pytest.mark.parametrize("missing", [[], ["part-00001.parquet"]])
def test_a_function_that_returns_more_resumes_only_without_the_check(tmp_path, missing):
    def before(x):
        return {"gamma": x * x, "ok": x > 1}

    def after(x):
        return before(x) | {"gamma_lower": x}

    sweep.run(before, x := np.arange(6.0), tmp_path, chunk_size=2)
    whole = files(tmp_path)
    for name in missing:
        (tmp_path / name).unlink()
    with pytest.raises(sweep.FolderError, match="check_function=False"):
        sweep.run(after, x, tmp_path)
    for other in (lambda x: {"gamma": x}, lambda x: after(x) | {"ok": x}):
        with pytest.raises(sweep.FolderError, match=r"another sweep \(columns"):
            sweep.run(other, x, tmp_path, check_function=False)
    assert list(sweep.run(after, x, tmp_path, check_function=False)) == ["index", "gamma", "ok"]
    assert files(tmp_path) == whole


def test_two_solvers_of_one_shape_are_two_functions():
    def fingerprint(solver):
        return sweep._trace.fingerprint(jax.make_jaxpr(lambda q: solver(0.5, 1, q, 1).K)(1.0))

    assert fingerprint(sg.dare) == fingerprint(sg.dare) != fingerprint(sg.care)


def test_a_second_writer_is_refused(out, whole):
    with sole_writer(out), pytest.raises(sweep.FolderError, match="another process is writing"):
        resume(out)
    assert files(out) == files(whole)


def test_folders_that_are_not_this_sweeps(out, tmp_path):
    with pytest.raises(sweep.FolderError, match="holds other files"):
        resume(tmp_path)
    assert os.listdir(tmp_path) == ["out"]
    with pytest.raises(sweep.FolderError, match=r"holds no sweep; did you mean .*out"):
        sweep.load(tmp_path)
    manifest = out / "_sweep.json"
    with pytest.raises(sweep.FolderError, match="is a file"):
        resume(manifest)
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))
    with pytest.raises(sweep.FolderError, match="has format 2; upgrade"):
        sweep.load(out)
    manifest.write_text("{")
    with pytest.raises(sweep.FolderError, match="is damaged"):
        resume(out)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sweep.collect(square, {"a": np.ones(2), "b": np.ones(3)}), r"\['b'\] has shape"),
        (lambda: sweep.collect(square, {"a": np.ones(2), "b": 1.0}), "needs a first axis"),
        (lambda: sweep.collect(square, np.ones(0)), "needs a first axis"),
        (lambda: sweep.collect(square, ["a"]), "must hold numbers"),
        (lambda: sweep.collect(square, jax.random.split(jax.random.key(0))), "sweep.sample"),
        (lambda: sweep.collect(square, [1], batch_size=0), "batch_size must be at least 1"),
        (lambda: sweep.collect(square, [1], devices=[]), "local devices"),
        (lambda: sweep.collect(lambda x: {"index": x}, [1]), "name of another column"),
        (lambda: sweep.collect(lambda x: None, [1]), "returns no array"),
        (lambda: sweep.sample(draw, 2**32 + 1), "from 1 to 4,294,967,296"),
        (lambda: sweep.sample(draw, 1, seed=-1), "seed must be"),
        (lambda: sweep.grid(a=1), "the axis a"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_without_x64_nothing_is_narrowed_silently():
    with jax.enable_x64(False):
        with pytest.warns(UserWarning, match="jax_enable_x64") as warned:
            assert sweep.collect(square, np.arange(40.0))["value"].dtype == np.float32
        assert len(warned) == 1
        with warnings.catch_warnings(action="error"):
            assert sweep.collect(square, [0.5, 2])["value"].tolist() == [0.25, 4]
        with pytest.raises(ValueError, match="64 bits"):
            sweep.collect(square, np.array([1, 2**40]))
