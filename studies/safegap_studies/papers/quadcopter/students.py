"""Train the students of one seed's teachers, score them, and let them fly."""

import functools
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.learning import imitation
from safegap_studies.papers.quadcopter import flying, tasks
from safegap_studies.papers.quadcopter.config import Config
from safegap_studies.papers.quadcopter.demonstrations import OPENING, Kind, demonstrate
from safegap_studies.papers.quadcopter.network import Flyer, Pilot
from safegap_studies.runs import progress

_BATCH = 4 * OPENING // 2  # all the rows of the published demonstrations
POSE = ["x", "y", "z", "attitude_x", "attitude_y", "attitude_z"]


def imitate(
    config: Config, seed: int, teachers: Mapping[str, Flyer], kind: Kind, folder: Path | None
) -> pd.DataFrame:
    """Return the rows of one kind of demonstration. A split's students start from one network."""
    shown = {name: demonstrate(config, seed, flyer, kind) for name, flyer in teachers.items()}
    splits = tasks.splits(seed, config.splits)
    keys = list(itertools.product(range(config.splits), teachers))
    draws = tasks.stream(seed, "splits", 1).integers(2**31, size=config.splits)
    students = imitation.train(
        [shown[teacher].split(splits[split]) for split, teacher in keys],
        [int(draws[split]) for split, _ in keys],
        settings(config, kind),
        network=functools.partial(Pilot, width=config.width),
        folder=folder,
        description=f"Seed {seed}, students of {kind} flights",
    )
    tables = _errors(students, keys, len(teachers))
    with progress(f"Seed {seed}, their own flights", len(keys)) as advance:
        for i, (split, teacher) in enumerate(keys):
            rows = fly_to_targets(
                config, seed, Flyer.student(students.parameters, i), splits[split]
            )
            drawn = (seed, split) == (config.seeds[0], 0)
            tables.append(rows[drawn | (rows.kind != "path")].assign(split=split, teacher=teacher))
            advance(1)
    return pd.concat(tables, ignore_index=True).assign(seed=seed, pilot=kind)


def settings(config: Config, kind: Kind) -> imitation.Settings:
    steps = config.student_steps if kind == "published" else config.whole_steps
    return imitation.Settings(
        steps,
        _BATCH,
        config.student_rate,
        stop_error=config.protocol.student_error,
        evaluation_rows=2048,
    )


def fly_to_targets(
    config: Config, seed: int, flyer: Flyer, trains: np.ndarray | None = None
) -> pd.DataFrame:
    """Return `flight` rows for each target, and the `path` on `mjx` from the origin to each."""
    count = len(tasks.TARGETS)
    starts = tasks.starts(tasks.stream(seed, "tests"), count, config.starts)
    starts[:, 0] = 0
    which = np.repeat(np.arange(count), config.starts)
    flown = {
        engine: flying.fly(flyer, engine, np.concatenate(starts), tasks.TARGETS[which])
        for engine in flying.ENGINES
    }
    flights = pd.DataFrame(
        {"kind": "flight", "engine": engine, "target": i} | flown[engine].summary(which == i)
        for engine in flying.ENGINES
        for i in range(count)
    )
    poses = flown["mjx"].observations[:: config.starts, :, : len(POSE)]
    target, step = np.indices(poses.shape[:2]).reshape(2, -1)
    paths = pd.DataFrame(np.concatenate(poses), columns=pd.Index(POSE)).assign(
        kind="path", engine="mjx", target=target, step=step
    )
    paths["hit"] = flown["mjx"].hit[:: config.starts][target].astype(float)
    table = pd.concat([flights, paths], ignore_index=True)
    if trains is not None:
        table["targets"] = np.where(trains, "seen", "unseen")[table.target]
    return table


def _errors(
    students: imitation.Students, keys: list[tuple[int, str]], rivals: int
) -> list[pd.DataFrame]:
    curves: list[Any] = [curve for _, curve in students.curves.groupby("student")]
    levelled = [
        imitation.at_equal_error(curves[i : i + rivals]) for i in range(0, len(keys), rivals)
    ]
    tables = {
        "budget": students.errors.rename(columns={"steps": "step"}),
        "error": pd.concat(levelled, ignore_index=True),
    }
    names = pd.DataFrame(keys, columns=pd.Index(["split", "teacher"]))
    return [names.assign(kind="error", equal=equal).join(table) for equal, table in tables.items()]
