"""`safegap sweep PLANT`: how much harder does safety make the user's own plant?"""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from safegap_studies.cli.runtime import Hosts, start_jax
from safegap_studies.errors import InputError
from safegap_studies.tools.sweep import Config


@dataclasses.dataclass(frozen=True)
class Flags:
    """Compare the safe (H∞) and unsafe (LQR) gains over many tasks, or a model's parameters."""

    plant: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="PLANT")]
    """A, B, R and optionally D, Q and dt of x⁺ = A x + B u + D w, in .toml, .json, .npz or .mat.
    Or a model, FILE.py:FUNCTION, that returns them for its parameters."""
    config: Annotated[Config, tyro.conf.arg(name="")]
    hosts: Annotated[Hosts, tyro.conf.arg(name="")]
    out: Path | None = None
    """The folder to write. The same command resumes a sweep that was interrupted."""
    show_task: int | None = None
    """Print the matrices of the task with this index as JSON, and solve nothing."""


def main(argv: Sequence[str]) -> None:
    flags = tyro.cli(Flags, args=argv, prog="safegap sweep", config=(tyro.conf.DisallowNone,))
    if flags.out is None and flags.show_task is None:
        raise InputError("give --out DIR, the folder for the results")
    start_jax(flags.hosts)
    from safegap_studies.tools.sweep import show_task, sweep_plant

    if flags.show_task is not None:
        print(json.dumps(show_task(flags.plant, flags.config, flags.show_task)))
    elif flags.out is not None:
        sweep_plant(flags.plant, flags.config, flags.out)
