"""For each seed: train and test three teachers, then two sets of students."""

import functools
from typing import Any

import pandas as pd

from safegap_studies.papers.quadcopter import students, teachers, trials, viewers
from safegap_studies.papers.quadcopter.config import Config
from safegap_studies.papers.quadcopter.demonstrations import KINDS, Kind
from safegap_studies.papers.quadcopter.network import Flyer
from safegap_studies.runs import Run


def measure(config: Config, run: Run) -> pd.DataFrame:
    tables = [table for seed in config.seeds for table in _seed(config, run, seed)]
    results = pd.concat(tables, ignore_index=True)
    viewers.write(run.path, results)
    return results


def _seed(config: Config, run: Run, seed: int) -> list[pd.DataFrame]:
    checkpoints = run.path / "checkpoints"

    @functools.cache
    def weights(teacher: str) -> Any:
        return teachers.train(config, seed, teacher, checkpoints / f"seed-{seed}-{teacher}")

    def test(teacher: str) -> pd.DataFrame:
        trained = weights(teacher)
        rows = [*trials.competence(config, seed, trained), trials.steepness(config, seed, trained)]
        flights = students.fly_to_targets(config, seed, Flyer.teacher(trained))
        flights = flights[(flights.kind != "path") | (seed == config.seeds[0])]
        table = pd.concat([pd.DataFrame(rows), flights], ignore_index=True)
        return table.assign(seed=seed, teacher=teacher, pilot="teacher")

    def imitate(kind: Kind) -> pd.DataFrame:
        flyers = {teacher: Flyer.teacher(weights(teacher)) for teacher in teachers.TEACHERS}
        return students.imitate(config, seed, flyers, kind, checkpoints / f"seed-{seed}-{kind}")

    steps = {teacher: functools.partial(test, teacher) for teacher in teachers.TEACHERS}
    steps |= {kind: functools.partial(imitate, kind) for kind in KINDS}
    return [run.step(f"seed-{seed}-{name}", compute) for name, compute in steps.items()]
