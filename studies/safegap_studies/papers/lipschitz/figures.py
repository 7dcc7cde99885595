"""The study's figures."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, LogLocator

from safegap_studies.papers.lipschitz.claims import published
from safegap_studies.papers.lipschitz.config import Config
from safegap_studies.papers.lipschitz.systems import FAMILIES, OWN
from safegap_studies.runs import BLUE, GREEN, GREY, ORANGE, panels

TEACHERS = {
    "unsafe": ("LQR", GREY),
    "safe": ("certified H∞", BLUE),
    "published": ("published H∞", ORANGE),
}
_RATIO = "Lipschitz ratio, safe over unsafe"
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def gap(config: Config, main: pd.DataFrame) -> Figure:
    figure, axes = panels(2, sharey=True)
    for ax, family in zip(axes, FAMILIES, strict=True):
        rows: Any = main[main["family"] == family]
        _spread(ax, rows["norm_a"], rows["ratio"], color=BLUE, label="certified teacher")
        ratio = rows["lip_published"] / rows["lip_unsafe"]
        _spread(ax, rows["norm_a"], ratio, color=ORANGE, label="published teacher, rebuilt")
        paper = {a: published(config, family, a) for a in rows["norm_a"].unique()}
        if paper := {a: value for a, value in paper.items() if value}:
            ax.plot(list(paper), list(paper.values()), "kD", label="read off the paper")
        bound = rows.groupby("norm_a")["bound"].min().dropna()
        if len(bound):
            ax.plot(bound.index, bound, "--", color=GREY, label="the paper's lower bound")
        ax.set(title=f"{family.capitalize()} systems", xlabel="‖A‖", yscale="log")
    axes[0].set_ylabel(_RATIO)
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    return _with_plain_powers(figure)


def slack(config: Config, featured: pd.DataFrame) -> Figure:
    families = [OWN] if config.plant else FAMILIES
    figure, axes = panels(len(families), sharey=True)
    for ax, family in zip(axes, families, strict=True):
        for norm_a, rows in featured[featured["family"] == family].groupby("norm_a"):
            _spread(ax, rows["slack"], rows["ratio"], label=f"‖A‖ = {norm_a:g}")
        ax.set_xscale("symlog", linthresh=min(config.slacks), linscale=0.9)
        ax.set_xticks([0, *config.slacks], [f"{s:g}" for s in (0, *config.slacks)])
        title = "" if config.plant else f"{family.capitalize()} systems"
        ax.set(title=title, xlabel="slack", yscale="log")
        ax.legend(frameon=False)
    axes[0].set_ylabel(_RATIO)
    return _with_plain_powers(figure)


def estimates(rows: pd.DataFrame) -> Figure:
    figure, axes = panels(2)
    for ax, teacher in zip(axes, ("unsafe", "safe"), strict=True):
        pairwise = rows[f"lip_{teacher}"]
        ax.scatter(pairwise, rows[f"local_{teacher}"], 18, ORANGE, marker="x", label="local")
        ax.scatter(pairwise, rows[f"search_{teacher}"], 18, BLUE, label="search")
        if teacher == "unsafe" and bool(rows["lqr_bound"].notna().any()):
            ax.scatter(pairwise, rows["lqr_bound"], 30, GREEN, marker="_", label="upper bound")
        ends = [pairwise.min(), pairwise.max()]
        ax.plot(ends, ends, color=GREY, linewidth=1, label="equal to pairwise")
        ax.set(xscale="log", yscale="log", title=TEACHERS[teacher][0], xlabel="pairwise estimate")
        for axis in (ax.xaxis, ax.yaxis) if teacher == "unsafe" else ():
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    axes[0].set_ylabel("Lipschitz constant")
    return _with_plain_powers(figure)


def norms(rows: pd.DataFrame) -> Figure:
    figure, (ax,) = panels()
    for teacher, (label, colour) in TEACHERS.items():
        excess = np.concatenate(list(rows[f"norms_{teacher}"])) - 1
        levels = np.geomspace(1e-6, 100, 200)
        share = (excess[~np.isnan(excess), None] > levels[None]).mean(0)
        ax.plot(levels, share, color=colour, label=label, linewidth=2)
    ax.set(xscale="log", xlabel="closed-loop H∞ norm ÷ least γ − 1", ylabel="share of tasks above")
    ax.legend(frameon=False)
    return _with_plain_powers(figure)


def _spread(ax: Any, x: Any, values: Any, **style: Any) -> None:
    """The geometric mean at each x, with a band of one log standard deviation."""
    logs: Any = pd.Series(np.log(values)).dropna().groupby(x)
    mean, deviation = logs.mean(), logs.std()
    (line,) = ax.plot(mean.index, np.exp(mean), "o-", markersize=4, **style)
    band = np.exp(mean - deviation), np.exp(mean + deviation)
    ax.fill_between(mean.index, *band, color=line.get_color(), alpha=0.15, linewidth=0)


def _with_plain_powers(figure: Figure) -> Figure:
    """Write 10³ as text. Typesetting it as mathematics takes a third of the time to draw."""

    def power(value: float, _: float) -> str:
        return "10" + str(round(np.log10(value))).translate(_SUPERSCRIPTS)

    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatter):
            axis.set_major_formatter(power)
    return figure
