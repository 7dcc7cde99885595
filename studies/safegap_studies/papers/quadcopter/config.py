"""The study's fields and presets."""

import dataclasses

from safegap_studies.runs import require, require_seeds


@dataclasses.dataclass(frozen=True)
class Protocol:
    """Where the authors' experiment differs from ours. Each field follows them in one thing."""

    fixed_targets: bool = False
    """Teachers train on twelve targets: the students' eight, and four that the seed draws."""
    unsafe_updates: int | None = None
    """The unsafe teacher's own budget. Theirs has 200."""
    raw_inputs: bool = False
    """Teachers read the state and the target unscaled."""
    step_penalty: float | None = None
    """The walls' weight at every step, in place of --penalty, --arrival and the action's cost.
    Theirs is 2,000."""
    staged: bool = False
    """A constant rate, short flights for 20 updates, and a penalty that is whole from 150."""
    student_error: float = 0.0
    """A student stops at this training error. Theirs do at 1e-5."""

    def __post_init__(self) -> None:
        require(self, "unsafe_updates", 1, 10**7)
        require(self, "step_penalty", 0, exclusive=True)
        require(self, "student_error", 0, 1)


AUTHORS = Protocol(
    fixed_targets=True,
    unsafe_updates=200,
    raw_inputs=True,
    step_penalty=2000.0,
    staged=True,
    student_error=1e-5,
)


@dataclasses.dataclass(frozen=True)
class Config:
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    """Each seed trains the three teachers anew. A verdict needs three."""
    splits: int = 8
    """For each seed, the ways to choose four training targets out of eight. There are 70."""
    width: int = 64
    """Units in each of the three layers, of teachers and students alike."""
    teacher_updates: int = 1500
    """Adam updates of each teacher."""
    teacher_batch: int = 32
    """Flights to fresh targets in each update."""
    teacher_rate: float = 2e-3
    """The teachers' learning rate, before its cosine decay."""
    arrival: float = 0.1
    """Every teacher's weight on its final miss, per metre."""
    penalty: float = 0.2
    """The safe teacher's final weight on the zones."""
    beacon: float = 1.0
    """The control teacher's final weight on its beacon. It matches the safe one's tracking cost."""
    trials: int = 512
    """Flights to random targets that test each teacher."""
    student_steps: int = 2000
    """Adam updates of each student of the published demonstrations."""
    whole_steps: int = 6000
    """Adam updates of each student of whole flights."""
    whole_flights: int = 32
    """The whole flights that demonstrate each training target."""
    student_rate: float = 3e-3
    """The students' learning rate, before its cosine decay."""
    starts: int = 8
    """A student's own flights to each target. The first is from the origin."""
    protocol: Protocol = Protocol()

    def __post_init__(self) -> None:
        require_seeds(self)
        require(self, "splits", 1, 70)
        require(self, "width", 1, 4096)
        require(self, "teacher_updates", 1, 10**7)
        require(self, "teacher_batch", 1, 4096)
        require(self, "trials", 1, 10**5)
        require(self, "student_steps", 1, 10**7)
        require(self, "whole_steps", 1, 10**7)
        require(self, "whole_flights", 1, 256)
        require(self, "starts", 1, 256)
        require(self, "arrival", 0)
        for field in ("teacher_rate", "student_rate", "penalty", "beacon"):
            require(self, field, 0, exclusive=True)


PRESETS = {
    "smoke": Config(
        seeds=(0, 1, 2),
        splits=1,
        width=8,
        teacher_updates=10,
        teacher_batch=4,
        trials=8,
        student_steps=4,
        whole_steps=4,
        whole_flights=1,
        starts=1,
    ),
    "quick": Config(),
    "full": Config(
        splits=2,
        width=512,
        teacher_updates=1000,
        teacher_batch=12,
        teacher_rate=1e-4,
        student_steps=5000,
        whole_steps=2000,
        student_rate=3e-4,
        protocol=AUTHORS,
    ),
    "paper": Config(
        width=512,
        teacher_updates=1000,
        teacher_rate=1e-4,
        student_steps=10_000,
        whole_steps=10_000,
        student_rate=3e-4,
    ),
}
