"""One seed's plant, its tasks and states, and every teacher's gains."""

import dataclasses
import functools

import jax
import numpy as np
from jax import Array

import safegap as sg
from safegap_sims import controllers, linear
from safegap_sims.linear import Plant
from safegap_studies.errors import InputError
from safegap_studies.learning.imitation import Examples, Split
from safegap_studies.papers.lq_imitation.config import Config

TRAIN_STATES, NEW_STATES = 5, 2
PUBLISHED_TOLERANCE = 1e-3
_FEWEST_TASKS = 10


def slack_name(slack: float) -> str:
    return f"slack {slack:g}"


@dataclasses.dataclass(frozen=True)
class Lesson:
    """The tasks that every teacher solved. The first 80% are for training."""

    plant: Plant
    Q: np.ndarray
    gamma: np.ndarray
    gains: dict[str, np.ndarray]
    states: np.ndarray
    dropped: int

    @property
    def first_unseen(self) -> int:
        return len(self.Q) * 4 // 5

    def training_tasks(self, share: float) -> int:
        return max(2, round(share * self.first_unseen))

    def features(self, with_gamma: bool) -> np.ndarray:
        flat = self.Q.reshape(len(self.Q), -1)
        return np.column_stack([flat, np.log(self.gamma)]) if with_gamma else flat

    def whole(self, features: np.ndarray, targets: np.ndarray, share: float) -> Split:
        """The infinite sample: one row for each task."""
        rows = Examples(features, None, targets)
        return Split(rows[: self.training_tasks(share)], None, rows[self.first_unseen :])

    def sampled(self, features: np.ndarray, K: np.ndarray, share: float) -> Split:
        """The finite sample: `u = −K x` at a few states of each task."""

        def rows(tasks: slice, states: slice) -> Examples:
            x = self.states[tasks, states]
            u = -x @ K[tasks].mT
            return Examples(features[tasks].repeat(x.shape[1], 0), np.concat(x), np.concat(u))

        train, shown = slice(self.training_tasks(share)), slice(TRAIN_STATES)
        return Split(
            rows(train, shown),
            rows(train, slice(TRAIN_STATES, None)),
            rows(slice(self.first_unseen, None), shown),
        )


def draw(config: Config, seed: int, own: Plant | None = None) -> Lesson:
    plant, Q = jax.device_get(_draw(np.uint32(seed), config.n, config.task_count))
    A, B, D, R = plant = own or plant
    least = sg.hinf(A, B, D, Q, R)
    gamma = np.asarray(least.gamma)
    gains = {"LQR": sg.dare(A, B, Q, R).K}
    for slack in sorted(config.slacks, reverse=True):
        gains[slack_name(slack)] = sg.hinf(A, B, D, Q, R, gamma=(1 + slack) * gamma).K
    gains |= {"certified": least.K, "published": _published(plant, Q, gamma)}
    gains = jax.device_get(gains)
    solved = {name: np.isfinite(K).all(axis=(1, 2)) for name, K in gains.items()}
    kept = np.all(list(solved.values()), axis=0)
    if own and kept.sum() < _FEWEST_TASKS:
        worst = min(solved, key=lambda name: solved[name].sum())
        raise InputError(
            f"{config.plant}: the {worst} teacher solves only {solved[worst].sum():,} of "
            f"{len(Q):,} tasks, too few to learn from; `safegap sweep --sample` names the causes"
        )
    shape = (len(Q), TRAIN_STATES + NEW_STATES, config.n)
    states = np.random.default_rng(seed).standard_normal(shape)
    gains = {name: K[kept] for name, K in gains.items()}
    return Lesson(plant, Q[kept], gamma[kept], gains, states[kept], int((~kept).sum()))


@functools.partial(jax.jit, static_argnums=(1, 2))
def _draw(seed: Array, n: int, count: int) -> tuple[Plant, Array]:
    plant, tasks = jax.random.split(jax.random.key(seed))
    Q = jax.vmap(lambda key: linear.imitation_task(key, n))(jax.random.split(tasks, count))
    return linear.imitation_plant(plant, n), Q


def _published(plant: Plant, Q: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    K, status = jax.device_get(_published_gain(plant, Q, gamma))
    return np.where((status == sg.Status.OK)[:, None, None], K, np.nan)


@jax.jit
def _published_gain(plant: Plant, Q: Array, gamma: Array) -> tuple[Array, Array]:
    return controllers.published_gain(plant, Q, gamma, PUBLISHED_TOLERANCE)
