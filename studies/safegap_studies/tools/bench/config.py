"""What to time, and for how long."""

import dataclasses
from typing import Literal, get_args

from safegap_studies.runs import require, require_distinct

KernelName = Literal[
    "dare",
    "care",
    "hinf",
    "hinf_norm",
    "dlyap",
    "dare_gradient",
    "hinf_gradient",
    "pairwise",
    "bon_curve",
    "quadcopter",
]
KERNELS: tuple[KernelName, ...] = get_args(KernelName)
SLOW_TO_COMPILE: tuple[KernelName, ...] = ("hinf_gradient", "pairwise", "bon_curve", "quadcopter")
"""These take seconds for each shape on a CPU, so the short presets give them fewer shapes."""
Precision = Literal["float64", "float32"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)

_MOST_STATES = 128  # beyond this, the checks on the host take longer than the benchmark


@dataclasses.dataclass(frozen=True)
class Config:
    preset: Literal["smoke", "quick", "full"] = "quick"
    """smoke takes seconds, quick two minutes on two cores, and full has more sizes and repeats."""
    kernels: tuple[KernelName, ...] | None = None
    """Time only these. By default all, with the quadcopter if its extra is installed."""
    states: tuple[int, ...] | None = None
    """The solvers' n, in place of the preset's."""
    precisions: tuple[Precision, ...] | None = None
    """By default both, but only float32 on a TPU."""

    def __post_init__(self) -> None:
        given = [f for f in ("kernels", "states", "precisions") if getattr(self, f) is not None]
        require_distinct(self, *given)
        require(self, "states", 1, _MOST_STATES)


@dataclasses.dataclass(frozen=True)
class Effort:
    states: tuple[int, ...]
    """The solvers' n."""
    sizes: dict[KernelName, tuple[int, ...]]
    """The n of the kernels that do not follow `states`."""
    stride: int
    """The most by which one batch is larger than the last."""
    slow_start: int
    """The first batch of a kernel that is slow to compile. The others start from one task."""
    slow_precisions: int
    """In how many of the precisions such a kernel is timed."""
    largest_batch: int
    largest_bytes: int
    """The most that a batch's inputs, or an array that measures a peak, may take."""
    call_seconds: float
    """A batch grows until one call takes this long."""
    repeat_seconds: float
    """A call is repeated for this long, and at least three times."""


PRESETS = {
    "smoke": Effort(
        states=(2,),
        sizes={"pairwise": (4,), "bon_curve": (16,), "quadcopter": (10,)},
        stride=16,
        slow_start=16,
        slow_precisions=1,
        largest_batch=16,
        largest_bytes=2**20,
        call_seconds=1.0,
        repeat_seconds=0.0,
    ),
    "quick": Effort(
        states=(4, 10, 20),
        sizes={"hinf_gradient": (4,), "pairwise": (16,), "bon_curve": (256,), "quadcopter": (100,)},
        stride=16,
        slow_start=64,
        slow_precisions=2,
        largest_batch=2**24,
        largest_bytes=2**30,
        call_seconds=0.02,
        repeat_seconds=0.05,
    ),
    "full": Effort(
        states=(2, 4, 8, 10, 16, 20, 32),
        sizes={"pairwise": (4, 16, 64), "bon_curve": (16, 256, 4096), "quadcopter": (100,)},
        stride=8,
        slow_start=1,
        slow_precisions=2,
        largest_batch=2**24,
        largest_bytes=2**32,
        call_seconds=0.1,
        repeat_seconds=0.3,
    ),
}
