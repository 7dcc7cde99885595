"""`safegap report DIR...`: one page over several runs."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import tyro

from safegap_studies.errors import InputError


@dataclasses.dataclass(frozen=True)
class Flags:
    """Put the claims of several finished runs on one page, and compare their benchmarks."""

    runs: tyro.conf.Positional[tuple[Path, ...]]
    """Run folders written by `safegap run` or `safegap bench`."""
    out: Path = Path("scoreboard.html")
    """The page to write: HTML, or Markdown if its name ends in .md."""


def main(argv: Sequence[str]) -> None:
    flags = tyro.cli(Flags, args=argv, prog="safegap report")
    if not flags.runs:
        raise InputError("name at least one run folder")
    from safegap_studies.bench.comparison import comparison
    from safegap_studies.runs.folder import read_finished
    from safegap_studies.runs.report import write_scoreboard
    from safegap_studies.runs.terminal import print_claims, print_parts

    runs = [read_finished(folder) for folder in flags.runs]
    benches = [run for run in runs if run.record.get("study") == "bench"]
    others = [run for run in runs if run not in benches]
    sections = comparison(benches, flags.out.parent) if benches else []
    write_scoreboard(flags.out, others, sections)
    if others:
        print_claims([claim for run in others for claim in run.claims])
    print_parts([section.table for section in sections])
    print(f"Report: {flags.out}")
