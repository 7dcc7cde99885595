"""`safegap diagnose PAIRS`: measure reward hacking in a training run."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from safegap_studies.tools.diagnose import Options


@dataclasses.dataclass(frozen=True)
class Flags:
    """Measure reward hacking from a baseline's and a trained policy's outputs."""

    pairs: tyro.conf.Positional[Path]
    """TRL's or verl's folder; a log with step, input, proxy, quality and hacked; or a table of
    pairs, with proxy_before, proxy_after, quality_change and hacked."""
    options: Annotated[Options, tyro.conf.arg(name="")]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print JSON instead of tables."""
    out: Path | None = None
    """A folder for the report, the scissor curve and the data."""


def main(argv: Sequence[str]) -> None:
    flags = tyro.cli(Flags, args=argv, prog="safegap diagnose")
    from safegap_studies.tools.diagnose import diagnose_file

    if not diagnose_file(flags.pairs, flags.options, out=flags.out, as_json=flags.json):
        raise SystemExit(1)
