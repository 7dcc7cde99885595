"""Count verdicts, and set failing problems aside."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import rivals
from .jobs import Job
from .trials import Trial
from .verdicts import REFUSED, RIGHT, UNDECIDED, WRONG


def title(job: Job) -> str:
    """The solver, with its levels and kinds of information taken together."""
    time = ["discrete" if job.discrete else "continuous"] * job.solver.startswith("hinf")
    return ",".join([job.solver, *time, *["derivative"] * job.derivative])


def table(trials: Sequence[Trial], name: Callable[[Job], str] = title) -> list[dict[str, Any]]:
    """A row for each solver, family, precision and back end, with the rivals' counts beside."""
    groups: dict[tuple[str, ...], list[Trial]] = {}
    solved: dict[tuple, np.ndarray] = {}
    for trial in trials:
        suite, dtype = trial.posed.suite, trial.posed.dtype
        groups.setdefault((name(suite.job), dtype, suite.family, trial.solver), []).append(trial)
        right = solved.setdefault((suite, dtype), np.zeros(suite.size, bool))
        if trial.solver in rivals.NAMES:
            right[: len(trial.answer["ok"])] |= trial.verdicts.verdict == RIGHT
    rows = []
    for (job, dtype, family, backend), group in groups.items():
        if backend in rivals.NAMES:
            continue
        verdict, error, cause = map(np.concatenate, zip(*(x.verdicts for x in group), strict=True))
        by_rivals = np.concatenate([solved[x.posed.suite, dtype] for x in group])
        row = {"solver": job, "dtype": dtype, "family": family, "back end": backend}
        counts = {
            "problems": len(verdict),
            "undecided": (verdict == UNDECIDED).sum(),
            "wrong": (verdict == WRONG).sum(),
            "refused": (verdict == REFUSED).sum(),
            "blaming": sum(x.verdicts.blamed.sum() for x in group),
            "a rival solves": ((verdict == REFUSED) & by_rivals).sum(),
        }
        row |= {key: int(count) for key, count in counts.items()}
        row["worst"] = f"{error.max():.0e}"
        row |= {x: _tally(groups.get((job, dtype, family, x), [])) for x in rivals.NAMES}
        cause = np.where(verdict == UNDECIDED, np.char.add(cause, " (undecided)"), cause)
        causes = Counter(cause[verdict != RIGHT].tolist()).most_common()
        rows.append(row | {"causes": ", ".join(f"{count} {cause}" for cause, count in causes)})
    return rows


def _tally(trials: Sequence[Trial]) -> str:
    counts = Counter(verdict for trial in trials for verdict in trial.verdicts.verdict)
    return f"{counts[WRONG]}/{counts[REFUSED]}/{counts.total()}" if trials else "-"


def failures(
    trials: Sequence[Trial], verdicts: Sequence[str]
) -> Iterator[tuple[Trial, np.ndarray]]:
    """Each trial that has such verdicts, and their places, with the largest errors first."""
    for trial in trials:
        places = np.flatnonzero(np.isin(trial.verdicts.verdict, verdicts))
        if len(places):
            yield trial, places[np.argsort(-trial.verdicts.error[places], kind="stable")]


def dump(path: Path, trials: Sequence[Trial], verdicts: Sequence[str]) -> None:
    """Save arrays named as in `dare,discrete,value/aircraft/4/float32/native/A`."""
    saved = {}
    for trial, places in failures(trials, verdicts):
        suite, dtype, problems, truth = trial.posed
        arrays = problems | trial.verdicts._asdict() | {"index": np.arange(suite.size)}
        arrays |= {"true_" + name: x for name, x in truth.items()}
        arrays |= {"got_" + name: x for name, x in trial.answer.items()}
        prefix = f"{suite.job.name}/{suite.family}/{suite.n}/{dtype}/{trial.solver}/"
        saved |= {prefix + name: x[places] for name, x in arrays.items()}
    np.savez(path, allow_pickle=False, **saved)
