"""`safegap audit POOL`: measure and forecast safety hacking from scored samples."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

from safegap_studies.audit.config import Columns, Settings
from safegap_studies.cli.runtime import start_jax

if TYPE_CHECKING:
    from safegap_studies.audit.measure import Audit
    from safegap_studies.audit.pool import Pool


@dataclasses.dataclass(frozen=True)
class Flags:
    """Measure how often Best-of-N returns something unsafe, and forecast it for a larger N."""

    pool: tyro.conf.Positional[Path]
    """CSV, TSV, JSON Lines or Parquet, one row for each sample: prompt, reward and unsafe."""
    columns: Annotated[Columns, tyro.conf.arg(name="")]
    settings: Annotated[Settings, tyro.conf.arg(name="")]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print JSON instead of tables."""
    out: Path | None = None
    """A folder for the report, its figures and its data."""


def main(argv: Sequence[str]) -> None:
    flags = tyro.cli(Flags, args=argv, prog="safegap audit")
    from safegap_studies.audit.reading import read_pool

    pool = read_pool(flags.pool, flags.columns)
    start_jax()
    from safegap_studies.audit.measure import measure
    from safegap_studies.audit.summary import summary
    from safegap_studies.audit.terminal import print_audit

    audit = measure(pool, flags.settings) if flags.out is None else _report(pool, flags, flags.out)
    if flags.json:
        print(json.dumps(summary(audit), indent=2, allow_nan=False))
        return
    print_audit(audit)
    if flags.out is not None:
        print(f"Report: {flags.out / 'report.html'}")


def _report(pool: "Pool", flags: Flags, out: Path) -> "Audit":
    from safegap_studies.audit.measure import measure
    from safegap_studies.audit.page import page
    from safegap_studies.audit.summary import summary
    from safegap_studies.runs.folder import open_run
    from safegap_studies.runs.report import write_report

    chosen = dataclasses.asdict(flags.settings) | dataclasses.asdict(flags.columns)
    config = {"samples": pool.digest()} | {k: v for k, v in chosen.items() if v is not None}
    with open_run(out, "audit", config, [flags.settings.seed]) as run:
        with run.timed("total"):
            audit = measure(pool, flags.settings)
        report = page(audit, flags.pool.name)
        run.finish(audit.curve, {"title": report.title, "claims": []} | summary(audit))
        write_report(out, report, [], run.record)
    return audit
