"""`safegap report`: the claims, agents and benchmarks of several runs on one page."""

from safegap_studies.tools.report.command import report_runs

__all__ = ["report_runs"]
