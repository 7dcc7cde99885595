"""The study's sweeps over systems, and the table that they make."""

import jax
import numpy as np
import pandas as pd
from jax import Array

from safegap import lipschitz, sweep
from safegap_sims.linear import Plant
from safegap_studies.papers.lipschitz import stages, systems
from safegap_studies.papers.lipschitz.config import Config
from safegap_studies.plants import plant_of_run
from safegap_studies.runs import Run, compiled_quickly, progress


def measure(config: Config, run: Run) -> pd.DataFrame:
    """One row per system at slack 0, and one more per slack for each featured system."""
    if config.plant is None:
        table = systems.grid(config)
        drawn = systems.draw(config, table)
    else:
        table, drawn = systems.own(config, plant_of_run(config.plant, run))

    def step(stage: stages.Stage, rows: pd.DataFrame, *more: str) -> pd.DataFrame:
        def compute() -> pd.DataFrame:
            plant, Q = jax.tree.map(lambda x: _Chosen(x, rows["system"].to_numpy()), drawn)
            given = {name: np.stack(list(rows[name])) for name in more}
            return _swept(config, stage, {"plant": plant, "Q": Q} | given)

        return run.step(stage.__name__, compute).set_index(rows.index)

    table = table.assign(system=table.index)
    table = table.join(step(stages.gap, table))
    featured = table.query("featured")
    eased = featured.merge(pd.DataFrame({"slack": config.slacks}), how="cross")
    kept = [*systems.KEY, "featured", "slack", "lip_unsafe"]
    eased = eased.filter(kept).join(step(stages.slack, eased, "slack", "gamma"))
    with compiled_quickly(2 * config.n):  # its Jacobians cost as much as a larger plant
        table = table.join(step(stages.search, featured, "pair_unsafe", "pair_safe"))
        bounds = jax.device_get(_bounds(drawn[0], None if config.plant else config.alpha))
    table = table.join(step(stages.teachers, featured, "gamma"))
    table = table.drop(columns=["system", "gamma"]).assign(slack=0.0, **bounds)

    results = pd.concat([table, eased], ignore_index=True)
    results = results.drop(columns=[name for name in results if str(name).startswith("pair_")])
    results["ratio"] = results["lip_safe"] / results["lip_unsafe"]
    first = [*systems.KEY, "slack", "lip_unsafe", "lip_safe", "ratio", "bound"]
    return results.loc[:, first + [name for name in results if name not in first]]


class _Chosen:
    """Some systems' rows of an array. A sweep reads them one at a time, so no copy is needed."""

    def __init__(self, whole: np.ndarray, systems: np.ndarray) -> None:
        self._whole, self._systems = whole, systems
        self.shape, self.dtype = (len(systems), *whole.shape[1:]), whole.dtype

    def __getitem__(self, rows: int | slice) -> np.ndarray:
        return self._whole[self._systems[rows]]


def _swept(config: Config, stage: stages.Stage, tasks: dict) -> pd.DataFrame:
    """Run a stage on each row's system.

    The pairwise estimates are made here, so that all the stages share their compiled code.
    """
    rows = []
    with progress(stage.__name__, tasks["Q"].shape[0]) as advance:
        for (i,), batch in sweep.stream(lambda task: stage(config, **task), tasks, batch_size=1):
            row = {}
            for name, (value,) in batch.items():
                if name.startswith("K_"):
                    found = jax.device_get(lipschitz.pairwise(_halved(tasks["Q"][i]), value))
                    row |= {f"lip_{name[2:]}": found.value[()], f"pair_{name[2:]}": found.pair}
                else:
                    row[name] = value
            rows.append(row)
            advance(1)
    return pd.DataFrame(rows)


def _halved(Q: np.ndarray) -> np.ndarray:
    """Keep one of each two equal entries of symmetric matrices, and the distances between them."""
    i, j = np.triu_indices(Q.shape[-1])
    return Q[:, i, j] * np.where(i == j, 1, np.sqrt(2))


@jax.jit
def _bounds(plants: Plant, alpha: float | None) -> dict[str, Array]:
    A, B, D, R = plants
    return {
        "bound": lipschitz.ratio_bound(A, B, D, R, alpha).value,
        "lqr_bound": lipschitz.lqr_bound(A, B, R).value,
    }
