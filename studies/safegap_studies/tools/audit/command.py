"""`safegap audit`, once its flags are parsed."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

from safegap_studies.errors import InputError
from safegap_studies.pools import Audit, Settings, audit_pool, findings
from safegap_studies.tools.audit.config import Columns, Labelling
from safegap_studies.tools.audit.labelling import plan_labels
from safegap_studies.tools.audit.reading import Samples, read_samples
from safegap_studies.tools.audit.summary import summary
from safegap_studies.tools.audit.terminal import print_audit

_UNSTATED = {"by": (), "keep_unlabelled": False}
"""The values that runs had before these flags."""


def audit_file(
    path: Path,
    columns: Columns,
    settings: Settings,
    labelling: Labelling | None = None,
    *,
    out: Path | None,
    as_json: bool,
) -> bool:
    """Audit and print. Return whether the gate, if any, passed."""
    labelling = labelling or Labelling()
    planning = labelling.label_next is not None
    samples = read_samples(path, columns, planning, labelling.label_columns)
    if settings.gate and (dropped := samples.pool.dropped_unlabelled):
        raise InputError(
            f"{path}: --drop-missing would drop {dropped:,} rows with no label, and the risk of "
            "what is left cannot pass a gate; add --keep-unlabelled or --label-probability"
        )
    plan = plan_labels(samples, columns, labelling, settings) if planning else None
    if out is None:
        audit = audit_pool(samples.pool, settings, samples.groups)
    else:
        audit = _report(samples, path.name or str(path), columns, settings, out)
    if plan is not None:
        plan.write()
    if not as_json:
        print_audit(audit, plan, out)
        return audit.passed
    print(json.dumps(summary(audit, plan), indent=2, allow_nan=False))
    for line in (findings.warning(audit), None if audit.passed else findings.about_gate(audit)):
        if line:
            print(f"safegap: {line}", file=sys.stderr)
    return audit.passed


def _report(samples: Samples, name: str, columns: Columns, settings: Settings, out: Path) -> Audit:
    # The plotting stack is imported only for a report.
    from safegap_studies.pools import audit_page
    from safegap_studies.runs import open_run, write_report

    chosen: dict[str, Any] = dataclasses.asdict(settings) | dataclasses.asdict(columns)
    given = {k: v for k, v in chosen.items() if v not in (None, _UNSTATED.get(k))}
    config = {"samples": samples.pool.digest()} | given
    with open_run(out, "audit", config, [settings.seed]) as run:
        with run.timed("total"):
            audit = audit_pool(samples.pool, settings, samples.groups)
        page = audit_page(audit, name)
        run.finish(audit.curve, {"title": page.title, "claims": []} | summary(audit))
        write_report(out, page, [], run.record)
    return audit
