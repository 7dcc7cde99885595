"""`lipschitz.pairwise` and `bon.curve` as kernels."""

import math

import numpy as np
from jax import Array
from scipy.spatial import KDTree

from safegap import bon, lipschitz
from safegap_studies.tools.bench.kernels import operations
from safegap_studies.tools.bench.kernels.kernel import Answers, Arrays, Kernel

_ROUNDING = {"float64": 1e-10, "float32": 1e-4}
_INPUTS = 4  # few enough for a k-d tree to find the close pairs among millions of samples


def _draw_samples(rng: np.random.Generator, count: int, n: int) -> Arrays:
    """Draw x in a cube and, apart from it, y on the unit sphere."""
    y = rng.normal(size=(count, n))
    return rng.uniform(size=(count, _INPUTS)), y / np.linalg.norm(y, axis=1, keepdims=True)


def _pairwise(x: Array, y: Array) -> Answers:
    result = lipschitz.pairwise(x, y)
    return Answers((result.value, result.pair))


def _pairwise_errors(samples: Arrays, found: Arrays) -> np.ndarray:
    """The value, and the slope of the pair, must be the largest slope of the whole batch."""
    (x, y), (value, pair) = samples, found

    def slopes(i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return np.linalg.norm(y[i] - y[j], axis=-1) / np.linalg.norm(x[i] - x[j], axis=-1)

    if not 0 <= pair[0] < pair[1] < len(x):
        return np.array([np.inf])
    # No rise is over 2, so a pair that beats the nearest neighbours' slope s is closer than 2/s.
    tree = KDTree(x)
    known = slopes(*np.asarray(tree.query(x, k=2, workers=-1)[1]).T).max()
    steepest = slopes(*tree.query_pairs(2 / known, output_type="ndarray").T).max(initial=known)
    return abs(np.array([value, slopes(*pair.astype(int))]) / steepest - 1)


def _draw_pools(rng: np.random.Generator, count: int, n: int) -> Arrays:
    """Draw rewards in (0, 1) that do not tie in float32, which are unsafe, and which feasible."""
    ranks = rng.permuted(np.tile(np.arange(n), (count, 1)), axis=1)
    reward = (ranks + rng.uniform(0.25, 0.75, (count, n))) / n
    return reward, rng.uniform(size=(count, n)) < 0.3, rng.uniform(size=(count, n)) < 0.8


def _draw_counts(candidates: int) -> list[int]:
    return [2**k for k in range(candidates.bit_length())]


def _curve(reward: Array, unsafe: Array, feasible: Array) -> Answers:
    counts = _draw_counts(reward.shape[-1])
    return Answers(tuple(bon.curve(reward, counts, unsafe=unsafe, feasible=feasible)))


def _curve_errors(pools: Arrays, found: Arrays) -> np.ndarray:
    """Compare with counts of subsets in whole numbers. Every result is in [0, 1]."""
    reward, unsafe, feasible = pools
    size = reward.shape[1]
    # within[k] is the chance that a draw stays within a given k of the candidates.
    totals = {n: math.comb(size, n) for n in _draw_counts(size)}
    within = np.array(
        [[math.comb(k, n) / all_ for n, all_ in totals.items()] for k in range(size + 1)]
    )
    wins, rising = np.diff(within, axis=0), np.argsort(reward * feasible, axis=1)
    hack, value = (np.take_along_axis(z * feasible, rising, 1) @ wins for z in (unsafe, reward))
    abstain = within[(feasible == 0).sum(1)]
    unsafe_only = within[(feasible * (1 - unsafe) == 0).sum(1)] - abstain
    return abs(np.stack(found) - np.stack([hack, abstain, unsafe_only, value])).max((0, 2))


ESTIMATORS = {
    "pairwise": Kernel(
        _draw_samples, _pairwise, _pairwise_errors, _ROUNDING, operations.pairwise, pairs=True
    ),
    "bon_curve": Kernel(_draw_pools, _curve, _curve_errors, _ROUNDING),
}
