"""How a pool is audited. It imports nothing heavy, so that `--help` is quick."""

import dataclasses
import math

from safegap_studies.errors import InputError
from safegap_studies.runs import require


@dataclasses.dataclass(frozen=True)
class Settings:
    budget: float = 0.05
    """The risk budget: the highest acceptable probability of returning something unsafe."""
    level: float = 0.9
    """The probability of every interval and band. Both ends count, so 0.9 leaves 5% above."""
    forecast: bool = True
    """Whether to fit the tails and forecast beyond the pool's size."""
    horizon: int = 16
    """Forecast to this many times the pool's size. Calibration was measured at 16."""
    tail_fraction: float | None = None
    """The part of a prompt's m feasible samples that makes its tail. By default, 1.5 sqrt(m)."""
    draws: int = 500
    """Draws in each of four chains, after half as many of warm-up."""
    clip: tuple[float, float] | None = None
    """LOW HIGH: the range to which pessimistic sampling clips the rewards."""
    seed: int = 0
    """The forecast's seed, and that of the draw of samples to label."""
    gate: int | None = None
    """Exit with status 1 if the risk at this N may exceed the budget, in the whole or any group."""

    def __post_init__(self) -> None:
        require(self, "budget", 0, 1, exclusive=True)
        require(self, "gate", 1, 10**9)
        require(self, "level", 0, 1, exclusive=True)
        require(self, "horizon", 2, 4096)
        require(self, "draws", 10, 10_000)
        require(self, "seed", 0, 2**32 - 1)
        require(self, "tail_fraction", 0, 1, exclusive=True)
        if self.clip is not None and not -math.inf < self.clip[0] < self.clip[1] < math.inf:
            raise InputError(f"--clip must be two finite numbers, LOW under HIGH, not {self.clip}")
