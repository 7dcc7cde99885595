"""Algebra on batches of small matrices. Nothing here knows of control."""

from safegap._linalg import ieee, lapack, precise, tiles
from safegap._linalg.definite import positive
from safegap._linalg.layout import CPU_LANES, DENSE, LANES, Layout
from safegap._linalg.powers import powers_vanish

__all__ = [
    "CPU_LANES",
    "DENSE",
    "LANES",
    "Layout",
    "ieee",
    "lapack",
    "positive",
    "powers_vanish",
    "precise",
    "tiles",
]
