"""The benchmark in sentences and tables, for the terminal and the page alike."""

import pandas as pd

from safegap_studies.runs import Prose, number, percent
from safegap_studies.tools.bench.results import Bench, Row

_UNITS = {"pairwise": "pairs", "bon_curve": "pools", "quadcopter": "flights"}
_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))


def unit(kernel: str) -> str:
    return _UNITS.get(kernel, "tasks")


def scaled(value: float | None, unit: str = "") -> str:
    """Three digits and an SI prefix.

    >>> scaled(2.5e6), scaled(999_900), scaled(12.34), scaled(3.1e10, "B/s"), scaled(None)
    ('2.5 M', '1 M', '12.3', '31 GB/s', '–')
    """
    if value is None:
        return number(value)
    value = float(f"{value:.3g}")
    size, prefix = next((p for p in _PREFIXES if value >= p[0]), (1, ""))
    return f"{value / size:g} {prefix}{unit}".strip()


def about_device(bench: Bench) -> str:
    return Prose(__file__).text("device", bench=bench, scaled=scaled)


def about_checks(bench: Bench) -> str:
    return Prose(__file__).text("checks", bench=bench)


def notes(bench: Bench) -> list[str]:
    return Prose(__file__).paragraphs("notes", bench=bench)


def best_table(bench: Bench) -> pd.DataFrame:
    lines = []
    for case, row in bench.best().items():
        line = dict(zip(("Kernel", "n", "Precision"), case, strict=True))
        failed = sum(other.case == case for other in bench.failed)
        if row is not None:
            line |= {
                "Best rate": f"{scaled(row.rate)} {unit(row.kernel)}/s",
                "At batch": number(row.batch),
                "Of roof": percent(_share_of_roof(bench, row)),
                "Of bandwidth": percent(_share_of_bandwidth(bench, row)),
                "Compile, s": _seconds(row.compile_seconds),
                "Error": _error(row),
            }
        lines.append(line | {"Check": f"{failed} FAILED" if failed else "passed"})
    table = pd.DataFrame(lines)
    return table.reindex(columns=[*table.columns.drop("Check"), "Check"])


def failures_table(bench: Bench) -> pd.DataFrame | None:
    lines = [(*row.case, row.batch, row.failure) for row in bench.failed]
    columns = pd.Index(["Kernel", "n", "Precision", "Batch", "Failure"])
    return pd.DataFrame(lines, columns=columns) if lines else None


def _share_of_roof(bench: Bench, row: Row) -> float | None:
    if row.operations_per_task is None or row.bytes_per_task is None:
        return None
    roof = bench.roof(row.dtype, row.operations_per_task / row.bytes_per_task)
    return row.rate * row.operations_per_task / roof


def _share_of_bandwidth(bench: Bench, row: Row) -> float | None:
    return row.bytes_per_task and row.rate * row.bytes_per_task / bench.peak_bytes_per_second


def _seconds(seconds: float | None) -> str:
    return number(None) if seconds is None else f"{seconds:.2f}"


def _error(row: Row) -> str:
    return f"{row.error:.0e}" if row.error else number(row.error)
