"""Groups of points that lie near one another, found in time N log N."""

import numpy as np


def neighbourhoods(x: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return indices of shape (groups, at most `size`), in which every row of `x` appears.

    This is a random projection tree: each group is halved at the
    median along the line between two of its points. Two points are parted with a chance that falls
    with their distance, so the closest pairs are the likeliest to stay together.
    """
    levels = max(0, int(np.ceil(np.log2(len(x) / size))))
    leaf = -(-len(x) // 2**levels)
    groups = np.resize(np.arange(len(x)), (1, leaf * 2**levels))  # a few points come twice
    for _ in range(levels):
        points, (count, width) = x[groups], groups.shape
        a, b = points[np.arange(count), rng.integers(width, size=(2, count))]
        line = np.where((a == b).all(axis=1, keepdims=True), rng.normal(size=a.shape), a - b)
        halves = np.argpartition(np.einsum("gpd,gd->gp", points, line), width // 2, axis=1)
        groups = np.take_along_axis(groups, halves, axis=1).reshape(2 * count, width // 2)
    return groups
