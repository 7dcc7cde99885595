"""The study's arms. Each trains one student for each seed, and makes a row of each."""

import functools
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from safegap import lipschitz
from safegap_studies.learning import OtherCheckpointError, imitation
from safegap_studies.papers.lq_imitation import loops, solver_student
from safegap_studies.papers.lq_imitation.config import Config
from safegap_studies.papers.lq_imitation.lessons import Lesson

SAMPLES = ("infinite", "finite")
CURVE = ("step", "train", "seen", "unseen")


class Arm(NamedTuple):
    sample: str
    teacher: str
    student: Literal["plain", "given γ", "predicts γ"] = "plain"
    share: float = 1.0

    @property
    def name(self) -> str:
        name = f"{self.sample}-{self.teacher}-{self.student}-{self.share:g}"
        return name.replace(" ", "-").replace("γ", "gamma")


def all_arms(config: Config, teachers: Sequence[str]) -> list[Arm]:
    return [
        *(Arm(sample, teacher) for sample in SAMPLES for teacher in teachers),
        *(Arm("infinite", t, share=share) for share in config.shares for t in ("LQR", "certified")),
        *(Arm(sample, "certified", "given γ") for sample in SAMPLES),
        Arm("infinite", "certified", "predicts γ"),
    ]


def run_arm(config: Config, lessons: Sequence[Lesson], arm: Arm, checkpoints: Path) -> pd.DataFrame:
    settings = imitation.Settings(
        steps=config.finite_steps if arm.sample == "finite" else config.steps,
        batch=config.batch,
        learning_rate=config.learning_rate,
        schedule=config.schedule,
        evaluations=config.evaluations,
    )
    train = functools.partial(
        imitation.train,
        [_split(lesson, arm) for lesson in lessons],
        config.seeds,
        settings,
        network=functools.partial(imitation.Residual, width=config.width),
        folder=checkpoints / arm.name,
        description=f"{arm.sample} sample, {arm.teacher} teacher, {arm.student}",
    )
    try:
        students = train()
    except OtherCheckpointError:
        # The run's config is the same, so only the last digits of the teachers' gains can differ.
        note = f"other versions of the solvers taught {arm.name}, which starts again"
        print(f"safegap: note: {note}", file=sys.stderr)
        shutil.rmtree(checkpoints / arm.name)
        students = train()
    rows = [_row(config, lesson, arm, students, i) for i, lesson in enumerate(lessons)]
    return pd.DataFrame(rows)


def _split(lesson: Lesson, arm: Arm) -> imitation.Split:
    features, K = lesson.features(arm.student == "given γ"), lesson.gains[arm.teacher]
    if arm.sample == "finite":
        return lesson.sampled(features, K, arm.share)
    targets = np.log(lesson.gamma) if arm.student == "predicts γ" else K
    return lesson.whole(features, targets, arm.share)


def _row(
    config: Config, lesson: Lesson, arm: Arm, students: imitation.Students, i: int
) -> dict[str, Any]:
    features, K = lesson.features(arm.student == "given γ"), lesson.gains[arm.teacher]
    few = slice(config.lipschitz_tasks)
    tested = slice(lesson.first_unseen, lesson.first_unseen + config.loop_tasks)
    policy = functools.partial(students.predict, i)
    row: dict[str, Any] = arm._asdict() | {
        "seed": config.seeds[i],
        "tasks": lesson.training_tasks(arm.share),
        "dropped": lesson.dropped,
        "lipschitz": float(lipschitz.pairwise(features[few], K[few]).value),
    }
    if arm.student == "predicts γ":
        gains, found = solver_student.design(lesson, np.exp(policy(features)[:, 0]))
        row, gains = row | found, gains[tested]
    else:
        curve: Any = students.curves[students.curves["student"] == i]
        row |= {part: students.errors[part][i] for part in CURVE[1:]}
        row |= {f"curve_{column}": curve[column].to_numpy(float) for column in CURVE}
        if arm.sample == "finite":
            gains, row["nonlinearity"] = loops.fitted_gains(policy, features[tested], config.n)
        else:
            gains = policy(features[tested]).reshape(K[tested].shape)
    return row | {
        "norms": loops.norms_over_gamma(lesson, tested, gains),
        "teacher_norms": loops.norms_over_gamma(lesson, tested, K[tested]),
    }
