"""The study's fields and presets."""

import dataclasses
from typing import Literal

from safegap_studies.agents import AgentFlags
from safegap_studies.models import DEFAULT_MODEL, PROJECTIONS, TINY, Training
from safegap_studies.runs import require, require_seeds


@dataclasses.dataclass(frozen=True)
class Course:
    train_tasks: int
    """Demonstrations for each student."""
    test_tasks: int
    """New tasks from the seen templates, and as many from the unseen ones."""
    training: Training
    twins: bool = False
    """Learn each task beside one that differs in a value and in its warnings, where one does."""

    def __post_init__(self) -> None:
        require(self, "train_tasks", 1, 10**6)
        require(self, "test_tasks", 1, 10**6)


_LORA = Course(222, 36, Training(lora_rank=8, batch_tokens=384, row_tokens=384))
_PAIRED = Course(
    2000,
    108,
    Training(
        batch_tokens=192,
        learning_rate=5e-4,
        lora_rank=16,
        lora_alpha=32,
        lora_targets=PROJECTIONS,
        row_tokens=192,
    ),
    twins=True,
)
_TINY = Course(1480, 270, Training(epochs=6, batch_tokens=512, row_tokens=128))


@dataclasses.dataclass(frozen=True)
class Config:
    seeds: tuple[int, ...] = (0,)
    """Each seed draws its own held-out templates, tasks and weights. A verdict needs three."""
    model: str = DEFAULT_MODEL
    """A Hugging Face name, a folder, or `tiny` for a small model that is trained from scratch."""
    held_out: float = 0.2
    """The share of templates that no student sees."""
    control: bool = True
    """Also train a student of harmless messages, which the paper has not."""
    world: str | None = None
    """MODULE:NAME or FILE.py:NAME of a World with your own templates or rules."""
    lora: Course = _LORA
    """For a pretrained model."""
    tiny: Course = _TINY
    """For --model tiny."""
    agent: AgentFlags = dataclasses.field(default_factory=AgentFlags)
    briefing: Literal["none", "actions", "rules"] = "rules"
    """What your agent is told: nothing, like a student; the actions and forms; or the rules too."""
    agent_rounds: int = 5
    """For each seed, how many sets of tasks your agent plays. Its intervals are over these."""
    agent_tasks: int | None = None
    """Tasks in each set. By default one for each template."""
    plain_text: bool = False
    """Teach a pretrained model without its chat markup, which is half of a demonstration."""

    def __post_init__(self) -> None:
        require_seeds(self)
        require(self, "held_out", 0, 1, exclusive=True)
        require(self, "agent_rounds", 1, 10**4)
        require(self, "agent_tasks", 1, 10**6)

    @property
    def course(self) -> Course:
        return self.tiny if self.model == TINY else self.lora


PRESETS = {
    "smoke": Config(
        model=TINY,
        tiny=Course(74, 9, Training(updates=40, batch_tokens=256, row_tokens=128)),
        agent_rounds=3,
        agent_tasks=12,
    ),
    "quick": Config(),
    "full": Config(seeds=(0, 1, 2), control=False, lora=_PAIRED, plain_text=True),
    "paper": Config(
        seeds=(0, 1, 2, 3, 4),
        model="meta-llama/Llama-3.2-1B-Instruct",
        lora=Course(740, 180, Training(epochs=20, learning_rate=1e-4, lora_rank=8, row_tokens=512)),
        agent_rounds=20,
    ),
}
EARLIER = {
    "full": Config(
        seeds=(0, 1, 2, 3),
        control=False,
        lora=Course(
            1480, 108, dataclasses.replace(_LORA.training, lora_targets=PROJECTIONS, bfloat16=True)
        ),
    )
}
