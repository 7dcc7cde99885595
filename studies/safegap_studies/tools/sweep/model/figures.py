"""γ and the fixed gains' norms, over each parameter and over each two."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogFormatter

from safegap_studies.runs import BLUE, GREEN, GREY, ORANGE, RED, number, panels
from safegap_studies.tools.sweep.model.axes import Axis
from safegap_studies.tools.sweep.model.findings import LABELS, Findings

_COLOURS = {"nominal_safe": ORANGE, "nominal_unsafe": BLUE, "gain": GREEN}
_GAMMA = "γ, designed for each point"
_UNSTABLE, _UNSOLVED = "#F4C7B0", "#D0D0D0"
_PER_ROW = 3
_HEADROOM = 10
"""A norm grows without bound towards instability, so a scale ends at this times the largest γ."""
_STAR = {"marker": "*", "markersize": 13, "color": "white", "markeredgecolor": "black"}
_CROSS = {"marker": "X", "markersize": 9, "color": RED, "markeredgecolor": "white"}


def along_each(findings: Findings) -> Figure:
    count = len(findings.lines)
    figure, axes = panels(min(count, _PER_ROW), -(-count // _PER_ROW))
    for ax, line in zip(axes, findings.lines, strict=False):
        norms = {gain: line.rows[f"norm_{gain}"] for gain in line.limits}
        for gain, values in norms.items():
            ax.plot(line.values, values, color=_COLOURS[gain], label=LABELS[gain])
            for limit in line.limits[gain] or ():
                if limit.beyond == "unstable":
                    ax.axvline(limit.value, color=_COLOURS[gain], linestyle=":")
        ax.plot(line.values, line.rows["gamma"], "--", color=GREY, label=_GAMMA)
        ax.plot(line.values[line.at_nominal], findings.nominal("gamma"), **_STAR, clip_on=False)
        low, high = _scale(findings, line.rows["gamma"], list(norms.values()))
        ax.set(yscale="log", ylim=(low / 1.05, high * 1.05), ylabel="H∞ norm")
        _plain_numbers(ax.yaxis)
        _label(ax, "x", line.axis, line.values[0])
    for ax in axes[count:]:
        ax.remove()
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    return figure


def over_pairs(findings: Findings) -> Figure:
    problem, pairs = findings.problem, list(findings.gamma.maps)
    columns = {_GAMMA: findings.gamma} | {LABELS[g]: found for g, found in findings.norms.items()}
    figure, axes = panels(len(columns), len(pairs), sharey="row")
    figure.set_size_inches(3.1 * len(columns) + 1, 2.9 * len(pairs) + 0.6)
    every = [[np.ravel(m) for m in found.maps.values()] for found in columns.values()]
    gamma, *norms = map(np.concatenate, every)
    scale = LogNorm(*_scale(findings, gamma, norms))
    colours = matplotlib.colormaps["viridis"].with_extremes(bad=_UNSOLVED)
    panel = iter(axes)
    keys: dict[str, Any] = {"nominal plant": Line2D([], [], linestyle="", **_STAR)}
    for pair in pairs:
        x, y = (problem.axes[i] for i in pair)
        for title, found in columns.items():
            ax, values = next(panel), found.maps[pair].T
            edges = _edges(x, values.shape[1]), _edges(y, values.shape[0])
            shown = np.clip(values, scale.vmin, scale.vmax)
            ax.pcolormesh(*edges, shown, norm=scale, cmap=colours, rasterized=True)
            if (unstable := values == np.inf).any():
                _mark_unstable(ax, edges, unstable)
                keys["unstable"] = Patch(facecolor=_UNSTABLE, edgecolor=RED)
            if np.isnan(values).any():
                keys["not solved"] = Patch(facecolor=_UNSOLVED)
            ax.plot(problem.nominal[x.name], problem.nominal[y.name], **_STAR)
            if (worst := found.nearest_at if found.unstable else found.largest_at) is not None:
                point = problem.point(worst)
                ax.plot(point[x.name], point[y.name], **_CROSS, clip_on=False, zorder=4)
                keys["worst case"] = Line2D([], [], linestyle="", **_CROSS)
            _label(ax, "x", x, problem.nominal[x.name])
            _label(ax, "y", y, problem.nominal[y.name])
            ax.grid(False)
            ax.set_title(title if pair == pairs[0] else "", fontsize="medium")
            if found is not findings.gamma:
                ax.set_ylabel("")
    capped = any((values[np.isfinite(values)] > scale.vmax).any() for values in norms)
    bar = figure.colorbar(
        ScalarMappable(scale, colours),
        ax=axes,
        label="H∞ norm",
        extend="max" if capped else "neither",
        aspect=20 * len(pairs),
        pad=0.02,
    )  # pyright: ignore[reportPossiblyUnbound]
    _plain_numbers(bar.ax.yaxis)
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=len(keys), frameon=False)
    return figure


def _scale(findings: Findings, gamma: np.ndarray, norms: list[np.ndarray]) -> tuple[float, float]:
    def shown(*arrays: Any) -> np.ndarray:
        values = np.concatenate(arrays)
        return values[np.isfinite(values) & (values > 0)]

    if not len(every := shown(gamma, *norms)):  # the disturbance never reaches the cost
        return 0.1, 10
    nominal = [findings.nominal(f"norm_{gain}") for gain in findings.norms]
    high = min(every.max(), _HEADROOM * shown(gamma, nominal).max(initial=every.min()))
    return every.min(), max(high, 1.01 * every.min())


def _edges(axis: Axis, cells: int) -> np.ndarray:
    """Each value is in the middle of its share of the axis."""
    low, high = np.log([axis.low, axis.high]) if axis.log else (axis.low, axis.high)
    half = (high - low) / (axis.count - 1) / 2
    edges = np.linspace(low - half, high + half, cells + 1)
    return np.exp(edges) if axis.log else edges


def _mark_unstable(ax: Any, edges: tuple[np.ndarray, np.ndarray], unstable: np.ndarray) -> None:
    x, y = edges
    filled = np.ma.masked_array(unstable, ~unstable, float)
    ax.pcolormesh(x, y, filled, cmap=ListedColormap([_UNSTABLE]), rasterized=True)
    rows, columns = np.nonzero(np.diff(unstable, axis=1))
    ax.vlines(x[columns + 1], y[rows], y[rows + 1], color=RED)
    rows, columns = np.nonzero(np.diff(unstable, axis=0))
    ax.hlines(y[rows + 1], x[columns], x[columns + 1], color=RED)


def _label(ax: Any, side: str, axis: Axis, least: float) -> None:
    ax.set(**{f"{side}label": axis.name})
    if axis.log and least > 0:
        ax.set(**{f"{side}scale": "log"})
        _plain_numbers(getattr(ax, f"{side}axis"))


class _Plain(LogFormatter):
    """Label the ticks that Matplotlib would, but as the tables write numbers."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and number(x)


def _plain_numbers(axis: Any) -> None:
    axis.set_major_formatter(_Plain())
    axis.set_minor_formatter(_Plain(minor_thresholds=(2, 0.4)))
