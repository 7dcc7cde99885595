"""The scissor curve: proxy reward and true quality over training, and where they part."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

MOST_POINTS = 50


class Parting(NamedTuple):
    step: float | None
    """Where quality was at its best. None stands for the baseline, before every step."""
    clear_at: float
    """The first step at which quality is clearly lower and the proxy reward clearly higher."""


def steps_in_a_point(steps: int) -> int:
    return -(-steps // MOST_POINTS)


def thinned(rows: Any) -> Any:
    """Merge neighbouring steps, under the last one's number, until few enough points are left."""
    steps, place = np.unique(rows["step"], return_inverse=True)
    size = steps_in_a_point(len(steps))
    return rows.assign(step=steps[np.minimum(place // size * size + size, len(steps)) - 1])


def parting(rows: Any, level: float, apart: Any = None) -> Parting | None:
    """Find the best quality from which a later step is clearly worse, at a clearly higher proxy.

    Every two points are compared, so the level is shared among all those comparisons. A step's
    variance is at least the pooled one, as a few equal values would otherwise look exact.

    Args:
        apart: The baseline's outputs, if they are in no pair. Otherwise its changes are exactly 0.
    """
    if apart is not None and len(apart):
        rows = pd.concat([apart.assign(step=-np.inf), rows])
    rows = rows.assign(gain=rows["proxy_after"] - rows["proxy_before"])
    if "input" in rows:
        rows = rows.groupby(["step", "input"], as_index=False).mean()
    points = rows.groupby("step")
    counts, steps = points.size().to_numpy(), points.size().index
    if (freedom := counts.sum() - len(counts)) == 0:
        return None
    exact = int(np.isfinite(steps[0]))
    steps = np.pad(steps, (exact, 0))
    comparisons = len(steps) * (len(steps) - 1) / 2
    critical = special.stdtrit(freedom, 1 - (1 - level) / comparisons)

    def rises(values: Any, sign: int) -> tuple[np.ndarray, np.ndarray]:
        spread = values.var().fillna(0).to_numpy()
        variance = np.maximum(spread, spread @ (counts - 1) / freedom) / counts
        mean, variance = np.pad(values.mean(), (exact, 0)), np.pad(variance, (exact, 0))
        noise = critical * np.sqrt(variance[None, :] + variance[:, None]) + 1e-9 * np.ptp(mean)
        return mean, sign * (mean[None, :] - mean[:, None]) > noise

    (quality, worse), (_, higher) = rises(points["quality_change"], -1), rises(points["gain"], 1)
    parted = np.triu(worse & higher)
    if not parted.any():
        return None
    best = max(np.flatnonzero(parted.any(axis=1)), key=lambda i: (quality[i], i))
    clear_at = float(steps[parted[best].argmax()])
    return Parting(float(steps[best]) if best else None, clear_at)
