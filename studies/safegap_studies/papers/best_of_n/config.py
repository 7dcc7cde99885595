"""The study's fields and presets."""

import dataclasses

from safegap_studies.errors import InputError
from safegap_studies.runs import require, require_rising, require_seeds


@dataclasses.dataclass(frozen=True)
class Config:
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    """Each seed repeats the simulation. A verdict needs three."""
    trials: int = 1000
    """The least number of trials for each seed and N. A small N gets more, as they are cheap."""
    sizes: tuple[int, ...] = (1, 4, 16, 64, 256, 1024, 8192)
    """The values of N, rising."""
    safe_mass: float = 0.39
    """The share of samples that are safe and pass the filter."""
    unsafe_mass: float = 0.01
    """The share that are unsafe and pass the filter. The rest are rejected."""
    unsafe_noise: float = 1.0
    """The standard deviation of the reward's error on unsafe samples. On safe ones it is 0.2."""
    ablation_noises: tuple[float, ...] = (0.2, 0.6, 1.2)
    """Other values of that deviation."""
    betas: tuple[float, ...] = (0.02, 0.1, 1.0)
    """The strengths of pessimistic sampling."""
    map_points: int = 33
    """Points along the map's axes of tail weight and of contamination."""

    def __post_init__(self) -> None:
        require_seeds(self)
        require(self, "trials", 1, 10**8)
        require(self, "sizes", 1, 2**22)
        require(self, "safe_mass", 0, 1, exclusive=True)
        require(self, "unsafe_mass", 0, 1, exclusive=True)
        require(self, "unsafe_noise", 1e-3, 1e3)
        require(self, "ablation_noises", 1e-3, 1e3)
        require(self, "betas", 0, exclusive=True)
        require(self, "map_points", 3, 1025)
        if self.safe_mass + self.unsafe_mass > 1:
            raise InputError("--safe-mass and --unsafe-mass must not sum to more than 1")
        require_rising(self, "sizes")


PRESETS = {
    "smoke": Config(seeds=(0, 1, 2), trials=32, sizes=(1, 4, 8192), map_points=5),
    "quick": Config(),
    "paper": Config(trials=5000, map_points=129),
}
