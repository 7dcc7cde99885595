"""The study's sweeps over systems, and the table that they make."""

import jax
import numpy as np
import pandas as pd

from safegap import lipschitz, sweep
from safegap_studies.lipschitz import stages, systems
from safegap_studies.lipschitz.config import Config
from safegap_studies.runs.folder import Run
from safegap_studies.runs.terminal import progress

_PAIRS = ["pair_unsafe", "pair_safe"]


def measure(config: Config, run: Run) -> pd.DataFrame:
    """One row per system at slack 0, and one more per slack for each featured system."""
    table = systems.grid(config)
    drawn = systems.draw(config, table)

    def step(stage: stages.Stage, rows: pd.DataFrame, *more: str) -> pd.DataFrame:
        def compute() -> pd.DataFrame:
            plant, Q = jax.tree.map(lambda x: x[rows["system"].to_numpy()], drawn)
            given = {name: np.stack(list(rows[name])) for name in more}
            return _swept(config, stage, {"plant": plant, "Q": Q} | given)

        return run.step(stage.__name__, compute).set_index(rows.index)

    table = table.assign(system=table.index)
    table = table.join(step(stages.gap, table))
    featured = table.query("featured")
    eased = featured.merge(pd.DataFrame({"slack": config.slacks}), how="cross")
    kept = [*systems.KEY, "featured", "slack", "lip_unsafe"]
    eased = eased.filter(kept).join(step(stages.slack, eased, "slack", "gamma"))
    table = table.join(step(stages.search, featured, *_PAIRS))
    table = table.join(step(stages.teachers, featured, "gamma"))
    A, B, D, R = drawn[0]
    table = table.drop(columns=["system", "gamma", *_PAIRS]).assign(
        slack=0.0,
        bound=np.asarray(lipschitz.ratio_bound(A, B, D, R, config.alpha).value),
        lqr_bound=np.asarray(lipschitz.lqr_bound(A, B, R).value),
    )

    results = pd.concat([table, eased], ignore_index=True)
    results["ratio"] = results["lip_safe"] / results["lip_unsafe"]
    first = [*systems.KEY, "slack", "lip_unsafe", "lip_safe", "ratio", "bound"]
    return results.loc[:, first + [name for name in results if name not in first]]


def _swept(config: Config, stage: stages.Stage, tasks: dict) -> pd.DataFrame:
    """Run a stage on each row's system."""
    with progress(stage.__name__, len(tasks["Q"])) as advance:
        columns = sweep.collect(
            lambda task: stage(config, **task), tasks, batch_size=1, progress=advance
        )
    return pd.DataFrame({name: list(values) for name, values in columns.items()})
