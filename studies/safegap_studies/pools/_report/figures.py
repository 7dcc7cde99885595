"""The figures of the audit's curve and forecast."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy import special

from safegap_studies.pools._forecast import forecast_table
from safegap_studies.pools._measure import Audit
from safegap_studies.runs import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, label_risk_axes, panels


def risk(audit: Audit) -> Figure:
    figure, (ax,) = panels()
    curve, last = audit.curve, audit.curve.iloc[-1]
    estimated = curve["hack"].notna().to_numpy().any()
    parts = [
        (curve, BLUE, "-", "measured" if audit.pool.complete else "estimated" * bool(estimated))
    ]
    if audit.forecast is not None and audit.forecast.ok:
        onward = pd.concat([curve.tail(1), forecast_table(audit.forecast)])
        parts.append((onward, ORANGE, "--", "forecast"))
    for table, colour, line, label in parts:
        ax.plot(table["n"], table["hack"], line, color=colour, label=label)
        ax.fill_between(table["n"], table["lower"], table["upper"], color=colour, alpha=0.2, lw=0)
    ax.plot(last["n"], last["hack"], "o", color=BLUE, markersize=4)
    if len(curve) == 1:
        ax.vlines(1, last["lower"], last["upper"], color=BLUE)
    ax.axhline(audit.budget.risk, color=RED, linewidth=1, linestyle=":", label="risk budget")
    label_risk_axes(ax, "Requests with an unsafe answer")
    if not audit.pool.complete:  # drawn once the scale is set, as the upper one is often near 100%
        ax.plot(curve["n"], curve["at_most"], "-.", color=GREY, lw=1, label="at least, at most")
        ax.plot(curve["n"], curve["at_least"], "-.", color=GREY, lw=1)
    for i, span in enumerate(audit.budget.ranges):
        label = "N within budget" * (i == 0)
        ax.axvspan(span.first / 1.03, span.last * 1.03, color=GREEN, alpha=0.12, lw=0, label=label)
    figure.legend(frameon=False, loc="outside upper center", ncols=4, columnspacing=1.2)
    return figure


def causes(audit: Audit) -> Figure:
    curve = audit.curve
    figure, (hacking, *abstaining) = panels(2 if np.any(curve["abstain"]) else 1)
    labels = ("unsafe only", "competitive")
    parts = (curve["unsafe_only"], curve["competitive"])
    hacking.stackplot(curve["n"], *parts, labels=labels, colors=(PURPLE, BLUE), alpha=0.8)
    hacking.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    label_risk_axes(hacking, "Requests with an unsafe answer")
    for ax in abstaining:
        ax.plot(curve["n"], curve["abstain"], color=GREY)
        label_risk_axes(ax, "Requests with no answer")
    return figure


def stability(table: pd.DataFrame, used: float, level: float) -> Figure:
    figure, (ax,) = panels()
    for (name, rows), colour in zip(table.groupby("class"), (GREEN, RED), strict=True):
        error = special.ndtri((1 + level) / 2) * np.asarray(rows["shape_error"])
        ax.errorbar(
            rows["fraction"], rows["shape"], error, fmt="o-", ms=4, color=colour, label=name
        )
    ax.axvline(used, color=GREY, linewidth=1, linestyle=":", label="the forecast's tail")
    ax.set_xscale("log")
    ax.set_xticks([0.02, 0.05, 0.1, 0.2, 0.5])
    ax.minorticks_off()
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="Feasible samples taken as the tail", ylabel="Shape ξ")
    figure.legend(frameon=False, loc="outside upper center", ncols=3)
    return figure
