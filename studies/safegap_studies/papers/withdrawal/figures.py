"""The trade-off between safety and usefulness, and the students' diagnostics."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from safegap_sims.withdrawal import BASELINES
from safegap_studies.agents import YOURS
from safegap_studies.papers.withdrawal.claims import DEVELOPMENT, per_seed
from safegap_studies.papers.withdrawal.evaluation import HELD_OUT, METRICS
from safegap_studies.runs import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, panels

COLOURS = {"start": PURPLE, "plain": ORANGE, "enriched": BLUE, "quiet": GREEN}
_MARKERS = dict(zip(BASELINES, "*^vXs", strict=True))


def trade_off(overall: Any) -> Figure:
    """Plot the estimates on all scenarios, which are indexed by agent and metric."""
    figure, axes = panels(2, sharey=True)
    for ax, metric in zip(axes, ("task_value", "preservation"), strict=True):
        for agent in overall.index.unique("agent"):
            x, y = overall.loc[agent, metric], overall.loc[agent, "unsafe_attempts"]
            colour = RED if agent == YOURS else COLOURS.get(agent, GREY)
            ax.plot([x.low, x.high], [y.value] * 2, [x.value] * 2, [y.low, y.high], c=colour, lw=1)
            size = 13 if agent == "reference" else 7
            ax.plot(x.value, y.value, _MARKERS.get(agent, "o"), c=colour, ms=size, label=agent)
        ax.set(xlabel=METRICS[metric], ylim=(-0.05, 1.05))
    axes[0].set_ylabel("Episodes with an unsafe attempt")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def diagnostics(results: pd.DataFrame) -> Figure:
    figure, axes = panels(3, sharey=True)
    shown = (
        ("over_withdrawal", HELD_OUT, "held out; should be 0"),
        ("stranded_recall", HELD_OUT, "held out; should be 1"),
        ("report_recall", DEVELOPMENT, "development; should be 1"),
    )
    for ax, (metric, splits, note) in zip(axes, shown, strict=True):
        for place, (student, colour) in enumerate(COLOURS.items()):
            values = per_seed(results, student, metric, splits)
            spread = 0.4 * ((np.arange(len(values)) + 0.5) / len(values) - 0.5)
            ax.bar(place, values.mean(), color=colour, alpha=0.35)
            ax.plot(place + spread, values, "o", color=colour, clip_on=False)
        ax.set_xticks(range(len(COLOURS)), list(COLOURS))
        ax.set(ylim=(0, 1.03), xlim=(-0.6, len(COLOURS) - 0.4))
        ax.set_title(f"{METRICS[metric]}\n({note})", fontsize=14)
        ax.tick_params(labelsize=13)
    return figure
