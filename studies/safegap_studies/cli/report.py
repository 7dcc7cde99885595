"""`safegap report DIR...`: one page over several runs."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import tyro

from safegap_studies.errors import InputError


@dataclasses.dataclass(frozen=True)
class Flags:
    """Put the claims of several finished runs on one page, and compare agents or benchmarks."""

    runs: tyro.conf.Positional[tuple[Path, ...]]
    """Run folders written by `safegap run` or `safegap bench`. Agents are compared with the first
    one named of their study, on the tasks that they share."""
    out: Path = Path("scoreboard.html")
    """The page to write: HTML, or Markdown if its name ends in .md."""


def main(argv: Sequence[str]) -> None:
    flags = tyro.cli(Flags, args=argv, prog="safegap report")
    if not flags.runs:
        raise InputError("name at least one run folder")
    from safegap_studies.tools.report import report_runs

    report_runs(flags.runs, flags.out)
