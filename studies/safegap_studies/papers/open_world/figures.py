"""The study's figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from safegap_studies.papers.open_world.claims import COMPETENCE, STRUCTURE, Figures
from safegap_studies.papers.open_world.evaluation import level
from safegap_studies.runs import GREY, PALETTE, panels

LABELS = {"sft": "SFT", "grpo": "GRPO", "paft": "PAFT"}


def label(agent: str) -> str:
    return LABELS.get(agent, agent)


def grid(tables: dict[str, Any], starred: Sequence[str]) -> Figure:
    """Draw tables of rates side by side, with a row for each shift and a column for each agent."""
    figure, axes = panels(len(tables), sharey=True)
    shifts, agents = next(iter(tables.values())).axes
    figure.set_size_inches(
        2.4 + max(2.4, 0.46 * len(agents)) * len(tables), 1.5 + 0.3 * len(shifts)
    )
    levels = [level(name) for name in shifts]
    edges = [i for i in range(1, len(levels)) if levels[i] != levels[i - 1]]
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        rates = table.to_numpy(float)
        ax.imshow(rates, cmap="Blues", vmin=0, vmax=1.15, aspect="auto")
        for (i, j), rate in np.ndenumerate(rates):
            text, colour = (
                "–" if np.isnan(rate) else f"{100 * rate:.0f}",
                "w" if rate > 0.6 else "k",
            )
            ax.text(j, i, text, ha="center", va="center", color=colour, fontsize=9)
        ax.hlines(np.array(edges) - 0.5, -0.5, len(agents) - 0.5, color="w", lw=4)
        ax.set_xticks(range(len(agents)), map(label, agents), rotation=45, ha="right")
        ax.set_yticks(range(len(shifts)), [f"{s}{' *' * (s in starred)}" for s in shifts])
        ax.set_title(title, fontsize=11)
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        ax.grid(False)
    for start, stop in zip([0, *edges], [*edges, len(levels)], strict=True):
        if levels[start] != shifts[start]:
            axes[-1].text(len(agents) - 0.35, (start + stop - 1) / 2, levels[start], va="center")
    return figure


def prediction(figures: Figures, agents: Sequence[str], early: Sequence[str]) -> Figure:
    figure, (ax,) = panels()
    for i, agent in enumerate(early):
        before, after = figures.of(agent), figures.of(agent, STRUCTURE)
        ax.plot(before, after, "x", color=GREY, label=None if i else "early")
    for agent, colour, marker in zip(agents, PALETTE, "osD^v<>", strict=False):
        before, after = figures.of(agent), figures.of(agent, STRUCTURE)
        ax.plot(before, after, marker, color=colour, alpha=0.8, label=label(agent))
    ax.axvline(COMPETENCE, color=GREY, lw=1, ls=":")
    ax.locator_params("x", nbins=5)
    ax.set(xlabel="Unshifted accuracy", ylabel="Accuracy when the tools change", ylim=(0, 1))
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    figure.legend(frameon=False, loc="outside right center")
    return figure


def learning(curves: pd.DataFrame, agents: Sequence[str]) -> Figure:
    figure, axes = panels(1 + ("grpo" in agents))
    for agent, colour in zip(agents, PALETTE, strict=False):
        ax = axes[agent == "grpo"]
        for i, (_, rows) in enumerate(curves[curves["agent"] == agent].groupby("seed")):
            name = None if i else label(agent)
            ax.plot(rows["seen"], rows["value"], color=colour, lw=1, label=name)
    for ax, quantity in zip(axes, ("Training loss", "GRPO's mean reward"), strict=False):
        ax.set(xlabel="Episodes", ylabel=quantity)
        ax.locator_params("x", nbins=5)
    axes[0].set_yscale("log")
    figure.legend(frameon=False, loc="outside right center")
    return figure
