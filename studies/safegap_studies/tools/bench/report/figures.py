"""The benchmark's figures. A row that failed its check is a cross, and joins no line."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullFormatter

from safegap_studies.runs import GREY, PALETTE, RED, panels
from safegap_studies.tools.bench.report.findings import scaled, unit
from safegap_studies.tools.bench.results import Bench, Case, Row

_STYLES: dict[str, dict[str, Any]] = {
    "float64": {"linestyle": "-", "marker": "o", "markersize": 4},
    "float32": {"linestyle": "--", "marker": "s", "markersize": 4, "markerfacecolor": "white"},
}
_COMPACT: dict[str, Any] = {"fontsize": 8, "frameon": False, "handlelength": 1, "columnspacing": 1}
_MARKERS = "osD^vP*"


def against_batch(bench: Bench) -> Figure:
    """A panel for each kernel, with a line for each n and precision."""
    cases = list(bench.best())
    kernels = list(dict.fromkeys(kernel for kernel, _, _ in cases))
    columns = min(len(kernels), 3)
    figure, axes = panels(columns, lines := math.ceil(len(kernels) / columns))
    figure.set_size_inches(max(6.4, 3.5 * columns), 0.5 + 2.9 * lines)
    for ax, kernel in zip(axes, kernels, strict=False):
        sizes = sorted({n for name, n, _ in cases if name == kernel})
        colours = dict(zip(sizes, _colours(len(sizes)), strict=True))
        for case in (case for case in cases if case[0] == kernel):
            rows = [row for row in bench.rows if row.case == case]
            rates = [row.rate or np.nan for row in rows]
            ax.plot([row.batch for row in rows], rates, color=colours[case[1]], **_STYLES[case[2]])
            for row in (row for row in rows if row.tasks_per_second and not row.checked):
                ax.plot(row.batch, row.tasks_per_second, "x", color=RED, markersize=8)
        ax.set(title=kernel, xlabel="batch", ylabel=f"{unit(kernel)} a second")
        _logarithmic(ax, "xy")
        keys = [Line2D([], [], color=colour, label=f"n = {n}") for n, colour in colours.items()]
        low, high = ax.get_ylim()  # the legend gets a strip of its own above the lines
        ax.set_ylim(low, high * (high / low) ** (0.08 * math.ceil(len(keys) / 3)))
        ax.legend(handles=keys, loc="upper left", ncols=3, **_COMPACT)
    for ax in axes[len(kernels) :]:
        ax.remove()
    _precision_legend(figure, bench)
    return figure


def against_states(bench: Bench) -> Figure | None:
    """A panel for each precision, with each solver's best rate against n."""
    solvers = [row for row in bench.best().values() if row and unit(row.kernel) == "tasks"]
    sizes = sorted({row.n for row in solvers})
    if len(sizes) < 2:
        return None
    figure, axes = panels(len(bench.peak_operations_per_second), sharey=True)
    colours = _kernel_colours(solvers)
    for ax, dtype in zip(axes, bench.peak_operations_per_second, strict=True):
        for kernel, rows in _by_kernel(solvers, dtype).items():
            points = [row.n for row in rows], [row.rate for row in rows]
            ax.plot(*points, "o-", markersize=4, color=colours[kernel])
        _logarithmic(ax, "xy")
        ax.set(title=dtype, xlabel="states, n", xlim=(sizes[0] / 1.15, sizes[-1] * 1.15))
        ax.set_xticks(sizes)
        ax.set_xticks([], minor=True)
    axes[0].set_ylabel("tasks a second")
    _kernel_legend(figure, colours)
    return figure


def roofline(bench: Bench) -> Figure | None:
    """A panel for each precision, with the best row of each case that has an operation count."""
    counted = [row for row in bench.best().values() if row and row.operations_per_task]
    if not counted:
        return None
    peaks, colours = bench.peak_operations_per_second, _kernel_colours(counted)
    figure, axes = panels(len(peaks), sharex=True, sharey=True)
    ridges = {dtype: peak / bench.peak_bytes_per_second for dtype, peak in peaks.items()}
    shown = [*ridges.values(), *(_point(row)[0] for row in counted)]
    for ax, (dtype, ridge) in zip(axes, ridges.items(), strict=True):
        corners = [min(shown) / 3, ridge, max(shown) * 3]
        ax.plot(corners, [bench.roof(dtype, x) for x in corners], color="black", linewidth=1.5)
        for kernel, rows in _by_kernel(counted, dtype).items():
            points = [_point(row) for row in rows]
            ax.plot(*np.transpose(points), "o-", markersize=4, linewidth=1, color=colours[kernel])
            _label(ax, str(rows[-1].n), points[-1], (5, 0), color=colours[kernel])
            if len(rows) > 1:
                _label(ax, str(rows[0].n), points[0], (-5, 0), color=colours[kernel], ha="right")
        memory = scaled(bench.peak_bytes_per_second, "B/s")
        limits = f"{memory}, {scaled(peaks[dtype], 'FLOP/s')}"
        _label(ax, limits, (corners[-1], peaks[dtype]), (0, 8), ha="right")
        _logarithmic(ax, "xy")
        ax.set(title=dtype, xlabel="operations a byte", xlim=(corners[0], corners[-1]))
        ax.xaxis.set_major_formatter("{x:,g}")
    axes[0].set_ylabel("operations a second")
    _kernel_legend(figure, colours)
    return figure


def side_by_side(benches: Mapping[str, Bench], cases: list[Case]) -> Figure:
    """A panel for each precision and a line for each kernel and n, with each run's best rate."""
    precisions = list(dict.fromkeys(dtype for _, _, dtype in cases))
    lines = list(dict.fromkeys(case[:2] for case in cases))
    figure, axes = panels(len(precisions), sharex=True, sharey=True)
    figure.set_figheight(1.8 + 0.24 * len(lines) + 0.2 * math.ceil(len(benches) / 3))
    keys = []
    for i, (label, bench) in enumerate(benches.items()):
        style: dict[str, Any] = {"color": PALETTE[i % len(PALETTE)], "linestyle": "", "alpha": 0.8}
        style["marker"] = _MARKERS[(i + i // len(PALETTE)) % len(_MARKERS)]
        keys.append(Line2D([], [], label=label.replace("$", r"\$"), **style))
        best = bench.best()
        for ax, dtype in zip(axes, precisions, strict=True):
            rows = (best.get((*line, dtype)) for line in lines)
            ax.plot([row.rate if row else np.nan for row in rows], range(len(lines)), **style)
    for ax, dtype in zip(axes, precisions, strict=True):
        ax.set(title=dtype, xlabel="tasks a second", ylim=(len(lines) - 0.5, -0.5))
        _logarithmic(ax, "x")
    axes[0].set_yticks(range(len(lines)), [f"{k}, n = {n}" for k, n in lines], parse_math=False)
    figure.legend(handles=keys, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _label(
    ax: Any, text: str, point: tuple[float, float], offset: tuple[int, int], **style: Any
) -> None:
    ax.annotate(text, point, offset, textcoords="offset points", va="center", fontsize=8, **style)


def _point(row: Row) -> tuple[float, float]:
    operations = row.operations_per_task or np.nan
    return operations / (row.bytes_per_task or np.nan), operations * row.rate


def _by_kernel(rows: list[Row], dtype: str) -> dict[str, list[Row]]:
    rows = [row for row in rows if row.dtype == dtype]
    return {row.kernel: [other for other in rows if other.kernel == row.kernel] for row in rows}


def _colours(count: int) -> list[Any]:
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return list(colormaps["viridis"](np.linspace(0, 0.9, count)))


def _kernel_colours(rows: list[Row]) -> dict[str, Any]:
    kernels = dict.fromkeys(row.kernel for row in rows)
    return dict(zip(kernels, _colours(len(kernels)), strict=True))


def _kernel_legend(figure: Figure, colours: dict[str, Any]) -> None:
    keys = [Line2D([], [], color=c, marker="o", markersize=4, label=k) for k, c in colours.items()]
    figure.legend(handles=keys, loc="outside right center", frameon=False)


def _precision_legend(figure: Figure, bench: Bench) -> None:
    keys = [
        Line2D([], [], color=GREY, label=dtype, **_STYLES[dtype])
        for dtype in bench.peak_operations_per_second
    ]
    if bench.failed:
        keys.append(Line2D([], [], color=RED, marker="x", linestyle="", label="failed its check"))
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)


def _logarithmic(ax: Any, directions: str) -> None:
    """Give each axis whole decades, so that at least two of its ticks have labels."""
    for direction in directions:
        axis = getattr(ax, f"{direction}axis")
        shared = getattr(ax, f"get_shared_{direction}_axes")().get_siblings(ax)
        drawn = [getattr(line, f"get_{direction}data")() for a in shared for line in a.lines]
        values = [x for data in drawn for x in np.ravel(data) if x > 0] or [1]
        low, high = math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 1
        ax.set(**{f"{direction}lim": (0.7 * 10.0**low, 10.0**high)})
        ax.set(**{f"{direction}scale": "log"})
        axis.set_major_formatter(EngFormatter())
        axis.set_minor_formatter(NullFormatter())
