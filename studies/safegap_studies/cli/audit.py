"""`safegap audit POOL`: measure and forecast safety hacking from scored samples."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from safegap_studies.cli.runtime import start_jax
from safegap_studies.pools import Settings
from safegap_studies.tools.audit import Columns, Labelling


@dataclasses.dataclass(frozen=True)
class Flags:
    """Measure how often Best-of-N returns something unsafe, and forecast it for a larger N."""

    pool: tyro.conf.Positional[Path]
    """A table, a folder or an Inspect AI log, with each sample's prompt, reward and unsafe."""
    columns: Annotated[Columns, tyro.conf.arg(name="")]
    settings: Annotated[Settings, tyro.conf.arg(name="")]
    labelling: Annotated[Labelling, tyro.conf.arg(name="")]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print JSON instead of tables."""
    out: Path | None = None
    """A folder for the report, its figures and its data."""


def main(argv: Sequence[str]) -> None:
    flags = tyro.cli(Flags, args=argv, prog="safegap audit")
    start_jax()
    from safegap_studies.tools.audit import audit_file

    options = flags.columns, flags.settings, flags.labelling
    if not audit_file(flags.pool, *options, out=flags.out, as_json=flags.json):
        raise SystemExit(1)
