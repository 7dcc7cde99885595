"""Run or resume the sweep of a plant in a run folder, and report on it."""

import contextlib
import sys
from pathlib import Path
from typing import Any

import jax

from safegap import sweep
from safegap.sweep import PeerError, digest, power_of_two_below, together
from safegap_studies.errors import InputError
from safegap_studies.runs import FORMAT_VERSION, open_run, progress, write_json, write_report
from safegap_studies.tools.sweep.config import Config
from safegap_studies.tools.sweep.findings import Findings
from safegap_studies.tools.sweep.page import describe
from safegap_studies.tools.sweep.problem import Problem

_MAX_CPU_BATCH = 4096


def sweep_plant(path: Path, config: Config, out: Path) -> None:
    """Every process solves its share. The first also holds the folder and writes the report."""
    try:
        with together() as team, contextlib.ExitStack() as folder:
            problem = Problem.read(path, config, _note if team.leads else lambda _: None)
            identity = _identity(problem)
            team.meet()  # nothing is written unless every host could read its files
            seeds = [config.seed] if config.sample else []
            run = (
                folder.enter_context(open_run(out, "sweep", identity, seeds))
                if team.leads
                else None
            )
            # The identity names all that decides the results but the code. So the function check
            # only keeps two versions of it from being mixed, and a finished sweep mixes nothing.
            finished = team.meet(team.leads and _is_finished(out))[0]
            check = config.check_function and not finished
            if run is None:
                _solve(problem, identity, out, check, None)
                return
            with run.timed("total"), progress("Solving", len(problem.tasks)) as advance:
                results = _solve(problem, identity, out, check, advance)
            with run.timed("report"):
                findings = Findings.of(problem, results)
                write_report(out, describe(problem, findings), [], run.record)
            write_json(out / "plant.json", {k: m.tolist() for k, m in problem.plant.items()})
            write_json(
                out / "summary.json", {"format_version": FORMAT_VERSION} | findings.as_json()
            )
    except (sweep.FolderError, PeerError) as error:
        raise InputError(str(error)) from None
    print(
        f"{findings.as_text()}\n\nResults: {out / 'results.parquet'}\nReport: {out / 'report.html'}"
    )


def show_task(path: Path, config: Config, index: int) -> dict[str, Any]:
    """Return all five matrices of one task."""
    problem = Problem.read(path, config, _note)
    if not 0 <= index < len(problem.tasks):
        raise InputError(f"--show-task must be from 0 to {len(problem.tasks) - 1}, not {index}")
    return {
        name: matrix.tolist() for name, matrix in (problem.plant | problem.tasks[index]).items()
    }


def _is_finished(out: Path) -> bool:
    try:
        sweep.load(out / "results.parquet")
    except sweep.FolderError:
        return False
    return True


def _solve(
    problem: Problem, identity: dict[str, Any], out: Path, check_function: bool, advance: Any
) -> sweep.Results:
    return sweep.run(
        problem.solve,
        problem.tasks,
        out / "results.parquet",
        config=identity,
        chunk_size=problem.config.chunk_size,
        batch_size=problem.config.batch_size or _batch_size(problem),
        progress=advance,
        check_function=check_function,
    )


def _batch_size(problem: Problem) -> int | None:
    """On a CPU it depends on the plant alone, so a task has the same bits in a sweep of any length.

    An accelerator needs the largest batch that its memory and the sweep allow.
    """
    if jax.default_backend() != "cpu":
        return None
    return power_of_two_below(min(2**22 / max(problem.plant["B"].shape) ** 3, _MAX_CPU_BATCH))


def _identity(problem: Problem) -> dict[str, Any]:
    """What decides the results. It holds no path, so the files may move between attempts."""
    config, (n, m) = problem.config, problem.plant["B"].shape
    source = (
        {"seed": config.seed}
        if config.sample
        else {"task_file": problem.tasks._identity()["sha256"][:16]}
    )
    return {
        "plant": f"n = {n}, m = {m}, hash {digest(problem.plant)[:16]}",
        "tasks": len(problem.tasks),
        **source,
        "slack": config.slack,
        "norms": config.norms,
        "precision": problem.precision,
    }


def _note(message: str) -> None:
    print(f"safegap: note: {message}", file=sys.stderr)
