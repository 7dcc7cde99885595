"""`safegap diagnose`, once its flags are parsed."""

import dataclasses
import json
from pathlib import Path

from safegap_studies.tools.diagnose.config import LIMITS, Options
from safegap_studies.tools.diagnose.measure import Diagnosis, measure, summary, table
from safegap_studies.tools.diagnose.reading import read_pairs


def diagnose_file(path: Path, options: Options, *, out: Path | None, as_json: bool) -> bool:
    """Return whether the run passes every check that the options ask for."""
    diagnosis = measure(read_pairs(path, options), options)
    if out is not None:
        _report(diagnosis, path.absolute().name, out)
    if as_json:
        print(json.dumps(summary(diagnosis), indent=2, allow_nan=False))
    else:
        # JSON alone needs no plotting stack.
        from safegap_studies.runs import print_parts
        from safegap_studies.tools.diagnose.page import printed

        print_parts(printed(diagnosis))
        if out is not None:
            print(f"Report: {out / 'report.html'}")
        elif diagnosis.parts[0].steps:
            print("--out DIR draws the scissor curve.")
    return all(check.passed for check in diagnosis.gate)


def _report(diagnosis: Diagnosis, name: str, out: Path) -> None:
    from safegap_studies.runs import open_run, write_report
    from safegap_studies.tools.diagnose.page import page

    # A gate changes no figure, so the same folder serves another.
    fields = dataclasses.asdict(diagnosis.options).items()
    chosen = {k: v for k, v in fields if v is not None and k not in ("gate", *LIMITS)}
    with open_run(out, "diagnose", {"pairs": diagnosis.pairs.digest()} | chosen, []) as run:
        report = page(diagnosis, name)
        run.finish(table(diagnosis), {"title": report.title, "claims": []} | summary(diagnosis))
        write_report(out, report, [], run.record)
