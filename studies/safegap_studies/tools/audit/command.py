"""`safegap audit`, once its flags are parsed."""

import dataclasses
import json
from pathlib import Path

from safegap_studies.pools import Audit, Pool, Settings, audit_pool, findings
from safegap_studies.tools.audit.config import Columns
from safegap_studies.tools.audit.reading import read_pool
from safegap_studies.tools.audit.summary import summary
from safegap_studies.tools.audit.terminal import print_audit


def audit_file(
    path: Path, columns: Columns, settings: Settings, *, out: Path | None, as_json: bool
) -> None:
    pool = read_pool(path, columns)
    if out is None:
        audit = audit_pool(pool, settings)
    else:
        audit = _report(pool, path.name, columns, settings, out)
    if as_json:
        print(json.dumps(summary(audit), indent=2, allow_nan=False))
        return
    print_audit(audit)
    if out is not None:
        print(f"Report: {out / 'report.html'}")


def _report(pool: Pool, name: str, columns: Columns, settings: Settings, out: Path) -> Audit:
    # The plotting stack is imported only for a report.
    from safegap_studies.pools import AUDIT_METHOD, audit_sections
    from safegap_studies.runs import Page, open_run, write_report

    chosen = dataclasses.asdict(settings) | dataclasses.asdict(columns)
    config = {"samples": pool.digest()} | {k: v for k, v in chosen.items() if v is not None}
    with open_run(out, "audit", config, [settings.seed]) as run:
        with run.timed("total"):
            audit = audit_pool(pool, settings)
        lead = f"{findings.about_curve(audit)} {findings.about_budget(audit)}"
        page = Page(f"Best-of-N audit of {name}", lead, audit_sections(audit), method=AUDIT_METHOD)
        run.finish(audit.curve, {"title": page.title, "claims": []} | summary(audit))
        write_report(out, page, [], run.record)
    return audit
