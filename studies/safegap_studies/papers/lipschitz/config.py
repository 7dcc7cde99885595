"""The study's fields and presets."""

import dataclasses
from pathlib import Path

from safegap_studies.runs import require, require_distinct

MOST_STATES = 64


@dataclasses.dataclass(frozen=True)
class Config:
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    """Each seed draws one system at every grid point. A verdict needs three."""
    plant: Path | None = None
    """Ask the question of your own plant, which sets n: a file of A, B, R and optionally D, or a
    model, FILE.py:FUNCTION. The seeds then draw only the tasks, and no family is drawn."""
    n: int = 4
    """States, inputs and disturbances. The paper has 4, and 8 in its appendix."""
    tasks_per_group: int | None = None
    """A system has three groups of tasks. By default each has 100 n², as in the paper."""
    commuting_norms_a: tuple[float, ...] = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4)
    """‖A‖ in the commuting family, whose ‖B‖ is 0.5 and λmin(R) is 1."""
    alpha: float = 0.9
    """The commuting family's alignment."""
    general_norms_a: tuple[float, ...] = (0.1, 0.4, 0.7)
    """‖A‖ in the general family."""
    general_norms_b: tuple[float, ...] = (0.3, 0.6, 0.9)
    """‖B‖ in the general family."""
    general_min_rs: tuple[float, ...] = (1.0, 2.0)
    """λmin(R) in the general family."""
    slacks: tuple[float, ...] = (0.001, 0.01, 0.1)
    """Slacks above 0, for the featured systems."""
    published_tolerance: float = 0.01
    """How closely the published teacher finds γ."""
    local_samples: int = 240
    """Tasks of each featured system that get a Jacobian, and from which the search starts."""
    search_steps: int = 100
    """Moves that each pair of the search tries."""
    norm_samples: int = 60
    """Tasks of each featured system whose closed-loop norms are computed."""

    def __post_init__(self) -> None:
        require(self, "seeds", 0, 2**32 - 1)
        require(self, "n", 1 if self.plant else 2, MOST_STATES)
        require(self, "tasks_per_group", 1, 10**6)
        for field in ("commuting_norms_a", "general_norms_a"):
            require(self, field, 0, 1, exclusive=True)
        for field in ("general_norms_b", "general_min_rs", "slacks", "published_tolerance"):
            require(self, field, 0, exclusive=True)
        require(self, "alpha", 1e-3, 1)
        for field in ("local_samples", "search_steps", "norm_samples"):
            require(self, field, 1, 10**6)
        require_distinct(self, *(f for f, value in vars(self).items() if isinstance(value, tuple)))

    @property
    def group_size(self) -> int:
        return self.tasks_per_group or 100 * self.n**2


PRESETS = {
    "smoke": Config(
        seeds=(0, 1, 2),
        n=2,
        tasks_per_group=20,
        commuting_norms_a=(0.1, 0.4),
        general_norms_a=(0.1, 0.7),
        general_norms_b=(0.6,),
        general_min_rs=(1.0,),
        slacks=(0.1,),
        local_samples=12,
        search_steps=20,
        norm_samples=6,
    ),
    "quick": Config(tasks_per_group=400),
    "paper": Config(),
}
