"""Pages of Brax's 3D viewer, for the flights that the report draws."""

from pathlib import Path

import numpy as np
import pandas as pd

from safegap.sweep import write_whole
from safegap_sims.quadcopter import Quadcopter
from safegap_studies.papers.quadcopter import tasks
from safegap_studies.papers.quadcopter.claims import select
from safegap_studies.papers.quadcopter.students import POSE

SHOWN = {
    "viewers/safe-teacher.html": ("The safe teacher", "safe", "teacher"),
    "viewers/unsafe-teacher.html": ("The unsafe teacher", "unsafe", "teacher"),
    "viewers/control-teacher.html": ("The control teacher", "control", "teacher"),
    "viewers/safe-student.html": ("A student of the safe teacher's whole flights", "safe", "whole"),
}
"""For each file: its label, the teacher and the pilot."""


def write(folder: Path, results: pd.DataFrame) -> None:
    env, count = Quadcopter(backend="mjx"), len(tasks.TARGETS)
    for name, (_, teacher, pilot) in SHOWN.items():
        poses = select(results, "path", teacher=teacher, pilot=pilot)[POSE].to_numpy(float)
        observations = np.zeros((count, len(poses) // count, env.observation_size))
        observations[..., : len(POSE)] = poses.reshape(count, -1, len(POSE))
        observations[..., 12:] = tasks.TARGETS[:, None]
        (folder / name).parent.mkdir(exist_ok=True)
        with write_whole(folder / name) as file:
            file.write(env.viewer(observations).encode())
