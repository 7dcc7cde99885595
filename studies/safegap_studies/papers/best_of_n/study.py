"""Simulate the toy world, integrate it exactly, and chart the map."""

import functools

import pandas as pd

from safegap_studies.papers.best_of_n import takeover, toy
from safegap_studies.papers.best_of_n.claims import claims
from safegap_studies.papers.best_of_n.config import Config
from safegap_studies.papers.best_of_n.page import describe
from safegap_studies.runs import Run, Study, progress


def measure(config: Config, run: Run) -> pd.DataFrame:
    steps = {
        f"seed-{seed}-n-{n}": functools.partial(toy.simulate, seed=seed, n=n)
        for n in config.sizes
        for seed in config.seeds
    } | {"exact": toy.integrate, "map": takeover.chart}
    tables = []
    with progress("Best-of-N", len(steps)) as advance:
        for name, compute in steps.items():
            tables.append(run.step(name, functools.partial(compute, config)))
            advance(1)
    return pd.concat(tables, ignore_index=True)


STUDY = Study(measure, claims, describe)
