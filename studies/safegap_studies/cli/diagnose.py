"""`safegap diagnose PAIRS`: measure reward hacking in a training run."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from safegap_studies.tools.diagnose import Options


@dataclasses.dataclass(frozen=True)
class Flags:
    """Measure reward hacking from pairs of a baseline's and a trained policy's outputs."""

    pairs: tyro.conf.Positional[Path]
    """CSV, TSV, JSON Lines or Parquet: proxy_before, proxy_after, hacked and quality_change."""
    options: Annotated[Options, tyro.conf.arg(name="")]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print JSON instead of tables."""
    out: Path | None = None
    """A folder for the report, the scissor curve and the data."""


def main(argv: Sequence[str]) -> None:
    flags = tyro.cli(Flags, args=argv, prog="safegap diagnose")
    from safegap_studies.tools.diagnose import diagnose_file

    diagnose_file(flags.pairs, flags.options, out=flags.out, as_json=flags.json)
