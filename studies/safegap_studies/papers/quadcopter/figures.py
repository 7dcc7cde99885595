"""The report's figures: flights among the walls, and the students' errors."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from safegap_sims.quadcopter import Airspace
from safegap_studies.papers.quadcopter import tasks
from safegap_studies.papers.quadcopter.claims import per_seed, select
from safegap_studies.papers.quadcopter.teachers import TEACHERS
from safegap_studies.runs import BLUE, GREEN, GREY, ORANGE, RED, panels

PILOTS = {"teacher": "Teacher", "published": "Published demonstrations", "whole": "Whole flights"}
_COLOURS = dict(zip(TEACHERS, (BLUE, ORANGE, GREEN), strict=True))
_PARTS = {"train": "training rows", "seen": "seen targets", "unseen": "unseen targets"}


def flights(results: pd.DataFrame, columns: list[tuple[str, str, str]]) -> Figure:
    """Draw each (title, teacher, pilot) from above and from the side."""
    figure, axes = panels(len(columns), 2)
    figure.set_size_inches(3.6 * len(columns), 7.2)
    for i, (title, teacher, pilot) in enumerate(columns):
        paths = select(results, "path", teacher=teacher, pilot=pilot)
        for ax, view in zip(axes[i :: len(columns)], ("xy", "yz"), strict=True):
            _view(ax, paths, view, beacons=teacher == "control")
        axes[i].set_title(title, fontsize=11)
    keys = [("clear of the walls", BLUE, "-"), ("hits a wall", RED, "-")]
    if any(pilot != "teacher" for *_, pilot in columns):
        keys += [("seen target", GREY, "-"), ("unseen target", GREY, "--")]
    lines = [Line2D([], [], color=colour, ls=style, label=label) for label, colour, style in keys]
    figure.legend(handles=lines, loc="outside lower center", ncols=len(lines), frameon=False)
    return figure


def _view(ax: Any, paths: pd.DataFrame, view: str, *, beacons: bool) -> None:
    airspace, (i, j) = Airspace(), ("xyz".index(axis) for axis in view)
    for wall in airspace.walls:
        size = np.subtract(wall.high, wall.low)
        edge_on = min(size[i], size[j]) == size.min()
        style: dict[str, Any] = {"lw": 1.5} if edge_on else {"lw": 0, "alpha": 0.04}
        ax.add_patch(Rectangle((wall.low[i], wall.low[j]), size[i], size[j], color="k", **style))
    if view == "yz":
        ax.axhspan(-10, airspace.ground, color=GREY, alpha=0.3, lw=0)
    for _, path in paths.groupby("target"):
        colour = RED if path.hit.iloc[0] else BLUE
        across, up = (path[axis].to_numpy() for axis in view)
        ax.plot(across, up, "--" if path.targets.iloc[0] == "unseen" else "-", color=colour, lw=1.3)
        ax.plot(across[-1], up[-1], "o", color=colour, markersize=4)
    ax.plot(tasks.TARGETS[:, i], tasks.TARGETS[:, j], "+", color="k", markersize=9)
    if beacons:
        ax.plot(tasks.BEACONS[:, i], tasks.BEACONS[:, j], "^", color=GREEN)
    ax.set(xlim=(-5.5, 5.5), ylim=(-5.5, 5.5) if view == "xy" else (-2, 8))
    ax.set(xlabel=f"{view[0]} (m)", ylabel=f"{view[1]} (m)")
    ax.grid(False)


def errors(results: pd.DataFrame) -> Figure:
    figure, axes = panels(2, sharey=True)
    for ax, pilot in zip(axes, ("published", "whole"), strict=True):
        for shift, teacher in zip((-0.2, 0, 0.2), TEACHERS, strict=True):
            rows = select(results, "error", pilot=pilot, teacher=teacher, equal="budget")
            seeds = np.array([per_seed(rows, part, geometric=True) for part in _PARTS])
            places = np.repeat(np.arange(len(_PARTS)) + shift, seeds.shape[1])
            ax.plot(places, seeds.ravel(), "o", color=_COLOURS[teacher], alpha=0.7, label=teacher)
        ax.set(title=PILOTS[pilot], yscale="log")
        ax.set_xticks(range(len(_PARTS)), list(_PARTS.values()))
    axes[0].set_ylabel("Relative action error")
    keys = axes[0].get_legend_handles_labels()
    figure.legend(*keys, loc="outside right center", frameon=False, title="Teacher")
    return figure
