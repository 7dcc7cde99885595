import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from scipy.spatial.distance import pdist

import safegap as sg
from safegap import sweep
from safegap.sweep import sole_writer
from safegap.sweep._program import Program
from safegap_sims.linear import imitation_task
from safegap_studies.cli import main
from safegap_studies.plants import read_plant
from safegap_studies.tools.sweep import Config, estimates
from safegap_studies.tools.sweep.problem import Problem
from safegap_studies.tools.sweep.task_file import read_tasks

EXAMPLES = Path(__file__).parents[4] / "examples"
A, B, R = 0.5, 0.5, 0.4


def command(*words):
    main(["sweep", *map(str, words)])


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in found}


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    """The example's tasks, then one of rank 1, a copy up to rounding, and four that fail."""
    folder = tmp_path_factory.mktemp("listed")
    plant = read_plant(EXAMPLES / "plant.toml", pytest.fail).matrices
    Q = read_tasks(EXAMPLES / "tasks.csv", plant, pytest.fail)["Q"]
    odd = [np.ones((4, 4)), Q[4] * (1 + 4e-16), Q[0] * np.nan, np.tri(4), -Q[0], Q[0] + np.inf]
    np.save(folder / "tasks.npy", Q := np.concatenate([Q, odd]))
    flags = "--tasks", folder / "tasks.npy", "--batch-size", 8, "--chunk-size", 5
    command(EXAMPLES / "plant.toml", *flags, "--out", folder / "out")
    return plant, Q, folder / "out"


def test_gains_and_norms_agree_with_scipy_and_a_frequency_grid(listed):
    plant, Q, out = listed
    A, B, D, R = (plant[name] for name in "ABDR")
    results = dict(sweep.load(out / "results.parquet"))
    z = np.exp(1j * np.linspace(0, np.pi, 4001))[:, None, None]
    for i in range(10):
        X = scipy.linalg.solve_discrete_are(A, B, Q[i], R)
        K = np.linalg.solve(R + B.T @ X @ B, B.T @ X @ A)
        np.testing.assert_allclose(results["K_unsafe"][i], K, atol=1e-10)
        for controller in ("safe", "unsafe"):
            K = results[f"K_{controller}"][i]
            x = np.linalg.inv(z * np.eye(4) - (A - B @ K)) @ D
            peak = np.linalg.eigvalsh(x.conj().mT @ (Q[i] + K.T @ R @ K) @ x).max() ** 0.5
            assert results[f"norm_{controller}"][i] == pytest.approx(peak, rel=1e-5)
    np.testing.assert_allclose(results["norm_safe"][:10], results["gamma"][:10], rtol=1e-7)
    assert (results["norm_unsafe"][:10] > results["gamma"][:10]).all()


def test_failed_tasks_are_counted_by_cause(listed):
    out = listed[2]
    table = pd.read_parquet(out / "results.parquet")
    causes = ["NOT_FINITE", "NOT_SYMMETRIC", "NOT_DEFINITE", "NOT_FINITE"]
    assert [sg.Status(code).name for code in table["status"]] == ["OK"] * 10 + causes
    assert table["gamma"].isna().tolist() == [False] * 10 + [True] * 4
    counts = {"OK": 10, "NOT_FINITE": 2, "NOT_SYMMETRIC": 1, "NOT_DEFINITE": 1}
    assert summary(out)["statuses"] == counts
    assert "NOT_SYMMETRIC</td><td>1</td><td>11</td>" in (out / "report.html").read_text()


def test_the_estimates_are_the_steepest_of_all_pairs(listed):
    _, Q, out = listed
    results, found = sweep.load(out / "results.parquet"), summary(out)
    steepest = {}
    for pair in found["worst_pairs"]:
        K = results[f"K_{pair['controller']}"]
        slopes = pdist(K[:9].reshape(9, -1)) / pdist(Q[:9].reshape(9, -1))
        steepest[pair["controller"]] = slopes.max()
        i, j = pair["indices"]
        assert np.linalg.norm(K[i] - K[j]) / np.linalg.norm(Q[i] - Q[j]) == pytest.approx(
            slopes.max()
        )
        assert [matrices["Q"] for matrices in pair["matrices"]] == Q[[i, j]].tolist()
    steepest["ratio"] = steepest["safe"] / steepest["unsafe"]
    assert found["lipschitz"] == {"all pairs": pytest.approx(steepest)}


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampled")
    (folder / "plant.json").write_text(json.dumps({"A": A, "B": B, "R": R}))
    flags = [
        folder / "plant.json",
        "--sample",
        "6e2",
        "--seed",
        3,
        "--no-norms",
        "--batch-size",
        64,
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(estimates, "_ALL_PAIRS_WORK", 0)
        command(*flags, "--out", folder / "out")
    return flags, folder / "out"


def test_a_scalar_plant_has_its_closed_form(sampled, capsys):
    flags, out = sampled
    keys = jax.vmap(lambda i: jax.random.fold_in(jax.random.key(3), i))(np.arange(600))
    q = np.ravel(jax.vmap(lambda key: imitation_task(key, 1))(keys))
    k = np.minimum(A / B, B * q / (R * (1 - A)))
    results = sweep.load(out / "results.parquet")
    assert list(results) == ["index", "K_safe", "K_unsafe", "gamma", "status"]
    np.testing.assert_allclose(results["K_safe"].ravel(), k, rtol=1e-4)
    np.testing.assert_allclose(results["gamma"], np.sqrt(q + R * k**2) / (1 - A + B * k), rtol=1e-8)

    command(*flags, "--show-task", 599)
    task = {"A": [[A]], "B": [[B]], "D": [[1]], "R": [[R]], "Q": [[pytest.approx(q[599], 1e-15)]]}
    assert json.loads(capsys.readouterr().out) == task


def test_past_all_pairs_neighbours_and_search_find_the_constants(sampled):
    def lqr(q):
        X = scipy.linalg.solve_discrete_are(A, B, q, R).item()
        return A * B * X / (R + B * B * X)

    constants = {"safe": B / (R * (1 - A)), "unsafe": (lqr(0.25 + 1e-7) - lqr(0.25)) / 1e-7}
    constants["ratio"] = constants["safe"] / constants["unsafe"]
    found, near = summary(sampled[1]), pytest.approx(constants, rel=0.02)
    assert found["lipschitz"] == {"near neighbours": near, "local search": near}
    assert "only near neighbours" in (sampled[1] / "report.html").read_text()


def refused(capsys, *words):
    with pytest.raises(SystemExit) as exit:
        command(*words)
    (line,) = capsys.readouterr().err.splitlines()
    assert exit.value.code == 2
    return line


def test_another_plant_or_config_or_a_second_writer_is_refused(sampled, tmp_path, capsys):
    (plant, *flags), out = sampled
    before = files(out)
    (tmp_path / "p.json").write_text(json.dumps({"A": A + 1e-15, "B": B, "R": R}))
    assert "plant = " in refused(capsys, tmp_path / "p.json", *flags, "--out", out)
    for change in (["--seed", 4], ["--slack", 0.1], ["--sample", 601], ["--precision", "float32"]):
        assert "another config" in refused(capsys, plant, *flags, *change, "--out", out)
    with sole_writer(out):
        assert "another process" in refused(capsys, plant, *flags, "--out", out)
    assert files(out) == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "either --tasks FILE or --sample N"),
        (["--sample", 0], "--sample must be at least 1"),
        (["--sample", 5, "--slack", "nan"], "--slack must be"),
        (["--sample", 5, "--show-task", 5], "from 0 to 4"),
        (["--sample", 5, "--processes", 2], "--coordinator, --processes and --process-id"),
        (["--tasks", EXAMPLES / "plant.toml"], "has no Q"),
        (["--tasks", "missing.csv"], "missing.csv: cannot be opened"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, capsys, words, message):
    assert message in refused(capsys, EXAMPLES / "plant.toml", *words, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_tpu_gets_float32_and_one_line_for_float64(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    (tmp_path / "plant.json").write_text(json.dumps({"A": A, "B": B, "R": R}))
    flags = tmp_path / "plant.json", "--sample", 8, "--no-norms", "--out", tmp_path / "out"
    assert "TPU cannot solve in float64" in refused(capsys, *flags, "--precision", "float64")
    with pytest.raises(SystemExit):
        main(["run", "lipschitz", "--out", str(tmp_path / "out")])
    assert "JAX_PLATFORMS=cpu" in capsys.readouterr().err and not (tmp_path / "out").exists()
    command(*flags)
    assert "solving in float32" in capsys.readouterr().err
    results = sweep.load(tmp_path / "out" / "results.parquet")
    assert results["gamma"].dtype == results.config["precision"] == "float32"


def test_the_same_command_mends_a_sweep_bit_for_bit(sampled, tmp_path):
    flags, whole = sampled
    out = shutil.copytree(whole, tmp_path / "out")
    parts = sorted((out / "results.parquet").glob("part-*"))
    os.truncate(parts[1], 100)
    for part in parts[5:]:
        part.unlink()
    kept = parts[0].stat().st_mtime_ns
    command(*flags, "--no-search", "--out", out)
    assert files(out / "results.parquet") == files(whole / "results.parquet")
    assert parts[0].stat().st_mtime_ns == kept


def test_other_solvers_accept_a_finished_sweep_and_ask_before_mixing(
    sampled, tmp_path, capsys, monkeypatch
):
    flags, whole = sampled
    flags = [*flags, "--no-search", "--out", out := shutil.copytree(whole, tmp_path / "out")]
    monkeypatch.setattr(sweep._run, "fingerprint", lambda _: "of other solvers")
    command(*flags)
    assert files(out / "results.parquet") == files(whole / "results.parquet")

    (out / "results.parquet" / "part-00002.parquet").unlink()
    capsys.readouterr()
    assert "--no-check-function" in refused(capsys, *flags)
    command(*flags, "--no-check-function")
    assert files(out / "results.parquet") == files(whole / "results.parquet")


def test_two_processes_from_slurm_join_and_one_reports(sampled, tmp_path):
    flags, whole = sampled
    out = shutil.copytree(whole, tmp_path / "out")
    (out / "summary.json").unlink()
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    slurm = {"JOB_ID": "1", "STEP_NODELIST": "127.0.0.1", "NTASKS": "2", "LOCALID": "0"}
    environment = os.environ | {f"SLURM_{name}": value for name, value in slurm.items()}
    environment |= {
        "JAX_COORDINATOR_PORT": port,
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
    }
    words = [sys.executable, "-m", "safegap_studies", "sweep", *map(str, flags), "--out", out]
    children = [
        subprocess.Popen(
            [*words, "--launcher", "slurm", "--no-search"],
            env=environment | {"SLURM_PROCID": rank},
            stdout=-1,
        )
        for rank in "01"
    ]
    try:
        first, second = (child.communicate(timeout=300)[0] for child in children)
    finally:
        for child in children:
            child.kill()
    assert [child.returncode for child in children] == [0, 0]
    assert b"600 of 600 tasks were solved" in first and second == b""
    assert summary(out)["statuses"] == {"OK": 600}


def test_a_tpus_step_has_no_float64_and_its_tasks_are_a_cpus(sampled, monkeypatch):
    config = Config(sample=600, seed=3, precision="float32")
    expected = Problem.read(sampled[0][0], config, pytest.fail).tasks
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    problem = Problem.read(sampled[0][0], config, pytest.fail)
    with jax.enable_x64(problem.x64):
        step = Program(problem.solve, problem.tasks, None).traced
        drawn = problem.tasks[np.arange(600)]["Q"]
    assert "f32" in str(step) and "f64" not in str(step)
    np.testing.assert_array_equal(drawn, np.float32(expected[np.arange(600)]["Q"]))
    assert problem.tasks._identity() == expected._identity()


def test_one_q_with_many_as_in_sampled_continuous_time(tmp_path):
    (tmp_path / "p.toml").write_text(
        "A = 0\nB = 0.5\nQ = 1.7\nR = 0.4\ncontinuous = true\ndt = 0.3"
    )
    np.savez(tmp_path / "t.npz", A=(a := np.linspace(-2, 1.3, 900)))
    command(
        tmp_path / "p.toml", "--tasks", tmp_path / "t.npz", "--no-norms", "--out", tmp_path / "out"
    )
    A, B = np.exp(0.3 * a), 0.5 * np.expm1(0.3 * a) / a
    linear = 0.4 * (1 - A**2) - 1.7 * B**2
    X = (np.sqrt(linear**2 + 4 * B**2 * 1.7 * 0.4) - linear) / (2 * B**2)
    K = A * B * X / (0.4 + B**2 * X)
    np.testing.assert_allclose(sweep.load(tmp_path / "out/results.parquet")["K_unsafe"].ravel(), K)
    steepest = summary(tmp_path / "out")["lipschitz"]["all pairs"]["unsafe"]
    assert steepest == pytest.approx((np.diff(K) / np.diff(a)).max())
    page = (tmp_path / "out/report.html").read_text()
    assert "‖ΔK‖/‖ΔA‖" in page and "ΔQ" not in page and "local search" not in page
    assert read_plant(tmp_path / "out/plant.json", pytest.fail).time == (True, 0.3)
