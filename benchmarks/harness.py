"""Timing and reporting for the benchmarks. It needs only JAX."""

import json
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

from safegap_studies.runs import machine, number

RESULTS = Path(__file__).parent / "results"


def seconds(function: Callable[..., Any], *arguments: Any, spend: float = 0.1) -> tuple[float, Any]:
    """Return the median time of a call after the one that compiles, and its result."""
    result, times = jax.block_until_ready(function(*arguments)), []
    while len(times) < 3 or sum(times) < spend:
        start = time.perf_counter()
        jax.block_until_ready(function(*arguments))
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def print_table(rows: Sequence[dict[str, Any]]) -> None:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = [columns, *([number(row.get(key)) for key in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in [*lines, []]:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def save(path: Path, **content: Any) -> None:
    """Write results as JSON, with what they were measured on."""
    about = {"format_version": 1, "versions": machine.versions(), "devices": machine.devices()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(about | content, indent=2, allow_nan=False) + "\n")
    print(f"Saved {path}")
