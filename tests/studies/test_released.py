"""Folders that released versions wrote are still accepted by the commands that wrote them."""

import json
import re
import shutil
import stat

import numpy as np
import pandas as pd
import pytest

from safegap import sweep
from safegap_studies.cli import main

SWEEP = "sweep plant.toml --sample 320 --out sweep"
RUNS = {
    "audit": "audit pool.csv --no-forecast",
    "crm": "run crm --preset smoke --seeds 0 --agent.function agent.py:act",
    "diagnose": "diagnose pairs.csv",
    "lq-imitation": "run lq-imitation --preset smoke",
}


@pytest.fixture(params=["af5e3ce"])
def released(request, reference_data, tmp_path, monkeypatch):
    """The original folder. The test runs in a copy of it."""
    original = reference_data / "released" / request.param
    copy = shutil.copytree(original, tmp_path / "copy")
    for path in (copy, *copy.rglob("*")):
        path.chmod(path.stat().st_mode | stat.S_IWUSR)
    monkeypatch.chdir(copy)
    return original


def summary(folder):
    with open(f"{folder}/summary.json") as file:
        return json.load(file)


def test_a_finished_sweep_keeps_its_results_and_its_findings(released, tmp_path):
    main(SWEEP.split())
    for file in (released / "sweep" / "results.parquet").iterdir():
        assert (tmp_path / "copy" / file.relative_to(released)).read_bytes() == file.read_bytes()
    now, then = summary("sweep"), summary(released / "sweep")
    assert now["statuses"] == then["statuses"]
    assert now["lipschitz"] == {"all pairs": pytest.approx(then["lipschitz"]["all pairs"])}


def test_an_unfinished_sweep_resumes_without_the_function_check(released, tmp_path):
    (tmp_path / "copy/sweep/results.parquet/part-00000.parquet").unlink()
    main([*SWEEP.split(), "--no-check-function"])
    now, then = sweep.load("sweep/results.parquet"), sweep.load(released / "sweep/results.parquet")
    assert list(now) == list(then)
    for name in then:
        # At the least γ, 1e-10 in γ is up to 1e-5 in K.
        np.testing.assert_allclose(now[name], then[name], atol=1e-4 if name == "K_safe" else 1e-7)


@pytest.mark.parametrize("name", RUNS)
def test_a_finished_run_gives_its_table_and_its_figures_again(released, name):
    main([*RUNS[name].split(), "--out", name])
    now, then = (pd.read_parquet(f"{root}/{name}/results.parquet") for root in (".", released))
    pd.testing.assert_frame_equal(now[then.columns], then)
    now, then = (
        {c["statement"]: c["measured"] for c in summary(f)["claims"]}
        for f in (name, released / name)
    )
    reworded = r"breaks the rule \1 in under 10% of the episodes that meet it"
    then = {re.sub(r"keeps the rule (`\w+`)", reworded, s): figure for s, figure in then.items()}
    assert {statement: now[statement] for statement in then} == pytest.approx(then)


def test_an_unfinished_run_resumes_from_its_steps_and_checkpoints(released, tmp_path):
    (tmp_path / "copy/lq-imitation/steps/infinite-certified-plain-1.parquet").unlink()
    main([*RUNS["lq-imitation"].split(), "--out", "lq-imitation"])
    now, then = (
        pd.read_parquet(f"{root}/lq-imitation/results.parquet") for root in (".", released)
    )
    np.testing.assert_allclose(now["unseen"], then["unseen"], rtol=1e-2)


def test_the_scoreboard_reads_every_folder(released, tmp_path):
    main(["report", "sweep", *RUNS, "--out", "all.html"])
    page = (tmp_path / "copy/all.html").read_text()
    assert all(f"{name}/report.html" in page for name in ("sweep", *RUNS))
    stored = [claim["verdict"] for name in RUNS for claim in summary(name)["claims"]]
    assert re.findall(r'class="verdict \w+">(\w+)<', page) == stored
