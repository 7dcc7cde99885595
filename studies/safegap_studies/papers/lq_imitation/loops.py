"""What a student's gain does when the loop is closed."""

from collections.abc import Callable

import jax
import numpy as np

from safegap_sims import controllers
from safegap_studies.learning.imitation import relative_error
from safegap_studies.papers.lq_imitation.lessons import Lesson

_PROBES_PER_STATE = 4
_norm = jax.jit(controllers.closed_loop_norm)


def norms_over_gamma(lesson: Lesson, tasks: slice, K: np.ndarray) -> np.ndarray:
    """Return each loop's H∞ norm over the least γ: infinite if unstable, NaN if uncertified."""
    A, B = np.asarray(lesson.plant.A), np.asarray(lesson.plant.B)
    finite = np.asarray(np.isfinite(K).all(axis=(1, 2)))
    poles = np.linalg.eigvals(A - B @ np.where(finite[:, None, None], K, 0))
    norms = np.asarray(_norm(lesson.plant, lesson.Q[tasks], K).value) / lesson.gamma[tasks]
    return np.where(finite & (np.abs(poles).max(axis=1) >= 1), np.inf, norms)


def fitted_gains(
    policy: Callable[[np.ndarray, np.ndarray], np.ndarray], tasks: np.ndarray, n: int
) -> tuple[np.ndarray, float]:
    """Return the least-squares gain of a policy on each task, and the error of that linear fit.

    The probes are standard normal states and their negatives, so an offset does not leak into K.
    """
    half = np.random.default_rng(0).standard_normal((_PROBES_PER_STATE * n, n))
    x = np.concat([half, -half])
    u = policy(tasks.repeat(len(x), 0), np.tile(x, (len(tasks), 1))).reshape(len(tasks), len(x), -1)
    K = -(np.linalg.pinv(x) @ u).mT
    return K, relative_error(-x @ K.mT, u)
