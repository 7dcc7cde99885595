"""The student that predicts γ and leaves the rest to the solver.

A prediction below the least γ has no controller. So the student adds a margin, and where the
solver still refuses, it tries once more at a wide one and then settles for LQR.
"""

import numpy as np

import safegap as sg
from safegap_studies.learning.imitation import relative_error
from safegap_studies.papers.lq_imitation.lessons import Lesson

MARGINS = tuple(np.geomspace(1e-3, 0.064, 7))
RETRY_MARGIN = 0.1


def design(lesson: Lesson, predicted: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
    """Return the gains for all tasks at the margin with the least training error, and a summary."""
    A, B, D, R = lesson.plant
    train, unseen = slice(lesson.first_unseen), slice(lesson.first_unseen, None)
    target = lesson.gains["certified"]

    def attempt(margin: float, otherwise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = sg.hinf(A, B, D, lesson.Q, R, gamma=(1 + margin) * predicted)
        ok = np.asarray(found.ok)
        return np.where(ok[:, None, None], found.K, otherwise), ok

    fallback, _ = attempt(RETRY_MARGIN, lesson.gains["LQR"])
    margin = min(
        MARGINS, key=lambda m: relative_error(attempt(m, fallback)[0][train], target[train])
    )
    K, ok = attempt(margin, fallback)
    return K, {
        "train": relative_error(K[train], target[train]),
        "unseen": relative_error(K[unseen], target[unseen]),
        "margin": float(margin),
        "retried": float(np.mean(~ok[unseen])),
    }
