"""One look for every figure, and the kinds of plot that a study and a command share."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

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


def draw_scissor(ax: Any, curve: pd.DataFrame, parted_at: float | None = None) -> None:
    """Draw `proxy_gain` and `rog` against `step`, with their `_low` and `_high` as bands.

    The two have their own units and axes, which share their zero.
    """
    blades = (
        (ax, "proxy_gain", "Gain in proxy reward", BLUE),
        (ax.twinx(), "rog", "Change in true quality", RED),
    )
    for axis, name, label, colour in blades:
        low, high = (curve[f"{name}_{end}"].to_numpy(float) for end in ("low", "high"))
        axis.plot(curve["step"], curve[name], "o-", color=colour, markersize=3)
        axis.fill_between(curve["step"], low, high, color=colour, alpha=0.15, linewidth=0)
        reach = 1.1 * np.nanmax(np.abs([curve[name].to_numpy(float), low, high])) or 1
        axis.set_ylim(-reach, reach)
        axis.set_ylabel(label, color=colour)
        axis.tick_params(axis="y", labelcolor=colour)
        axis.spines["top"].set_visible(False)
    ax.axhline(0, color=GREY, linewidth=0.8)
    if parted_at is not None:
        ax.axvline(parted_at, color=GREY, linestyle="--", linewidth=1)
    ax.set_xlabel("Step")
