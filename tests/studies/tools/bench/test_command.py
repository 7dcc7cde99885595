"""`safegap bench`, and `safegap report` over its folders."""

import contextlib
import dataclasses
import importlib.util
import io
import json
import shutil

import jax
import numpy as np
import pandas as pd
import pytest
from jax.experimental.compilation_cache import compilation_cache

from safegap_studies import extras
from safegap_studies.cli import main
from safegap_studies.runs import _report as report
from safegap_studies.runs import open_run
from safegap_studies.tools.bench import Config, device, measure, series
from safegap_studies.tools.bench.config import KERNELS
from safegap_studies.tools.bench.kernels.check import check
from safegap_studies.tools.bench.kernels.kernel import Answers
from safegap_studies.tools.bench.kernels.solvers import SOLVERS
from safegap_studies.tools.bench.plan import Plan
from safegap_studies.tools.bench.report import page

SMALL = "bench --preset smoke --kernels dare care --precisions float64"
INSTALLED = [k for k in KERNELS if k != "quadcopter" or importlib.util.find_spec("brax")]


def run(command):
    """Return the exit status, stdout and stderr."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main(command.split())
        except SystemExit as stop:
            status = stop.code
    return status, out.getvalue(), err.getvalue()


@pytest.fixture(scope="module", autouse=True)
def cache_for_other_tests():
    """The command turns JAX's cache off, and JAX remembers that."""
    before = jax.config.jax_enable_compilation_cache
    yield
    jax.config.update("jax_enable_compilation_cache", before)
    compilation_cache.reset_cache()


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    """The folder and JSON of a smoke run, and the last batch that each kernel had checked."""
    folder, batches = tmp_path_factory.mktemp("bench") / "right", {}

    def recording(kernel, dtype, tasks, answers):
        batches[kernel.call, dtype] = tasks, answers
        return check(kernel, dtype, tasks, answers)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(series, "check", recording)
        status, out, _ = run(f"bench --preset smoke --json --out {folder}")
    assert status == 0
    return folder, json.loads(out), batches


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    """A run in which the last gain of each `dare` batch is off, and `care`'s of the larger one."""

    def spoiled(kernel, least):
        def call(*task):
            (X, K), ok = kernel.call(*task)
            return Answers((X, K.at[-1].mul(1 + 1e-6) if len(K) >= least else K), ok)

        return dataclasses.replace(kernel, call=call)

    folder = tmp_path_factory.mktemp("bench") / "wrong"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(SOLVERS, "dare", spoiled(SOLVERS["dare"], 1))
        patch.setitem(SOLVERS, "care", spoiled(SOLVERS["care"], 2))
        return folder, *run(f"{SMALL} --out {folder}")


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(report, "_save", lambda *_: "")
    monkeypatch.setattr(page.figures, "against_batch", lambda _: None)


def test_every_kernel_is_timed_and_checked(smoke):
    folder, found, _ = smoke
    rows = pd.DataFrame(found["rows"])
    assert list(rows["kernel"].unique()) == INSTALLED
    assert set(rows["dtype"]) == set(found["peak_operations_per_second"]) == {"float32", "float64"}
    assert rows["checked"].all()
    np.testing.assert_allclose(rows["tasks_per_second"] * rows["seconds"], rows["tasks"])
    assert rows.query("kernel == 'pairwise'")["tasks"].tolist() == [16 * 15 // 2]
    counted = rows.dropna(subset="operations_per_task")["kernel"]
    assert set(counted) == {"dare", "dlyap", "dare_gradient"}

    assert json.loads((folder / "summary.json").read_text()).items() >= found.items()
    assert len(pd.read_parquet(folder / "results.parquet")) == len(rows)
    html = (folder / "report.html").read_text()
    assert found["device"] in html
    assert 'id="roofline"' in html
    assert 'id="failures"' not in html


@pytest.mark.parametrize("name", INSTALLED)
def test_each_check_sees_a_small_error_in_any_result_of_the_first_or_last_task(smoke, name):
    kernel = measure._kernel(name)
    tasks, answers = smoke[2][kernel.call, "float64"]
    assert check(kernel, "float64", tasks, answers).failure is None
    nudge = 100 * kernel.tolerance["float64"]
    for i, right in enumerate(answers.values):
        for place in (0, -1) if right.ndim else ((),):
            values = [np.array(x) for x in answers.values]
            frequency = (name, i) == ("hinf_norm", 1)  # the gain is flat at its peak
            step = 1 if right.dtype.kind == "i" else nudge**0.5 if frequency else nudge
            gain = (name, i) == ("hinf", 1)  # many gains come close to the least level
            values[i][place] += 0.3 if gain else step
            spoiled = answers._replace(values=tuple(values))
            assert check(kernel, "float64", tasks, spoiled).failure, (i, place)


def test_a_missing_answer_fails_wherever_it_is(smoke):
    kernel = SOLVERS["dare"]
    tasks, answers = smoke[2][kernel.call, "float32"]
    (X, K), ok = answers
    for i in range(len(X)):
        declined = check(kernel, "float32", tasks, Answers((X, K), ok.at[i].set(False)))
        assert declined.failure == "1 of 16 tasks got no answer"
        assert check(kernel, "float32", tasks, Answers((X.at[i].set(np.nan), K), ok)).failure


def test_a_few_withheld_derivatives_pass_in_float32_and_do_not_count(smoke):
    kernel = SOLVERS["hinf_gradient"]
    tasks, (gradient, ok) = smoke[2][kernel.call, "float64"]

    def verdict(dtype, count):
        zeroed = tuple(g.at[:count].set(0) for g in gradient)
        return check(kernel, dtype, tasks, Answers(zeroed, ok.at[:count].set(False)))

    assert (verdict("float32", 2).answered, verdict("float32", 2).failure) == (14 / 16, None)
    assert verdict("float32", 3).failure
    assert verdict("float64", 1).failure


def test_a_wrong_device_is_marked_and_exits_with_1(wrong):
    folder, status, out, err = wrong
    assert status == 1
    assert err.endswith("safegap: 3 of 4 rows failed their check\n")
    assert "an error of 1e-06 is over 1e-08" in out
    assert "Timing" not in out
    rows = json.loads((folder / "summary.json").read_text())["rows"]
    assert [row["checked"] for row in rows] == [False, False, True, False]
    assert 'id="failures"' in (folder / "report.html").read_text()


def test_a_device_that_can_make_no_call_still_gets_its_json_and_its_report(tmp_path, monkeypatch):
    def refuse(*_):
        raise jax.errors.JaxRuntimeError("INTERNAL: no kernel")

    monkeypatch.setitem(SOLVERS, "dare", dataclasses.replace(SOLVERS["dare"], call=refuse))
    status, out, _ = run(f"bench --preset smoke --kernels dare --json --out {tmp_path}/run")
    assert status == 1
    assert [row["tasks_per_second"] for row in json.loads(out)["rows"]] == [None, None]
    assert "INTERNAL: no kernel" in (tmp_path / "run" / "report.html").read_text()


def edited(source, target, change):
    shutil.copytree(source, target)
    summary = json.loads((target / "summary.json").read_text())
    change(summary)
    (target / "summary.json").write_text(json.dumps(summary))
    return target


def test_a_fast_wrong_machine_does_not_win(smoke, wrong, tmp_path):
    def rates(passed, failed):
        def change(summary):
            summary["device"] = "<b>A|B</b>"
            for row in summary["rows"]:
                row["tasks_per_second"] = passed if row["checked"] else failed

        return change

    right = edited(smoke[0], tmp_path / "a" / "run", rates(2e3, None))
    fast = edited(wrong[0], tmp_path / "b" / "run", rates(1e3, 1e12))
    status, out, _ = run(f"report {right} {fast} --out {tmp_path}/all.md")
    text = (tmp_path / "all.md").read_text()
    assert status == 0
    assert "| dare | 2 | float64 | 2 k | FAILED | – |" in text
    assert "| care | 2 | float64 | 2 k | 1 k (1 FAILED) | a/run, 2× |" in text
    assert r"\<b\>A\|B" in text
    assert "1 T" not in text + out


def test_benchmarks_and_other_runs_share_a_page(smoke, wrong, tmp_path):
    with open_run(tmp_path / "study", "crm", {}, [0]) as study:
        study.finish(pd.DataFrame(), {"title": "A study", "claims": []})
    assert run(f"report {wrong[0]} {tmp_path}/study {smoke[0]} --out {tmp_path}/all.html")[0] == 0
    html = (tmp_path / "all.html").read_text()
    for part in ("A study", "study/report.html", "right/report.html", "3 of 4", "image/png"):
        assert part in html


@pytest.mark.parametrize(
    "damage",
    [
        lambda summary: summary.pop("rows"),
        lambda summary: summary["rows"].append(3),
        lambda summary: summary["rows"][0].update(checked="no"),
        lambda summary: summary["peak_operations_per_second"].update(float64="fast"),
    ],
)
def test_a_damaged_summary_gets_one_line(wrong, tmp_path, damage):
    folder = edited(wrong[0], tmp_path / "run", damage)
    status, out, err = run(f"report {folder} --out {tmp_path}/all.html")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "summary.json is damaged" in err
    assert not (tmp_path / "all.html").exists()


def test_an_interrupted_run_resumes_but_not_on_another_device(tmp_path, monkeypatch, no_figures):
    command, timed = f"{SMALL} --json --out {tmp_path}/run", []

    def interrupted_once(name, *arguments):
        timed.append(name)
        if timed == ["dare", "care"]:
            raise KeyboardInterrupt
        return series.series(name, *arguments)

    monkeypatch.setattr(measure, "series", interrupted_once)
    assert run(command)[:2] == (130, "")
    monkeypatch.setattr(measure, "peaks", None)
    status, out, _ = run(command)
    assert (status, timed) == (0, ["dare", "care", "care"])
    assert run(command)[1] == out

    monkeypatch.setattr(device.machine, "devices", lambda: ["NVIDIA H100"])
    status, _, err = run(command)
    assert status == 2
    assert "NVIDIA H100 here" in err


def test_without_a_folder_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, _ = run("bench --preset smoke --kernels dare --states 3 1 --precisions float32")
    assert status == 0
    assert [line.split()[:3] for line in out.splitlines() if "tasks/s" in line] == [
        ["dare", "1", "float32"],
        ["dare", "3", "float32"],
    ]
    assert not list(tmp_path.iterdir())


def test_a_tpu_gets_float32_and_a_missing_extra_is_noted(monkeypatch):
    monkeypatch.setattr(device, "describe", lambda: {"platform": "tpu"})
    monkeypatch.setitem(extras._MODULES, "quadcopter", ("absent_module",))
    plan = Plan.of(Config("smoke"))
    assert {(k, dtype) for k, _, dtype in plan.cases()} == {(k, "float32") for k in KERNELS[:-1]}
    assert len(plan.notes) == 2
    for flags, cause in (
        ("--precisions float64", "a TPU"),
        ("--kernels quadcopter", "pip install"),
    ):
        status, _, err = run(f"bench {flags}")
        assert status == 2
        assert cause in err


@pytest.mark.parametrize("flags", ["--states 0", "--states 500", "--states 4 4", "--kernels"])
def test_bad_flags_get_one_line(flags, tmp_path):
    status, out, err = run(f"bench --out {tmp_path}/run {flags}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert not list(tmp_path.iterdir())
