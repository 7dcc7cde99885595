"""`safegap bench`: how fast, and how correctly, this device runs each kernel."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from safegap_studies.cli.runtime import start_jax
from safegap_studies.tools.bench import Config


@dataclasses.dataclass(frozen=True)
class Flags:
    """Time the kernels on JAX's default device, and check their answers against the host's."""

    config: Annotated[Config, tyro.conf.arg(name="")]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print JSON instead of tables."""
    out: Path | None = None
    """A folder for the report and its data. The same command resumes an interrupted run."""


def main(argv: Sequence[str]) -> None:
    flags = tyro.cli(Flags, args=argv, prog="safegap bench", config=(tyro.conf.DisallowNone,))
    import jax

    jax.config.update("jax_enable_compilation_cache", False)  # compilation is timed too
    start_jax()
    from safegap_studies.tools.bench import bench_device

    bench = bench_device(flags.config, out=flags.out, as_json=flags.json)
    if bench.failed:
        count = f"{len(bench.failed)} of {len(bench.rows)}"
        print(f"safegap: {count} rows failed their check", file=sys.stderr)
        raise SystemExit(1)
