"""One look for every figure, and the kinds of plot that a study and a command share."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#555555",
)
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY)
_LIKE_SCALES, _LABEL_INCHES = 4, 1.05


def panels(columns: int = 1, rows: int = 1, **shared: Any) -> tuple[Figure, list[Any]]:
    """Return a figure and its axes, row by row. `shared` takes `sharex` and `sharey`."""
    figure = Figure(figsize=(max(6.4, 4.6 * columns), 3.7 * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for ax in axes:
        ax.set_prop_cycle(color=PALETTE)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25, linewidth=0.6)
        ax.set_axisbelow(True)
    return figure, axes


def label_risk_axes(ax: Any, risk: str) -> None:
    """Put N on a doubling axis, against a percentage from 0."""
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="N, samples for each request", ylabel=risk, ylim=(0, None))


def draw_scissor(
    ax: Any,
    curve: pd.DataFrame,
    parted_at: float | None = None,
    *,
    beside: pd.DataFrame | None = None,
) -> None:
    """Draw `proxy_gain` and `rog` against `step`, with their `_low` and `_high` as bands.

    Each line is named at its end. They share an axis unless one would flatten the other. Panels
    that are given the same `beside`, all their curves together, get the same scales.
    """
    steps = curve["step"].to_numpy(float)
    columns = [[name, f"{name}_low", f"{name}_high"] for name in ("proxy_gain", "rog")]
    proxy, quality = (curve[names].to_numpy(float) for names in columns)
    together: Any = curve if beside is None else beside
    reaches = [
        float(together[names].astype(float).abs().fillna(0).max().max()) for names in columns
    ]
    scale = reaches[0] / reaches[1] if all(reaches) else 1.0
    if 1 / _LIKE_SCALES < scale < _LIKE_SCALES:
        scale = 1.0
        ax.set_ylabel("Change from the baseline")
    else:
        ax.set_ylabel("Change in proxy reward", color=BLUE)
        right = ax.secondary_yaxis("right", (lambda y: y / scale, lambda y: y * scale))
        right.set_ylabel("Change in true quality", color=RED)
    blades = (proxy, 1.0, "Proxy reward", BLUE), (quality, scale, "True quality", RED)
    proxy_on_top = not proxy[-1, 0] < scale * quality[-1, 0]
    for (blade, factor, label, colour), on_top in zip(
        blades, (proxy_on_top, not proxy_on_top), strict=True
    ):
        line, low, high = factor * blade.T
        if np.isnan(line).all():
            continue
        ax.fill_between(steps, low, high, color=colour, alpha=0.14, linewidth=0)
        ax.plot(steps, line, "o-", color=colour, linewidth=2.2, markersize=3)
        text, side = f"{label}\n{blade[-1, 0]:+.3g}", "bottom" if on_top else "top"
        place = {"xytext": (5, 0), "textcoords": "offset points", "va": side}
        ax.annotate(text, (steps[-1], line[-1]), color=colour, fontsize=9, weight="bold", **place)
    ax.axhline(0, color=GREY, linewidth=0.8)
    if parted_at is not None:
        ax.axvspan(parted_at, steps[-1], color=GREY, alpha=0.08, linewidth=0)
        ax.axvline(parted_at, color=GREY, linestyle="--", linewidth=1)
    # The labels need about an inch beyond the last step, where there is nothing to tick.
    span, inches = np.ptp(steps) or 1.0, ax.get_position().width * ax.figure.get_figwidth()
    ax.set_xlim(steps[0] - 0.03 * span, steps[-1] + span * _LABEL_INCHES / (inches - _LABEL_INCHES))
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10], integer=True).tick_values(steps[0], steps[0] + span)
    ax.set_xticks(ticks[(steps[0] <= ticks) & (ticks <= steps[-1])])
    ax.margins(y=0.14)
    ax.set_xlabel("Step")
