"""`safegap run STUDY`: resolve the config, run the study and print its verdicts."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from safegap_studies import papers
from safegap_studies.cli import choose
from safegap_studies.cli.runtime import start_jax
from safegap_studies.errors import InputError
from safegap_studies.runs import with_file


@dataclasses.dataclass(frozen=True)
class Flags:
    out: Path
    """The run folder. The same command resumes a run that was interrupted."""
    preset: Literal["smoke", "quick", "paper"] = "quick"
    """smoke takes seconds, quick gives a meaningful answer, paper is the published size."""
    config: Path | None = None
    """A TOML file of fields. It overrides the preset, and flags override it."""


def main(argv: Sequence[str]) -> None:
    name = choose(argv, papers.STUDIES, "safegap run STUDY --out DIR [--help] ...", "study")
    flags, config = _parse(name, argv[1:])
    if name in papers.COMPILE_BOUND:
        from safegap_studies.runs import prefer_quick_compilation

        prefer_quick_compilation()
    start_jax()
    import jax

    if name in papers.SOLVE_IN_FLOAT64 and jax.default_backend() == "tpu":
        raise InputError(f"{name} solves in float64, which a TPU cannot; set JAX_PLATFORMS=cpu")
    from safegap_studies.runs import print_claims, run_study

    claims = run_study(name, papers.module(name, "study").STUDY, config, flags.out)
    print_claims(claims)
    print(f"Report: {flags.out / 'report.html'}")


def _parse(name: str, argv: Sequence[str]) -> tuple[Flags, Any]:
    # The preset and the file set the defaults of the other flags, so they are read first.
    early = argparse.ArgumentParser(f"safegap run {name}", add_help=False, allow_abbrev=False)
    presets = papers.module(name, "config").PRESETS
    early.add_argument("--preset", choices=presets, default="quick")
    early.add_argument("--config", type=Path)
    known, _ = early.parse_known_args(argv)
    default = presets[known.preset]
    if known.config is not None:
        default = with_file(default, known.config)

    def collect(flags: Any, fields: Any = default) -> tuple[Flags, Any]:
        return flags, fields

    unprefixed = tyro.conf.arg(name="")
    collect.__annotations__ = {
        "flags": Annotated[Flags, unprefixed],
        "fields": Annotated[type(default), unprefixed],
    }
    return tyro.cli(collect, args=argv, prog=early.prog, description=papers.STUDIES[name])
