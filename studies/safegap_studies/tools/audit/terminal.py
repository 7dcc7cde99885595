"""The audit on stdout."""

from safegap_studies.pools import Audit, findings
from safegap_studies.runs import print_parts


def print_audit(audit: Audit) -> None:
    parts = (
        "\n".join([findings.about_pool(audit), *findings.notes(audit)]),
        findings.curve_table(audit),
        findings.about_curve(audit),
        findings.about_forecast(audit),
        findings.beyond_table(audit),
        findings.rules_table(audit),
        findings.about_budget(audit),
        findings.about_rules(audit),
    )
    print_parts(parts)
