"""The tolerances of each precision. docs/reference/precision.md gives their meaning to users."""

from typing import NamedTuple

import numpy as np
from jax import Array


class Precision(NamedTuple):
    eps: float
    tiny: float
    doublings: int
    """Enough for a pole about 30 rounding errors from the unit circle."""
    asymmetry: float
    """The relative asymmetry of Q or R that still counts as rounding noise."""
    easy: float
    """A solution whose relative error is bounded by this is not refined."""
    solution: float
    """The promise on the relative error of X and K."""
    level: float
    """The promise on γ, and on the H∞ norm."""
    derivative: float
    """The promise on a derivative."""
    offset: float
    """How far short of its limit, relatively, the search leaves 1/γ²."""

    @property
    def root_eps(self) -> float:
        return self.eps**0.5


_BY_SIZE = {
    8: Precision(
        eps=2.0**-52,
        tiny=2.0**-1022,
        doublings=52,
        asymmetry=2e-7,
        easy=1e-10,
        solution=1e-8,
        level=1e-6,
        derivative=1e-6,
        offset=1e-10,
    ),
    4: Precision(
        eps=2.0**-23,
        tiny=2.0**-126,
        doublings=22,
        asymmetry=1e-3,
        easy=2e-4,
        solution=1e-3,
        level=1e-3,
        derivative=1e-2,
        offset=1e-4,
    ),
}


def precision(like: Array | np.generic) -> Precision:
    return _BY_SIZE[np.dtype(like.dtype).itemsize]
