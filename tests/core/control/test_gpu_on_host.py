"""The GPU's code and its handler, run on the host by `stand_in`. No test here uses a GPU."""

import functools
import json
import os
import shutil
import subprocess
import sys
import textwrap
import warnings

import jax
import numpy as np
import pytest

import oracles
import safegap as sg
from promise import report, trials
from promise.jobs import JOBS, Job
from promise.posed import pose
from promise.suites import SUITES
from promise.verdicts import REFUSED, WRONG
from safegap._control.kernels import cuda, native, portable
from safegap._control.kernels.cuda import cache, choice, program, toolkit, trial
from safegap._control.kernels.cuda.program import Program
from safegap._control.kernels.native import Kernel, Request
from stand_in import StandIn

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.parametrize("backend", ["native"], indirect=True),
    pytest.mark.skipif(not shutil.which("c++"), reason="the stand-in needs a compiler"),
]


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("stand-in"))


@pytest.fixture
def gpu(stand_in, backend, monkeypatch):
    """Call it to take over. No test may fill half of an arena."""
    record = stand_in.record
    record.launches, record.fullest, record.context, record.reverse = 0, 0, 1, False
    jax.clear_caches()

    def take_over(**options):
        stand_in.take_over(monkeypatch, **options)
        return record

    yield take_over
    jax.clear_caches()
    assert record.depth == 0 and record.fullest < 0.5


def described(kernel, n, m, p=1, *, single=False, last=False, **options):
    """`last` adds the optional operand. A norm has p outputs."""
    A, B, R, K = (n, n), (n, m), (m, m), (m, n)
    shapes = {
        Kernel.RICCATI: [A, B, A, R] + [B] * last,
        Kernel.SOLVE: [A, B],
        Kernel.PULL_BACK: [B, R, A, K, A, (1, 1), A, K, A],
        Kernel.GAME: [A, B, (n, p), A, R, (1, 1)],
        Kernel.NORM: [A, B, (p, n)] + [(p, m)] * last,
    }
    return Program(Request(kernel, **options), single, tuple(shapes.get(kernel, [A, A])))


def every_program(n, m, p):
    for single in (False, True):
        make = functools.partial(described, n=n, m=m, p=p, single=single)
        yield make(Kernel.SOLVE)
        for discrete in (True, False):
            for kernel in set(native.EVERYWHERE) - {Kernel.SOLVE, Kernel.GAME}:
                yield make(kernel, discrete=discrete, last=discrete == single)
            for least in (True, False):
                yield make(Kernel.GAME, discrete=discrete, least=least, full=single and discrete)


def name_of(p):
    flags = [name for name in p.request._fields[1:] if getattr(p.request, name)]
    return "-".join([p.request.kernel.name, *flags, f"n{p.shapes[0][0]}", f"f{64 >> p.single}"])


def agrees_with_the_cpu(record, chosen):
    """The same bits in either order of a warp's threads show that none raced with another."""
    stacks, found = trial.tasks(chosen), []
    solve = jax.jit(functools.partial(trial.solve, native.Kernels(choice._call), chosen.request))
    for record.reverse in (False, True):
        found.append(jax.device_get(solve(*stacks)))
    np.testing.assert_equal(*found)
    known = jax.jit(functools.partial(trial.solve, native.CPU, chosen.request))(*stacks)
    assert trial.agree(found[0], known, 1e-4 if chosen.single else 1e-9)
    assert record.launches == 2


QUICK_THREADS = [
    described(Kernel.RICCATI, 4, 4, discrete=True),
    described(Kernel.GAME, 3, 1, 2, discrete=True, least=True),
    described(Kernel.PULL_BACK, 3, 2, discrete=True, single=True),
]
THREADS = [*every_program(4, 2, 3), *(p for p in every_program(1, 2, 1) if not p.single)]


@pytest.mark.parametrize(
    "chosen",
    QUICK_THREADS + [pytest.param(p, marks=pytest.mark.slow) for p in THREADS],
    ids=name_of,
)
def test_a_thread_for_each_task(gpu, chosen):
    agrees_with_the_cpu(gpu(), chosen)


@pytest.mark.slow("n16", "f32")
@pytest.mark.parametrize(
    "chosen", [*every_program(5, 2, 3), *every_program(16, 7, 16)], ids=name_of
)
def test_a_team_for_each_task(gpu, chosen):
    agrees_with_the_cpu(gpu(), chosen)


def test_riccati_reference_cases(gpu, reference_data):
    record, accurate = gpu(threads=False), 0
    cases = json.loads((reference_data / "riccati_cases.json").read_text())
    cases = [case for case in cases if len(case["A"]) <= program.LARGEST]
    for case in cases:
        result = getattr(sg, case["kind"])(*(case[x] for x in "ABQR"), case.get("S"))
        if case["X"] is None:
            assert result.status == sg.Status.MARGINAL, case["name"]
        else:
            accurate += oracles.relative_error(result.X, np.array(case["X"])) < 1e-8
    assert record.launches == len(cases) and accurate == len(cases) - 4


def test_hinf_reference_cases(gpu, reference_data):
    record = gpu(threads=False)
    cases = json.loads((reference_data / "hinf_cases.json").read_text())
    for case in cases:
        problem = [np.array(case[name], float) for name in "ABDQR"]
        least, given = sg.hinf(*problem), sg.hinf(*problem, gamma=case["gamma_test"])
        assert abs(least.gamma / case["gamma_min"] - 1) < 1e-10, case["name"]
        assert oracles.relative_error(given.K, np.array(case["K_test"])) < 1e-10
    assert record.launches == 2 * len(cases)


QUICK_JOBS = [Job("care", False), Job("hinf", True, "state", "least"), Job("dlyap", True)]
QUICK_JOBS += [Job("hinf_norm", False, derivative=True)]


@pytest.mark.parametrize("dtype", ["float64", pytest.param("float32", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "job",
    [pytest.param(job, marks=[] if job in QUICK_JOBS else pytest.mark.slow) for job in JOBS],
    ids=lambda job: job.name,
)
def test_hard_families_against_the_oracle(gpu, job, dtype):
    """These reach the careful tier. A team may refuse no more than one that the CPU solves."""
    posed = [pose(x._replace(size=4), dtype) for x in SUITES if (x.job, x.n) == (job, 4)]

    def refusals():
        done = [trials.by_safegap(x, "native", 4) for x in posed]
        assert not list(report.failures(done, [WRONG]))
        return sum(len(places) for _, places in report.failures(done, [REFUSED]))

    on_cpu = refusals()
    jax.clear_caches()
    record = gpu(threads=False)
    assert refusals() <= on_cpu + 1 and record.launches >= len(posed)


class TestTheHandler:
    A, B, _, Q, R = oracles.plants(np.random.default_rng(0), 500, 4, 4)

    @pytest.mark.parametrize(("count", "blocks"), [(1, 1), (32, 1), (33, 2), (500, 6)])
    def test_one_launch_covers_a_batch_with_shared_operands(self, gpu, count, blocks):
        record = gpu()
        found = jax.device_get(sg.dare(self.A[0], self.B[:count], self.Q[:count], self.R[0]))
        assert (record.launches, record.blocks) == (1, blocks) and found.ok.all()
        for i in {0, count // 2, count - 1}:
            X, _ = oracles.riccati(True, self.A[0], self.B[i], self.Q[i], self.R[0])
            assert oracles.relative_error(found.X[i], X) < 1e-11

    def test_a_program_is_loaded_once_in_each_context(self, gpu):
        record, loads = gpu(), []
        for record.context in (7, 7, 8, 7):
            assert sg.dare(self.A, self.B, self.Q, self.R).ok.all()
            loads.append(record.loads)
        assert np.diff(loads).tolist() == [0, 1, 0]

    def test_an_error_of_the_driver_is_named(self, gpu, monkeypatch):
        gpu()
        monkeypatch.setenv("STAND_IN_FAULT", "refuse")
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"OUT_OF_MEMORY.*SAFEGAP_BACKEND"):
            jax.block_until_ready(sg.dare(self.A, self.B, self.Q, self.R))

    def test_gradients_under_shard_map(self, stand_in):
        code = f"""
            import pathlib, jax, numpy as np, pytest, oracles, safegap as sg, stand_in
            jax.config.update("jax_enable_x64", True)
            A, B, _, Q, R = oracles.plants(np.random.default_rng(0), 8, 5, 2)
            mesh, split = jax.sharding.Mesh(np.array(jax.devices()), ("tasks",)), jax.P("tasks")
            gains = lambda A, Q: sg.dare(A, B[0], Q, R[0]).K
            sharded = jax.shard_map(gains, mesh=mesh, in_specs=(jax.P(), split), out_specs=split)
            known = jax.grad(lambda A: gains(A, Q).sum())(A[0])
            jax.clear_caches()
            host = stand_in.StandIn(pathlib.Path({str(stand_in.folder)!r}))
            host.take_over(pytest.MonkeyPatch())
            found = jax.jit(jax.grad(lambda A: sharded(A, Q).sum()))(A[0])
            print(np.allclose(found, known, rtol=1e-9), host.record.launches)
        """
        settings = {"JAX_NUM_CPU_DEVICES": "2", "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-c", textwrap.dedent(code)]
        assert subprocess.check_output(command, env=os.environ | settings).split() == [
            b"True",
            b"4",
        ]


class TestTheFirstUse:
    """A linear solve stands for every kernel, since its portable form compiles at once."""

    rng = np.random.default_rng(0)
    matrix, right = rng.normal(size=(9, 5, 5)), rng.normal(size=(9, 5, 2))

    @pytest.fixture(autouse=True)
    def empty_cache(self, tmp_path, monkeypatch):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def solve(self, columns=2):
        right = self.right[..., :columns]
        found = jax.jit(cuda.kernel("solve"))(self.matrix, right)
        np.testing.assert_allclose(found, np.linalg.solve(self.matrix, right), rtol=1e-9)

    def test_a_pass_is_kept(self, gpu, monkeypatch):
        record = gpu(checked=True)
        with warnings.catch_warnings(action="error"):
            self.solve()
            assert [x.read_text() for x in cache.folder().glob("*.verdict")] == ["passed"]
            monkeypatch.setattr(trial, "_in_child", None)
            choice._prepared.cache_clear()
            self.solve()
        assert record.launches == 2

    @pytest.mark.parametrize(
        ("fault", "cause", "kept"),
        [("wrong", "wrong answers", 1), ("crash", "exit status -6", 1), ("refuse", "MEMORY", 0)],
    )
    def test_a_failure_gives_one_warning_and_right_answers(
        self, gpu, monkeypatch, fault, cause, kept
    ):
        record = gpu(checked=True)
        monkeypatch.setenv("STAND_IN_FAULT", fault)
        with pytest.warns(UserWarning, match=f"portable back end.*{cause}") as caught:
            self.solve(), self.solve(1)
        assert len(caught) == 1 and record.launches == 0
        assert len(list(cache.folder().glob("*.verdict"))) == kept

    def test_info_says_why_there_is_no_fused_kernel(self, gpu, monkeypatch):
        assert cuda.describe() is None
        gpu()
        monkeypatch.setattr(choice.compiler, "image", lambda *_: toolkit.toolkit.__wrapped__())
        monkeypatch.setattr(toolkit, "_load", lambda name: toolkit.ctypes.CDLL(f"absent-{name}"))
        assert cuda.describe().startswith("portable (absent-libnvrtc")
        assert 'pip install "jax[cuda' in cuda.describe()

    def test_a_large_task_is_portable_without_a_warning(self, gpu):
        record, matrix = gpu(), 2 * np.eye(program.LARGEST + 1)[None]
        with warnings.catch_warnings(action="error"):
            found = jax.jit(cuda.kernel("solve"))(matrix, matrix)
        assert np.allclose(found, matrix / 2) and record.launches == 0

    @pytest.mark.slow
    @pytest.mark.parametrize("chosen", list(every_program(3, 2, 2)), ids=name_of)
    def test_its_tasks_pass_on_the_portable_back_end(self, chosen):
        answers = [
            jax.jit(functools.partial(trial.solve, kernels, chosen.request))(*trial.tasks(chosen))
            for kernels in (native.CPU, portable)
        ]
        assert trial.agree(*answers, trial.tolerance(chosen))
