"""What makes the quadcopter's gap: undo each part of the authors' protocol alone.

It takes the teachers that a change leaves as they were from a run of `--preset full`.
"""

import argparse
import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.cli.runtime import start_jax
from safegap_studies.papers.quadcopter import students, teachers
from safegap_studies.papers.quadcopter.claims import error_ratio
from safegap_studies.papers.quadcopter.config import AUTHORS, PRESETS, Config
from safegap_studies.papers.quadcopter.network import Flyer
from safegap_studies.runs import judge, with_interval

FULL, OURS, PAIR = PRESETS["full"], PRESETS["quick"], ("safe", "unsafe")


def undo(field: str, **more: Any) -> Config:
    protocol = dataclasses.replace(AUTHORS, **{field: getattr(OURS.protocol, field)})
    return dataclasses.replace(FULL, protocol=protocol, **more)


CHANGES: dict[str, tuple[Config, tuple[str, ...]]] = {
    "nothing": (FULL, ()),
    "penalty": (undo("step_penalty"), PAIR),
    "budget": (undo("unsafe_updates"), ("unsafe",)),
    "targets": (undo("fixed_targets"), PAIR),
    "inputs": (undo("raw_inputs"), PAIR),
    "schedule": (undo("staged", teacher_rate=OURS.teacher_rate), PAIR),
    "stopping": (undo("student_error"), ()),
    "width": (dataclasses.replace(FULL, width=OURS.width), PAIR),
}
"""Each config, and the teachers that it changes."""


def errors(change: str, seed: int, run: Path, out: Path) -> pd.DataFrame:
    config, changed = CHANGES[change]
    flyers = {}
    for teacher in PAIR:
        used, folder = (config, out / change) if teacher in changed else (FULL, run / "checkpoints")
        weights = teachers.train(used, seed, teacher, folder / f"seed-{seed}-{teacher}")
        flyers[teacher] = Flyer.teacher(weights)
    return students.imitate(config, seed, flyers, "published", out / change / f"seed-{seed}")


def shown(ratios: np.ndarray) -> str:
    claim = judge("", ratios, statistic="", direction="above", threshold=1, geometric=True)
    if claim.measured is None:  # a student of a teacher whose action never varies has no error
        return "undefined"
    return with_interval(claim.measured, claim.interval)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the folder of a run of --preset full")
    parser.add_argument("out", type=Path, help="a folder for checkpoints, which it resumes from")
    flags = parser.parse_args()
    start_jax()
    ratios: dict[str, np.ndarray] = {}
    for change in CHANGES:
        measure = functools.partial(errors, change, run=flags.run, out=flags.out)
        results = pd.concat(map(measure, FULL.seeds), ignore_index=True)
        ratio = ratios[change] = error_ratio(results, "published", "error", "unsafe")
        results.to_parquet(flags.out / f"{change}.parquet")
        left = shown(ratio / ratios["nothing"]) if change != "nothing" else "1"
        print(f"{change}: ratio {shown(ratio)}, over the authors' {left}; by seed {ratio.round(1)}")


if __name__ == "__main__":
    main()
