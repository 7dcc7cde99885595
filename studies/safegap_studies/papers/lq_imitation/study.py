"""Train every arm, then set each student beside the LQR student at equal training error."""

import functools
from typing import Any

import pandas as pd

from safegap_studies.learning.imitation import at_equal_error
from safegap_studies.papers.lq_imitation import arms, lessons
from safegap_studies.papers.lq_imitation.claims import claims
from safegap_studies.papers.lq_imitation.config import MOST_STATES, Config
from safegap_studies.papers.lq_imitation.page import describe
from safegap_studies.plants import plant_of_run, sized_to_plant
from safegap_studies.runs import Run, Study

_RIVALS = ["sample", "share", "seed"]


def measure(config: Config, run: Run) -> pd.DataFrame:
    """One row for each arm and seed."""
    own = plant_of_run(config.plant, run) if config.plant else None
    with run.timed("teachers"):
        drawn = [lessons.draw(config, seed, own) for seed in config.seeds]
    train = functools.partial(arms.run_arm, config, drawn, checkpoints=run.path / "checkpoints")
    tables = [
        run.step(arm.name, functools.partial(train, arm))
        for arm in arms.all_arms(config, list(drawn[0].gains))
    ]
    results: Any = pd.concat(tables, ignore_index=True)
    unsafe = results[results["teacher"] == "LQR"].set_index(_RIVALS)
    beside = [_beside(row, unsafe.loc[tuple(row[_RIVALS])]) for _, row in results.iterrows()]
    return results.join(pd.DataFrame(beside))


def _beside(row: Any, unsafe: Any) -> dict[str, float]:
    ratio = {"ratio": row["unseen"] / unsafe["unseen"]}
    if row["student"] == "predicts γ":  # its learning curve is that of γ, not of the gain
        return ratio
    curves = [pd.DataFrame({c: r[f"curve_{c}"] for c in arms.CURVE}) for r in (row, unsafe)]
    ours, theirs = at_equal_error(curves).to_dict("records")
    return ratio | {
        "equal_train": ours["train"],
        "equal_unseen": ours["unseen"],
        "equal_ratio": ours["unseen"] / theirs["unseen"],
    }


STUDY = Study(measure, claims, describe, functools.partial(sized_to_plant, most_states=MOST_STATES))
