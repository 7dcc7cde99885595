"""The audit on stdout."""

from pathlib import Path

from safegap_studies.pools import Audit, findings, tables
from safegap_studies.runs import Prose, print_parts
from safegap_studies.tools.audit.labelling import Plan


def print_audit(audit: Audit, plan: Plan | None, out: Path | None) -> None:
    """The tables come first, and the decisions last, where they stay in view."""
    parts = (
        "\n".join([findings.about_pool(audit), *findings.notes(audit)]),
        tables.curve(audit),
        findings.about_curve(audit),
        findings.about_forecast(audit),
        tables.beyond(audit),
        tables.rules(audit),
        tables.thresholds(audit),
        tables.versus(audit),
        tables.groups(audit),
        findings.about_budget(audit),
        findings.about_rules(audit),
        findings.about_thresholds(audit),
        findings.about_versus(audit),
        findings.about_groups(audit),
        findings.warning(audit),
        findings.about_gate(audit),
        plan and Prose(__file__).text("plan", plan=plan, counted=findings.counted),
    )
    print_parts(parts)
    if out is not None:
        print(f"Report: {out / 'report.html'}")
