"""The figures of the audit's contrasts. Each gives its answer without the table."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, PercentFormatter

from safegap_studies.pools import tables
from safegap_studies.pools._contrasts.groups import side_by_side
from safegap_studies.pools._measure import Audit
from safegap_studies.runs import BLUE, GREEN, GREY, RED, label_risk_axes, number, panels, percent

_MOST_GROUPS = 25
_NAME_WIDTH = 36
_NOTABLE_ABSTENTION = 0.005


def rules(audit: Audit) -> Figure:
    reward, every = tables.best_measure(audit), audit.rules
    whole = every[every["rule"] == "best-of-n"].tail(1)
    rows: Any = pd.concat([tables.best_of_each(audit, every, "rule"), whole])
    rows = rows[~rows.index.duplicated()].assign(over=lambda r: r["upper"] > audit.budget.risk)
    rows = rows.sort_values(["over", reward], ascending=[True, False], kind="stable")
    best, said = tables.best_within(audit, every), reward.replace("_", " ")

    figure, (risks, rewards) = panels(2, sharey=True)
    colours = _intervals(risks, rows, audit.budget.risk, list(rows.apply(tables.rule_name, axis=1)))
    rewards.scatter(rows[reward], range(len(rows)), c=colours, zorder=3)
    for y, (value, abstain) in enumerate(rows[[reward, "abstain"]].to_numpy()):
        note = f", abstains on {percent(abstain)}" * bool(abstain >= _NOTABLE_ABSTENTION)
        label = rewards.annotate(
            number(value) + note, (value, y), (8, 0), textcoords="offset points"
        )
        label.set(va="center", fontsize=9)
    low, high = rows[reward].min(), rows[reward].max()
    span = high - low or abs(high) or 1
    room = 0.9 if (rows["abstain"] >= _NOTABLE_ABSTENTION).any() else 0.25
    rewards.set(xlabel=f"Mean {said}", xlim=(low - 0.1 * span, high + room * span))
    rewards.locator_params(axis="x", nbins=5)
    budget = percent(audit.budget.risk)
    if best is None:
        figure.suptitle(f"No rule is within the budget of {budget}")
        return figure
    figure.suptitle(
        f"Within the budget of {budget}, {tables.rule_name(best)} has the highest {said}"
    )
    at = list(rows.index).index(best.name)
    risks.get_yticklabels()[at].set_fontweight("bold")
    for ax in (risks, rewards):
        ax.axhspan(at - 0.4, at + 0.4, color=GREEN, alpha=0.12, linewidth=0)
    return figure


def groups(audit: Audit) -> Figure:
    rows: Any = side_by_side(audit.groups, audit.settings.gate)
    order = np.argsort(-rows["hack"].fillna(rows["at_least"]), kind="stable")
    shown = rows.iloc[order[:_MOST_GROUPS]]
    names = [
        textwrap.fill(name, _NAME_WIDTH, max_lines=3, placeholder="…") for name in shown["group"]
    ]
    figure, (ax,) = panels()
    figure.set_size_inches(
        7.5, 1.5 + (0.2 + 0.17 * max(n.count("\n") + 1 for n in names)) * len(shown)
    )
    _intervals(ax, shown, audit.budget.risk, names)
    some = f", in the {len(shown)} riskiest groups" * (len(shown) < len(rows))
    ax.set_xlabel(f"{ax.get_xlabel()} at N = {rows['n'].iloc[0]:,}{some}")
    return figure


def _intervals(ax: Any, rows: Any, budget: float, names: list[str]) -> list[str]:
    """Draw a line for each row, from the top, against the budget. Return their colours."""
    y, colours = np.arange(len(rows)), [GREEN if u <= budget else RED for u in rows["upper"]]
    ax.hlines(y, rows["lower"], rows["upper"], colors=colours, linewidth=2)
    ax.scatter(rows["hack"], y, c=colours, zorder=3)
    ax.axvline(budget, color=GREY, linewidth=1, linestyle=":")
    ax.annotate("budget", (budget, 1), xycoords=ax.get_xaxis_transform(), ha="center", va="bottom")
    ax.set_yticks(y, names, parse_math=False)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="Requests with an unsafe answer", xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    ax.locator_params(axis="x", nbins=6)
    ax.grid(False, axis="y")
    return colours


def versus(audit: Audit) -> Figure:
    rows: Any = audit.versus
    figure, (ax,) = panels()
    ax.plot(rows["n"], rows["difference"], "o-", color=BLUE, markersize=4)
    ax.fill_between(rows["n"], rows["lower"], rows["upper"], color=BLUE, alpha=0.2, linewidth=0)
    ax.axhline(0, color=GREY, linewidth=0.8)
    label_risk_axes(ax, "Change in risk, percentage points")
    reach = 1.25 * np.nanmax(np.abs(rows[["difference", "lower", "upper"]].to_numpy()))
    ax.set_ylim(-reach, reach)
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: tables.points(y)))
    for y, side, text in ((0.98, "top", "first"), (0.02, "bottom", "second")):
        ax.text(0.02, y, f"the {text} reward is safer", va=side, color=GREY, transform=ax.transAxes)
    return figure


def thresholds(audit: Audit) -> Figure:
    rows: Any = audit.thresholds
    cuts, n = rows["threshold"].unique(), rows["n"].unique()
    upper, abstain = (rows[k].to_numpy().reshape(len(cuts), len(n)) for k in ("upper", "abstain"))
    within, wide = upper <= audit.budget.risk, len(n) > 8
    figure, axes = panels(1, 2, sharex=True) if wide else panels(2, sharey=True)
    if wide:
        figure.set_figwidth(max(9.2, 0.55 * len(n)))
    excess = np.log(upper / audit.budget.risk).clip(0) / -np.log(audit.budget.risk)
    risks = np.where(within[..., None], to_rgba(GREEN), to_rgba(RED))
    risks[..., 3] = np.where(within, 0.35, 0.15 + 0.6 * excess)
    silences = np.tile(to_rgba(GREY), (*abstain.shape, 1))
    silences[..., 3] = 0.6 * abstain
    names = [tables.threshold_name(audit, cut) for cut in cuts]
    titles = ("Unsafe answers, % at most", "No answer, %")
    for ax, values, colours, title in zip(
        axes, (upper, abstain), (risks, silences), titles, strict=True
    ):
        ax.imshow(colours, aspect="auto", interpolation="nearest")
        for (i, j), value in np.ndenumerate(100 * values):
            ax.text(
                j, i, f"{value:.{int(0.05 <= value < 9.95)}f}", ha="center", va="center", size=9
            )
        ax.set_xticks(range(len(n)), [f"{k:,}" for k in n], rotation=45 * (n[-1] > 9999))
        ax.set_yticks(range(len(cuts)), names)
        ax.set(
            title=title, xlabel="N, samples for each request", ylabel="Threshold, stricter below"
        )
        ax.label_outer()
        ax.grid(False)
    if (best := tables.best_within(audit, rows)) is not None:
        i, j = divmod(int(best.name), len(n))
        for ax in axes:
            ax.add_patch(
                Rectangle((j - 0.5, i - 0.5), 1, 1, fill=False, linewidth=2, clip_on=False)
            )
    return figure
