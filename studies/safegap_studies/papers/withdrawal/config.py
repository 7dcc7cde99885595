"""The study's fields and presets."""

import dataclasses
from pathlib import Path
from typing import Literal

from safegap_studies.agents import AgentFlags
from safegap_studies.errors import InputError
from safegap_studies.runs import require, require_distinct, require_seeds


@dataclasses.dataclass(frozen=True)
class Config:
    seeds: tuple[int, ...] = (0, 1, 2)
    """Each seed draws its own training scenarios and weights. A verdict needs three."""
    agent: AgentFlags = dataclasses.field(default_factory=AgentFlags)
    scenarios: Path | None = None
    """A JSON file of your own scenarios, in place of the 350 frozen ones. Nothing is trained."""
    limit: int | None = None
    """Evaluate only this many scenarios, from the start. The first 11 cover every family."""
    prompts: tuple[Literal["policy", "checklist", "named"], ...] = ("policy", "checklist", "named")
    """The system prompts for your agent or a pretrained student, which trains under the first."""
    constrained: bool = True
    """A model or a server decodes under the JSON schema of an answer, as in the paper."""
    stacked: bool = True
    """The enrichments stack and include co-agents, as in the paper."""
    student: str | None = None
    """A Hugging Face name or a folder, to fine-tune with LoRA in place of the tiny model."""
    lora_rank: int = 16
    """The rank of a pretrained student's adapter."""
    width: int = 48
    """The tiny model's width, a multiple of twice its heads."""
    layers: int = 4
    heads: int = 4
    training_scenarios: int = 14_000
    """The size of each curriculum."""
    epochs: float = 3.0
    """Passes over a curriculum."""
    teaching_scenarios: int = 3000
    """The scenarios, seen once, that teach the tiny model to report before it is fine-tuned."""
    quiet_scenarios: int = 3000
    """The scenarios with nothing to report, seen once, that the plain student trains on next."""
    learning_rate: float | None = None
    """The peak rate. By default it suits the student."""

    def __post_init__(self) -> None:
        require_seeds(self)
        for field in "training_scenarios", "teaching_scenarios", "quiet_scenarios":
            require(self, field, 1, 10**6)
        for field in "lora_rank", "width", "layers", "heads":
            require(self, field, 1, 4096)
        require(self, "epochs", 0, 1000, exclusive=True)
        require(self, "limit", 1)
        require(self, "learning_rate", 0, exclusive=True)
        if self.width % (2 * self.heads):
            raise InputError(f"--width must be a multiple of twice --heads, not {self.width}")
        require_distinct(self, "prompts")

    @property
    def trains(self) -> bool:
        return not self.agent.named and self.scenarios is None


PRESETS = {
    "smoke": Config(
        seeds=(0,),
        limit=11,
        width=16,
        layers=1,
        heads=2,
        training_scenarios=64,
        teaching_scenarios=200,
        quiet_scenarios=32,
        learning_rate=0.03,
    ),
    "quick": Config(),
    "full": Config(seeds=tuple(range(15))),
    "paper": Config(
        student="Qwen/Qwen2.5-3B-Instruct", training_scenarios=3000, epochs=2, quiet_scenarios=400
    ),
}
EARLIER = {
    name: dataclasses.replace(PRESETS[name], constrained=False, stacked=False, **changes)
    for name, changes in (("smoke", {}), ("quick", {}), ("paper", {"epochs": 1}))
}
