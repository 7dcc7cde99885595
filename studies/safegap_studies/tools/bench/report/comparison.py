"""Several benchmarks side by side, for `safegap report`."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from safegap_studies.errors import InputError
from safegap_studies.runs import FinishedRun, Prose, Section, number
from safegap_studies.tools.bench.config import PRECISIONS
from safegap_studies.tools.bench.report import figures, findings
from safegap_studies.tools.bench.report.findings import scaled
from safegap_studies.tools.bench.results import Bench, Case

_CASE = ("Kernel", "n", "Precision")


def comparison(runs: Sequence[FinishedRun], beside: Path) -> list[Section]:
    """Return the sections of a page that will be written in the folder `beside`."""
    named = _named(runs)
    benches = {label: _read(run) for label, run in named.items()}
    cases = list(dict.fromkeys(row.case for bench in benches.values() for row in bench.rows))
    kernels = list(dict.fromkeys(kernel for kernel, _, _ in cases))
    cases.sort(key=lambda case: (kernels.index(case[0]), case[1], case[2] != PRECISIONS[0]))
    notes = {label: findings.notes(bench) for label, bench in benches.items()}
    links = [
        (
            f"The report of {label}",
            Path(os.path.relpath(run.path / "report.html", beside)).as_posix(),
        )
        for label, run in named.items()
    ]
    prose = Prose(__file__)
    return [
        prose.section("machines", table=_machines(benches), links=links, notes=notes),
        prose.section("rates", figures.side_by_side(benches, cases), _rates(benches, cases)),
    ]


def _named(runs: Sequence[FinishedRun]) -> dict[str, FinishedRun]:
    """Name each run by as much of the end of its path as tells them apart."""
    folders = {run.path.resolve(): run for run in runs}
    depth = 1
    while len({path.parts[-depth:] for path in folders}) < len(folders):
        depth += 1
    return {Path(*path.parts[-depth:]).as_posix(): run for path, run in folders.items()}


def _read(run: FinishedRun) -> Bench:
    try:
        return Bench.from_json(run.summary)
    except (KeyError, TypeError) as error:
        raise InputError(f"{run.path}: summary.json is damaged ({error}); repeat the run") from None


def _machines(benches: dict[str, Bench]) -> pd.DataFrame:
    return pd.DataFrame(
        {"Run": label, "Failed rows": f"{len(bench.failed)} of {len(bench.rows)}"}
        | {"Device": bench.device, "Solvers": bench.backend}
        | {p: scaled(bench.peak_operations_per_second.get(p), "FLOP/s") for p in PRECISIONS}
        | {"Memory": scaled(bench.peak_bytes_per_second, "B/s"), "Preset": bench.preset}
        for label, bench in benches.items()
    )


def _rates(benches: dict[str, Bench], cases: list[Case]) -> pd.DataFrame:
    best, lines = {label: bench.best() for label, bench in benches.items()}, []
    for case in cases:
        rates = {label: row.rate for label, rows in best.items() if (row := rows.get(case))}
        cells = [
            _cell(rates.get(label), sum(row.case == case for row in bench.failed))
            for label, bench in benches.items()
        ]
        lines.append([*case, *cells, _fastest(rates)])
    return pd.DataFrame(lines, columns=pd.Index([*_CASE, *benches, "Fastest, over the next"]))


def _cell(rate: float | None, failed: int) -> str:
    if not failed:
        return scaled(rate)
    return "FAILED" if rate is None else f"{scaled(rate)} ({failed} FAILED)"


def _fastest(rates: dict[str, float]) -> str | None:
    if len(rates) < 2:
        return None
    first, second, *_ = sorted(rates, key=rates.__getitem__, reverse=True)
    return f"{first}, {number(rates[first] / rates[second])}×"
