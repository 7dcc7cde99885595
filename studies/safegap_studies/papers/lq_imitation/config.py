"""The study's fields and presets."""

import dataclasses
from pathlib import Path
from typing import Literal

from safegap_studies.runs import require, require_distinct, require_seeds

MOST_STATES = 32


@dataclasses.dataclass(frozen=True)
class Config:
    seeds: tuple[int, ...] = tuple(range(8))
    """Each seed draws a plant, its tasks and the students' first weights. A verdict needs three."""
    plant: Path | None = None
    """Ask the question of your own plant, which sets n: a file of A, B, R and optionally D, or a
    model, FILE.py:FUNCTION. The seeds then draw only the tasks and the first weights."""
    n: int = 4
    """States, inputs and disturbances. The paper has 10, and 15 and 20 in its appendix."""
    tasks: int | None = None
    """Tasks of each plant, of which 80% train. By default 800 n², as in the paper."""
    slacks: tuple[float, ...] = (0.01, 0.1)
    """Each adds a teacher that designs at 1 + slack times the least γ."""
    shares: tuple[float, ...] = (1 / 64, 1 / 16, 1 / 4)
    """Smaller shares of the training tasks, for the error against their number. The middle one
    has a claim."""
    width: int = 64
    """The width of the students' three residual blocks."""
    steps: int = 5000
    """Adam updates of a student that learns whole gains."""
    finite_steps: int = 5000
    """Adam updates of a student that learns from five states of each task."""
    batch: int = 128
    learning_rate: float = 5e-3
    schedule: Literal["cosine", "plateau"] = "cosine"
    """Cosine decay, or a tenfold cut whenever the training error stalls."""
    evaluations: int = 25
    """Points of each learning curve. Checkpoints fall on them."""
    loop_tasks: int = 512
    """Unseen tasks on which each student's loop is closed."""
    lipschitz_tasks: int = 6400
    """Tasks over whose pairs each teacher's Lipschitz constant is estimated."""

    def __post_init__(self) -> None:
        require_seeds(self)
        require(self, "n", 1 if self.plant else 2, MOST_STATES)
        require(self, "tasks", 10, 10**7)
        for field in ("slacks", "learning_rate"):
            require(self, field, 0, exclusive=True)
        require(self, "shares", 0, 1, exclusive=True)
        require(self, "width", 2, 2**14)
        for field in ("steps", "finite_steps", "batch", "evaluations", "loop_tasks"):
            require(self, field, 1, 10**9)
        require(self, "lipschitz_tasks", 2, 10**7)
        require_distinct(self, "slacks", "shares")

    @property
    def task_count(self) -> int:
        return self.tasks or 800 * self.n**2


PRESETS = {
    "smoke": Config(
        seeds=(0, 1, 2),
        n=2,
        tasks=200,
        slacks=(0.1,),
        shares=(0.25,),
        width=16,
        steps=150,
        finite_steps=150,
        batch=32,
        evaluations=3,
        loop_tasks=20,
    ),
    "quick": Config(),
    "full": Config(seeds=tuple(range(32))),
    # 3,000 epochs of 64,000 gains, and of 320,000 states.
    "paper": Config(
        seeds=(0, 1, 2),
        n=10,
        width=2048,
        steps=187_500,
        finite_steps=937_500,
        batch=1024,
        learning_rate=1e-5,
        schedule="plateau",
        evaluations=3000,
        loop_tasks=2048,
        lipschitz_tasks=16_000,
    ),
}
EARLIER = {"quick": Config(seeds=(0, 1, 2))}
