"""`safegap bench`: how fast, and how correctly, this device runs each kernel."""

import dataclasses
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

from safegap_studies.bench.config import Config
from safegap_studies.cli.runtime import start_jax

if TYPE_CHECKING:
    from safegap_studies.bench.plan import Plan
    from safegap_studies.bench.results import Bench


@dataclasses.dataclass(frozen=True)
class Flags:
    """Time the kernels on JAX's default device, and check their answers against the host's."""

    config: Annotated[Config, tyro.conf.arg(name="")]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print JSON instead of tables."""
    out: Path | None = None
    """A folder for the report and its data. The same command resumes an interrupted run."""


def main(argv: Sequence[str]) -> None:
    flags = tyro.cli(Flags, args=argv, prog="safegap bench", config=(tyro.conf.DisallowNone,))
    import jax

    jax.config.update("jax_enable_compilation_cache", False)  # compilation is timed too
    start_jax()
    from safegap_studies.bench.measure import measure
    from safegap_studies.bench.plan import Plan

    plan = Plan.of(flags.config)
    bench = measure(plan) if flags.out is None else _report(plan, flags.out)
    if flags.json:
        print(json.dumps(bench.as_json(), indent=2, allow_nan=False))
    else:
        _print(bench, flags.out)
    if bench.failed:
        count = f"{len(bench.failed)} of {len(bench.rows)}"
        print(f"safegap: {count} rows failed their check", file=sys.stderr)
        raise SystemExit(1)


def _report(plan: "Plan", out: Path) -> "Bench":
    import pandas as pd

    from safegap_studies.bench.measure import measure
    from safegap_studies.bench.page import page
    from safegap_studies.bench.series import SEED
    from safegap_studies.runs.folder import open_run
    from safegap_studies.runs.report import write_report

    with open_run(out, "bench", plan.identity(), [SEED]) as run:
        with run.timed("total"):
            bench = measure(plan, run.step)
        report = page(bench)
        run.finish(
            pd.DataFrame(bench.rows), {"title": report.title, "claims": []} | bench.as_json()
        )
        write_report(out, report, [], run.record)
    return bench


def _print(bench: "Bench", out: Path | None) -> None:
    from safegap_studies.bench import findings
    from safegap_studies.runs.terminal import print_parts

    parts = (
        "\n".join([findings.about_device(bench), *findings.notes(bench)]),
        findings.best_table(bench),
        findings.about_checks(bench),
        findings.failures_table(bench),
        out and f"Report: {out / 'report.html'}",
    )
    print_parts(parts)
