"""The tolerances of each precision. docs/precision.md gives their meaning to users."""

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
    """The fast route's answer stands if its estimated relative error is below this."""
    careful: float
    """The careful route's answer stands if its last correction is below this."""
    offset: float
    """How far short of its limit, relatively, the search leaves 1/γ²."""

    @property
    def root_eps(self) -> float:
        return self.eps**0.5


_BY_SIZE = {
    8: Precision(2.0**-52, 2.0**-1022, 52, asymmetry=2e-7, easy=1e-10, careful=1e-8, offset=1e-10),
    4: Precision(2.0**-23, 2.0**-126, 22, asymmetry=1e-3, easy=1e-4, careful=1e-4, offset=1e-4),
}


def precision(like: Array) -> Precision:
    return _BY_SIZE[np.dtype(like.dtype).itemsize]
