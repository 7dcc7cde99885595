"""`safegap report`, once its flags are parsed."""

from collections.abc import Sequence
from pathlib import Path

from safegap_studies.runs import print_claims, print_parts, read_finished, write_scoreboard
from safegap_studies.tools.bench import comparison
from safegap_studies.tools.report.agents import compare_agents


def report_runs(folders: Sequence[Path], out: Path) -> None:
    runs = [read_finished(folder) for folder in folders]
    benches = [run for run in runs if run.record.get("study") == "bench"]
    others = [run for run in runs if run not in benches]
    agents = compare_agents(others)
    timings = comparison(benches, out.parent) if benches else []
    write_scoreboard(out, others, [*agents, *timings])
    if others:
        print_claims([claim for run in others for claim in run.claims])
    print_parts([part for s in agents for part in (s.title, *s.text, s.table)])
    print_parts([section.table for section in timings])
    print(f"Report: {out}")
