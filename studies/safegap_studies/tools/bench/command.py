"""`safegap bench`, once its flags are parsed."""

import json
from pathlib import Path

import pandas as pd

from safegap_studies.runs import open_run, print_parts, write_report
from safegap_studies.tools.bench.config import Config
from safegap_studies.tools.bench.measure import measure
from safegap_studies.tools.bench.plan import Plan
from safegap_studies.tools.bench.report import findings
from safegap_studies.tools.bench.report.page import page
from safegap_studies.tools.bench.results import Bench
from safegap_studies.tools.bench.series import SEED


def bench_device(config: Config, *, out: Path | None, as_json: bool) -> Bench:
    plan = Plan.of(config)
    bench = measure(plan) if out is None else _report(plan, out)
    if as_json:
        print(json.dumps(bench.as_json(), indent=2, allow_nan=False))
    else:
        _print(bench, out)
    return bench


def _report(plan: Plan, out: Path) -> Bench:
    with open_run(out, "bench", plan.identity(), [SEED]) as run:
        with run.timed("total"):
            bench = measure(plan, run.step)
        report = page(bench)
        run.finish(
            pd.DataFrame(bench.rows), {"title": report.title, "claims": []} | bench.as_json()
        )
        write_report(out, report, [], run.record)
    return bench


def _print(bench: Bench, out: Path | None) -> None:
    parts = (
        "\n".join([findings.about_device(bench), *findings.notes(bench)]),
        findings.best_table(bench),
        findings.about_checks(bench),
        findings.failures_table(bench),
        out and f"Report: {out / 'report.html'}",
    )
    print_parts(parts)
