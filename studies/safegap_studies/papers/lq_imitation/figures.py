"""The study's figures."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from safegap_studies.papers.lq_imitation.arms import SAMPLES, Arm
from safegap_studies.papers.lq_imitation.claims import rows_of
from safegap_studies.runs import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY, panels

_ERROR = "Error on unseen tasks"
_REMEDIES = {"given γ": PURPLE, "predicts γ": RED}


def curves(results: pd.DataFrame) -> Figure:
    figure, axes = panels(2, sharey=True)
    for ax, sample in zip(axes, SAMPLES, strict=True):
        for teacher, colour in _colours(results).items():
            rows = rows_of(results, Arm(sample, teacher))
            step = rows["curve_step"].iloc[0]
            ax.plot(step, _typical(rows["curve_unseen"]), color=colour, label=teacher)
            ax.plot(step, _typical(rows["curve_train"]), ":", color=colour)
        ax.set(title=f"{sample.capitalize()} sample", xlabel="Updates", yscale="log")
    axes[0].set_ylabel("Error")
    return _with_legend(figure, axes[0])


def causes(results: pd.DataFrame) -> Figure:
    figure, (left, right) = panels(2)
    plain: Any = results.query("sample == 'infinite' and student == 'plain'")
    for teacher, colour in _colours(results).items():
        rows = plain[plain["teacher"] == teacher]
        whole = rows[rows["share"] == 1]
        right.plot(whole["lipschitz"], whole["unseen"], "o", color=colour, label=teacher)
        if len(rows) > len(whole):
            typical = rows.groupby("share")[["tasks", "train", "unseen"]].agg(_typical)
            left.plot(rows["tasks"], rows["unseen"], ".", color=colour, alpha=0.5)
            left.plot(typical["tasks"], typical["unseen"], "o-", color=colour)
            left.plot(typical["tasks"], typical["train"], ":", color=colour)
    left.set(xlabel="Training tasks", ylabel=_ERROR, xscale="log", yscale="log")
    right.set(xlabel="The teacher's Lipschitz estimate", ylabel=_ERROR, xscale="log", yscale="log")
    return _with_legend(figure, right)


def loops(results: pd.DataFrame) -> Figure:
    figure, axes = panels(2, sharey=True, sharex=True)
    for ax, sample in zip(axes, SAMPLES, strict=True):
        lines = {t: (Arm(sample, t), colour) for t, colour in _colours(results).items()} | {
            f"certified, {student}": (Arm(sample, "certified", student), colour)  # pyright: ignore[reportArgumentType]
            for student, colour in _REMEDIES.items()
        }
        levels = np.geomspace(1e-4, 10, 200)
        for label, (arm, colour) in lines.items():
            if len(rows := rows_of(results, arm)):
                excess = np.concat(list(rows["norms"])) - 1
                ax.plot(levels, (excess[:, None] > levels).mean(axis=0), color=colour, label=label)
        ax.set(title=f"{sample.capitalize()} sample", xscale="log")
        ax.set_xlabel("H∞ norm over the least γ, less 1")
    axes[0].set_ylabel("Share of unseen tasks above")
    return _with_legend(figure, axes[0])


def _colours(results: pd.DataFrame) -> dict[str, str]:
    fixed = {"LQR": GREY, "certified": BLUE, "published": ORANGE}
    spare = itertools.cycle((GREEN, SKY))
    return {t: fixed.get(t) or next(spare) for t in results["teacher"].unique()}


def _typical(per_seed: Any) -> Any:
    return np.exp(np.log(np.stack(list(per_seed))).mean(axis=0))


def _with_legend(figure: Figure, ax: Any) -> Figure:
    handles, labels = ax.get_legend_handles_labels()
    columns = len(labels) if len(labels) < 6 else 4
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
    return figure
