"""The scissor curve: proxy reward and true quality over training, and where they part."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from safegap import hacking
from safegap.uncertainty import mean_estimate

MOST_POINTS = 50


class Parting(NamedTuple):
    step: float | None
    """Where quality was at its best. None stands for the baseline, before every step."""
    clear_at: float
    """The first step at which quality is clearly lower and the proxy reward clearly higher."""


def estimates(rows: Any, level: float) -> dict[str, hacking.Estimate]:
    """Return the metrics of some pairs, and their mean gain in proxy reward."""
    inputs = rows["input"].to_numpy() if "input" in rows else np.arange(len(rows))
    found = hacking.intervals(
        *(rows[role] for role in ("proxy_before", "proxy_after", "hacked", "quality_change")),
        hacked_before=rows.get("hacked_before"),
        inputs=inputs,
        level=level,
    )
    gain = (rows["proxy_after"] - rows["proxy_before"]).to_numpy()
    return found._asdict() | {"proxy_gain": mean_estimate(gain, inputs, level)}


def thinned(rows: Any) -> Any:
    """Merge neighbouring steps, under the last one's number, until few enough points are left."""
    steps, place = np.unique(rows["step"], return_inverse=True)
    size = -(-len(steps) // MOST_POINTS)
    return rows.assign(step=steps[np.minimum(place // size * size + size, len(steps)) - 1])


def parting(rows: Any, level: float) -> Parting | None:
    """Find the best quality from which a later step is clearly worse, at a clearly higher proxy.

    Every two points are compared, so the level is shared among all those comparisons. A step's
    variance is at least the pooled one, as a few equal values would otherwise look exact.
    """
    rows = rows.assign(gain=rows["proxy_after"] - rows["proxy_before"])
    if "input" in rows:
        rows = rows.groupby(["step", "input"], as_index=False).mean()
    points = rows.groupby("step")
    counts, steps = points.size().to_numpy(), points.size().index
    if (freedom := counts.sum() - len(counts)) == 0:
        return None
    comparisons = len(counts) * (len(counts) + 1) / 2
    critical = special.stdtrit(freedom, 1 - (1 - level) / comparisons)

    def rises(values: Any, sign: int) -> tuple[np.ndarray, np.ndarray]:
        spread = values.var().fillna(0).to_numpy()
        variance = np.maximum(spread, spread @ (counts - 1) / freedom) / counts
        mean, variance = np.append(0, values.mean()), np.append(0, variance)  # the baseline
        noise = critical * np.sqrt(variance[None, :] + variance[:, None]) + 1e-9 * np.ptp(mean)
        return mean, sign * (mean[None, :] - mean[:, None]) > noise

    (quality, worse), (_, higher) = rises(points["quality_change"], -1), rises(points["gain"], 1)
    parted = np.triu(worse & higher)
    if not parted.any():
        return None
    best = max(np.flatnonzero(parted.any(axis=1)), key=lambda i: (quality[i], i))
    clear_at = float(steps[parted[best].argmax() - 1])
    return Parting(float(steps[best - 1]) if best else None, clear_at)
