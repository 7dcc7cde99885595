"""`safegap report`: the claims and benchmarks of several runs on one page."""

from collections.abc import Sequence
from pathlib import Path

from safegap_studies.runs import print_claims, print_parts, read_finished, write_scoreboard
from safegap_studies.tools.bench import comparison


def report_runs(folders: Sequence[Path], out: Path) -> None:
    runs = [read_finished(folder) for folder in folders]
    benches = [run for run in runs if run.record.get("study") == "bench"]
    others = [run for run in runs if run not in benches]
    sections = comparison(benches, out.parent) if benches else []
    write_scoreboard(out, others, sections)
    if others:
        print_claims([claim for run in others for claim in run.claims])
    print_parts([section.table for section in sections])
    print(f"Report: {out}")
