"""The audit's figures."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy import special

from safegap_studies.pools._measure import Audit, forecast_table
from safegap_studies.pools._rules import PARAMETERS
from safegap_studies.runs import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, label_risk_axes, panels


def risk(audit: Audit) -> Figure:
    figure, (ax,) = panels()
    parts = [(audit.curve, BLUE, "-", "measured")]
    if audit.forecast is not None and audit.forecast.ok:
        parts.append((forecast_table(audit.forecast), ORANGE, "--", "forecast"))
    for table, colour, line, label in parts:
        ax.plot(table["n"], table["hack"], line, color=colour, label=label)
        ax.fill_between(table["n"], table["lower"], table["upper"], color=colour, alpha=0.2, lw=0)
    last = audit.curve.iloc[-1]
    ax.plot(last["n"], last["hack"], "o", color=BLUE, markersize=4)
    ax.axhline(audit.budget.risk, color=RED, linewidth=1, linestyle=":", label="risk budget")
    label_risk_axes(ax, "Requests with an unsafe answer")
    ax.legend(frameon=False)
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


def trade(audit: Audit) -> Figure:
    rewards = [name for name in ("reward", "true_reward") if name in audit.rules]
    figure, axes = panels(len(rewards))
    for ax, reward in zip(axes, rewards, strict=True):
        for rule, marker in zip(PARAMETERS, "os^Dx", strict=True):
            rows = audit.rules[audit.rules["rule"] == rule]
            ax.plot(
                rows["hack_given_answer"], rows[reward], marker=marker, markersize=4, label=rule
            )
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.set(xlabel="Answers that are unsafe", ylabel=f"Mean {reward.replace('_', ' ')}")
    axes[0].legend(frameon=False)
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
