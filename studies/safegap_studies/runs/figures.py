"""One look for every figure."""

from typing import Any

from matplotlib.figure import Figure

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
