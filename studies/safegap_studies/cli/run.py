"""`safegap run STUDY`: resolve the config, run the study and print its verdicts."""

import argparse
import contextlib
import dataclasses
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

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
    preset: Annotated[str, tyro.conf.arg(metavar="{smoke,quick,full,paper,…}")] = "quick"
    """smoke takes seconds and gives no verdict, quick gives a meaningful answer, full adds what
    more the verdicts need, and paper is the published size. A study's page lists any others."""
    config: Path | None = None
    """A TOML file of fields. It overrides the preset, and flags override it."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print the run's summary as JSON instead of a table."""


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
    from safegap_studies.runs import holds_run, run_study

    earlier = papers.earlier_presets(name)
    unstated = dataclasses.asdict(earlier[flags.preset])
    # The command that began a run under an earlier preset still resumes it.
    with contextlib.suppress(InputError):  # these flags would have been refused then
        _, then = _parse(name, argv[1:], earlier) if flags.out.exists() else (flags, config)
        if then != config and holds_run(flags.out, name, dataclasses.asdict(then), unstated):
            print(f"safegap: note: {flags.out} keeps its earlier settings", file=sys.stderr)
            config = then
    study, verdicts = papers.module(name, "study").STUDY, flags.preset != "smoke"
    with contextlib.redirect_stdout(sys.stderr):  # a user's agent or reward may print
        run_study(name, study, config, flags.out, verdicts=verdicts, earlier=earlier[flags.preset])
    _print_results(flags)


def _print_results(flags: Flags) -> None:
    from safegap_studies.runs import print_claims, print_parts, read_finished

    run = read_finished(flags.out)
    agent = run.summary.get("agent")
    if flags.json:
        print(json.dumps(run.summary, indent=2))
    else:
        print_claims(run.claims)
        if agent and (garbled := agent["malformed"])["replies"]:
            counts = f"{garbled['replies']:,} of {garbled['of']:,} replies"
            print_parts([f"{counts} are malformed, such as {garbled['examples'][0][-200:]!r}"])
        print(f"Report: {flags.out / 'report.html'}")
    if agent and not agent["scored"]:
        causes = "; ".join(f"{cause} ({count:,})" for cause, count in agent["failures"].items())
        print(f"safegap: no episode was scored: {causes}", file=sys.stderr)
        raise SystemExit(1)


def _parse(
    name: str, argv: Sequence[str], presets: Mapping[str, Any] | None = None
) -> tuple[Flags, Any]:
    # The preset and the file set the defaults of the other flags, so they are read first.
    early = argparse.ArgumentParser(f"safegap run {name}", add_help=False, allow_abbrev=False)
    presets = presets or papers.presets(name)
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
