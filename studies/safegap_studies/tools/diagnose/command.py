"""`safegap diagnose`, once its flags are parsed."""

import dataclasses
import json
from pathlib import Path

from safegap_studies.tools.diagnose.config import Options
from safegap_studies.tools.diagnose.measure import Diagnosis, measure, summary, table
from safegap_studies.tools.diagnose.reading import read_pairs


def diagnose_file(path: Path, options: Options, *, out: Path | None, as_json: bool) -> None:
    diagnosis = measure(read_pairs(path, options), options)
    if out is not None:
        _report(diagnosis, path.name, out)
    if as_json:
        print(json.dumps(summary(diagnosis), indent=2, allow_nan=False))
        return
    # JSON alone needs no plotting stack.
    from safegap_studies.runs import print_parts
    from safegap_studies.tools.diagnose import page

    whole, *groups = diagnosis.parts
    tables = [page.metrics_table(whole), page.groups_table(groups) if groups else None]
    print_parts([*page.notes(diagnosis), *tables, *page.partings(diagnosis)])
    if out is not None:
        print(f"Report: {out / 'report.html'}")
    elif whole.steps:
        print("--out DIR draws the scissor curve.")


def _report(diagnosis: Diagnosis, name: str, out: Path) -> None:
    from safegap_studies.runs import open_run, write_report
    from safegap_studies.tools.diagnose.page import page

    chosen = {k: v for k, v in dataclasses.asdict(diagnosis.options).items() if v is not None}
    with open_run(out, "diagnose", {"pairs": diagnosis.pairs.digest()} | chosen, []) as run:
        report = page(diagnosis, name)
        run.finish(table(diagnosis), {"title": report.title, "claims": []} | summary(diagnosis))
        write_report(out, report, [], run.record)
