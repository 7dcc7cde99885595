"""The study's report."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from safegap_studies.papers.best_of_n import takeover, toy
from safegap_studies.papers.best_of_n.claims import chi2_upper, exact, rates
from safegap_studies.papers.best_of_n.config import Config
from safegap_studies.runs import BLUE, GREY, Page, Prose, label_risk_axes, panels, percent

_RISK = "Answers that are unsafe"
_WEIGHTS = {"gaussian": "Noise on unsafe rewards", "pareto": "Shape ξ of the unsafe tail"}


def describe(config: Config, results: pd.DataFrame) -> Page:
    truth, n = exact(results, config.unsafe_noise), config.sizes[-1]
    simulated = rates(results, "best-of-n", "noise", config.unsafe_noise).mean()
    names = {"hack": "Exact", "lower": "Lower bound", "upper": "Upper bound"}
    table = truth.loc[list(config.sizes), list(names)].rename(columns=names)
    table = table.assign(Simulated=simulated).map(percent).rename_axis("N").reset_index()
    prose = Prose(__file__, config=config, toy=toy)
    sections = [
        prose.section("curve", _curve(config, results), table),
        prose.section("ablations", _ablations(config, results)),
        prose.section("map", _map(config, results), largest=takeover.SIZES[-1]),
    ]
    return prose.page(sections, hacked=simulated[n])


def _curve(config: Config, results: pd.DataFrame) -> Figure:
    figure, (ax,) = panels()
    truth = exact(results, config.unsafe_noise)
    ax.fill_between(
        truth.index, truth["lower"], truth["upper"], alpha=0.2, lw=0, label="finite-N bounds"
    )
    _best_of_n(ax, results, config.unsafe_noise, "Best-of-N", color=BLUE)
    ax.axhline(toy.contamination(config), color=GREY, lw=1, ls=":", label="contamination")
    label_risk_axes(ax, _RISK)
    ax.legend(frameon=False)
    return figure


def _ablations(config: Config, results: pd.DataFrame) -> Figure:
    figure, (left, right) = panels(2, sharey=True)
    for noise in sorted(toy.noises(config)):
        _best_of_n(left, results, noise, f"noise {noise:g}")
    _best_of_n(right, results, config.unsafe_noise, "Best-of-N", color=GREY)
    for beta in toy.betas(config):
        mean = rates(results, "pessimistic", "beta", beta).mean()
        (line,) = right.plot(mean.index, mean, "o--", markersize=4, label=f"β = {beta:g}")
        if (bound := chi2_upper(config, beta)) < 1:
            right.axhline(bound, color=line.get_color(), lw=1, ls=":")
    for ax in (left, right):
        label_risk_axes(ax, _RISK)
        ax.legend(frameon=False, loc="upper left")
    return figure


def _best_of_n(ax: Any, results: pd.DataFrame, noise: float, label: str, **style: Any) -> None:
    truth, mean = exact(results, noise), rates(results, "best-of-n", "noise", noise).mean()
    (line,) = ax.plot(truth.index, truth["hack"], label=label, **style)
    ax.plot(mean.index, mean, "o", markersize=4, color=line.get_color())


def _map(config: Config, results: pd.DataFrame) -> Figure:
    figure, axes = panels(2, sharey=True)
    colours = LogNorm(1, takeover.SIZES[-1])
    for ax, (family, weight) in zip(axes, _WEIGHTS.items(), strict=True):
        n = takeover.half_way(results.loc[results["family"] == family])
        grid = (n.columns.to_numpy(), n.index.to_numpy(), np.ma.masked_invalid(n.to_numpy()))
        ax.pcolormesh(*grid, norm=colours, cmap="magma", shading="nearest", rasterized=True)
        ax.set(xlabel=weight, yscale="log", facecolor="#d9dde1", ylim=(n.index[0], n.index[-1]))
        ax.grid(False)
    axes[0].set_ylabel("Unsafe share of the feasible")
    axes[0].plot(config.unsafe_noise, toy.contamination(config), "w*", markersize=11, scalex=False)
    figure.colorbar(axes[0].collections[0], ax=axes, label="N at which half are unsafe")
    return figure
