"""Run or resume the sweep of a plant in a run folder, and report on it."""

import contextlib
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

from safegap import sweep
from safegap.sweep import PeerError, together
from safegap_studies.errors import InputError
from safegap_studies.plants import OwnPlant, names_a_model
from safegap_studies.runs import FORMAT_VERSION, Page, open_run, progress, write_json, write_report
from safegap_studies.tools.sweep import model, page
from safegap_studies.tools.sweep.config import Config
from safegap_studies.tools.sweep.findings import Findings
from safegap_studies.tools.sweep.problem import Note, Problem


def sweep_plant(path: Path, config: Config, out: Path) -> None:
    """Every process solves its share. The first also holds the folder and writes the report."""
    try:
        with together() as team, contextlib.ExitStack() as folder:
            problem = _read(path, config, _note if team.leads else lambda _: None)
            folder.enter_context(jax.enable_x64(problem.x64))
            identity, is_model = problem.identity(), isinstance(problem, model.ModelProblem)
            team.meet()  # nothing is written unless every host could read its files
            seeds = [config.seed] if config.sample else []
            run = (
                folder.enter_context(open_run(out, "sweep", identity, seeds))
                if team.leads
                else None
            )
            # A file's identity names all that decides the results but the code. So the function
            # check only keeps two versions of it from being mixed, and a finished sweep mixes
            # nothing. A model is code, and only that check sees an edit to it.
            finished = team.meet(team.leads and _is_finished(out))[0]
            check = config.check_function and (is_model or not finished)
            if run is None:
                _solve(problem, identity, out, check, None)
                return
            with run.timed("total"), progress("Solving", len(problem.tasks)) as advance:
                results = _solve(problem, identity, out, check, advance)
            with run.timed("report"):
                findings, described = _report(problem, results)
                write_report(out, described, [], run.record)
            write_json(out / "plant.json", OwnPlant(problem.plant, problem.time).as_json())
            write_json(
                out / "summary.json", {"format_version": FORMAT_VERSION} | findings.as_json()
            )
    except (sweep.FolderError, PeerError) as error:
        raise InputError(str(error)) from None
    print(
        f"{findings.as_text()}\n\nResults: {out / 'results.parquet'}\nReport: {out / 'report.html'}"
    )


def show_task(path: Path, config: Config, index: int) -> dict[str, Any]:
    """Return one task as a plant file would hold it, with a model's parameters."""
    problem = _read(path, config, _note)
    if not 0 <= index < len(problem.tasks):
        raise InputError(f"--show-task must be from 0 to {len(problem.tasks) - 1}, not {index}")
    with jax.enable_x64(problem.x64):
        task = problem.tasks[index]
        matrices, time = problem.matrices_of(task)
    shown = matrices | time.as_json()
    if isinstance(problem, model.ModelProblem):
        shown["parameters"] = task
    return jax.tree.map(lambda x: np.asarray(x).tolist(), shown)


def _read(path: Path, config: Config, note: Note) -> Problem:
    return (model.ModelProblem if names_a_model(path) else Problem).read(path, config, note)


def _report(problem: Problem, results: sweep.Results) -> tuple[Any, Page]:
    if isinstance(problem, model.ModelProblem):
        drift = model.Findings.of(problem, results)
        return drift, model.describe(problem, drift)
    slopes = Findings.of(problem, results)
    return slopes, page.describe(problem, slopes)


def _is_finished(out: Path) -> bool:
    try:
        sweep.load(out / "results.parquet")
    except sweep.FolderError:
        return False
    return True


def _solve(
    problem: Problem, identity: dict[str, Any], out: Path, check_function: bool, advance: Any
) -> sweep.Results:
    # An accelerator needs the largest batch that its memory and the sweep allow.
    batch = problem.cpu_batch if jax.default_backend() == "cpu" else None
    return sweep.run(
        problem.solve,
        problem.tasks,
        out / "results.parquet",
        config=identity,
        chunk_size=problem.config.chunk_size,
        batch_size=problem.config.batch_size or batch,
        progress=advance,
        check_function=check_function,
    )


def _note(message: str) -> None:
    print(f"safegap: note: {message}", file=sys.stderr)
