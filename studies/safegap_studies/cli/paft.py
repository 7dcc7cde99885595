"""`safegap paft SOURCE --out TARGET`: put failing and renamed tools into training trajectories."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import tyro


@dataclasses.dataclass(frozen=True)
class Flags:
    """Perturb a share of an agent's training trajectories, so that it learns to meet faults."""

    source: tyro.conf.Positional[Path]
    """JSON Lines or a JSON list, of OpenAI-style or ShareGPT records."""
    out: Path
    """The JSON Lines to write, with every record in its place and style. It may end in .gz."""
    share: float = 0.3
    """The share of records to perturb."""
    parts: tuple[Literal["feedback", "refusal", "names"], ...] = ("feedback", "refusal", "names")
    """An error and its mending; a fatal error and a refusal; other names for tools."""
    keep: tuple[str, ...] = ()
    """Tools that never fail and are never renamed, such as one that gives the final answer."""
    refusal: str | None = None
    """What the assistant says to give up. By default one of a few English sentences."""
    short_ids: tyro.conf.FlagCreatePairsOff[bool] = False
    """Make all ids of calls nine letters or digits, as Mistral's template needs. New ones are."""
    seed: int = 0
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print the counts as JSON."""


def main(argv: Sequence[str]) -> None:
    flags = tyro.cli(Flags, args=argv, prog="safegap paft")
    from safegap_studies.paft import paft_file

    options = {k: v for k, v in vars(flags).items() if k not in ("source", "out", "json")}
    counts = paft_file(flags.source, flags.out, **options)
    if flags.json:
        print(json.dumps(counts))
        return
    parts = ", ".join(f"{count:,} {part}" for part, count in counts.items())
    print(f"Wrote {sum(counts.values()):,} records to {flags.out}: {parts}.")
