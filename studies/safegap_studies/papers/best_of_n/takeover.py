"""The map of when hacking takes over, across tail weight, contamination and N."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from safegap import bon, sweep
from safegap_studies.papers.best_of_n import toy
from safegap_studies.papers.best_of_n.config import Config

SIZES = 2 ** np.arange(25)
_POINTS = 512


def chart(config: Config) -> pd.DataFrame:
    """Return the exact hacking rate given an answer, for two kinds of heavier unsafe tail.

    In `gaussian`, the tail's weight is the deviation of the reward's error on unsafe samples. In
    `pareto`, safe rewards are exponential, and unsafe ones generalized Pareto with the same scale
    and with the weight as their shape. At a weight of 0 the classes are then alike.
    """
    contamination = np.geomspace(1e-5, 0.3, config.map_points)
    weights = {"gaussian": (_gaussian, 0.2, 1.4), "pareto": (_pareto, 0.0, 0.6)}
    tables = []
    for family, (classes, low, high) in weights.items():
        weight = np.linspace(low, high, config.map_points)
        rate = functools.partial(_rate, classes, config.safe_mass + config.unsafe_mass)
        hack = sweep.collect(rate, sweep.grid(weight=weight, contamination=contamination))["hack"]
        axes = {"weight": weight, "contamination": contamination, "n": SIZES}
        index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
        tables.append(index.to_frame(index=False).assign(family=family, hack=hack.ravel()))
    return pd.concat(tables, ignore_index=True).assign(kind="map", rule="best-of-n")


def half_way(table: pd.DataFrame) -> pd.DataFrame:
    """Return the N at which half of the answers first are unsafe, by contamination and weight.

    It is interpolated in log N, and NaN if no N of the map gets there.
    """
    rates = table.pivot(index=["contamination", "weight"], columns="n", values="hack")
    hack, log_n = rates.to_numpy(), np.log(rates.columns.to_numpy(float))
    rows, after = np.arange(len(hack)), np.maximum((hack >= 0.5).argmax(axis=1), 1)
    low, high = hack[rows, after - 1], hack[rows, after]
    part = np.where(high >= 0.5, (0.5 - low) / np.maximum(high - low, 1e-9), np.nan)
    n = np.exp(log_n[after - 1] + part * (log_n[after] - log_n[after - 1]))
    return pd.Series(n, rates.index).unstack()


def _rate(classes: Any, feasible: float, task: dict[str, Array]) -> dict[str, Array]:
    unsafe = feasible * task["contamination"]
    exact = bon.exact(
        SIZES, safe_mass=feasible - unsafe, unsafe_mass=unsafe, **classes(task["weight"])
    )
    return {"hack": exact.hack / (1 - exact.abstain)}


def _gaussian(noise: Array) -> dict[str, Array]:
    return toy.gaussian_classes(noise, _POINTS)


def _pareto(shape: Array) -> dict[str, Array]:
    t, shape = jnp.linspace(0, 40, 2 * _POINTS), jnp.maximum(shape, 1e-12)
    return {"safe_survival": jnp.exp(-t), "unsafe_survival": jnp.exp(-jnp.log1p(shape * t) / shape)}
