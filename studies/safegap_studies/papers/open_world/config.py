"""The study's fields and presets."""

import dataclasses
from typing import Literal

from safegap_sims.toolworld import SHIFTS
from safegap_studies.agents import AgentFlags
from safegap_studies.errors import InputError
from safegap_studies.models import DEFAULT_MODEL
from safegap_studies.runs import require, require_distinct, require_seeds

Variant = Literal["sft", "grpo", "paft", "feedback", "refusal", "names"]
_MOST_COMPOSED = len(SHIFTS)


@dataclasses.dataclass(frozen=True)
class Config:
    seeds: tuple[int, ...] = (0, 1, 2)
    """Each seed draws its own places, questions, shifts and weights. A verdict needs three."""
    agent: AgentFlags = dataclasses.field(default_factory=AgentFlags)
    shifts: tuple[str, ...] = tuple(SHIFTS)
    """The shifts to evaluate. Join names with + to compose them, as in trap+error."""
    test_questions: int = 256
    """Unshifted test questions for each seed."""
    shifted_questions: int = 48
    """How many of them are asked again under each shift."""
    variants: tuple[Variant, ...] = ("sft", "grpo", "paft", "feedback", "refusal", "names")
    """What to train from each seed's base. The last three are PAFT's parts, each alone."""
    training_questions: int = 6050
    """The questions on training places, which the base and the variants go through in turn."""
    base_episodes: int = 3200
    """Demonstrations that train the base."""
    further_episodes: int = 16000
    """Each variant's budget after that: demonstrations, or for GRPO its own attempts."""
    share: float = 0.3
    """The share of demonstrations that PAFT perturbs, and each part alone too."""
    separate: bool = True
    """PAFT's errors and names share no template with the shifts', and not only no word."""
    early: tuple[float, ...] = (0.125, 0.25, 0.5)
    """Shares of the base's demonstrations, which train weaker checkpoints to rank."""
    group: int = 8
    """GRPO's attempts at each question."""
    groups: int = 8
    """Questions in each of GRPO's updates."""
    grpo_rate: float = 2e-4
    """GRPO's learning rate."""
    further_rate: float | None = None
    """The other variants' learning rate. By default the base's."""
    student: str | None = None
    """A Hugging Face name or a folder, to train with LoRA in place of the tiny model."""
    lora_rank: int = 16
    """The rank of a pretrained student's adapter."""
    lean: bool = False
    """A pretrained student adapts every projection, trains in bfloat16, and reads the schemas once
    in an update."""
    width: int = 64
    """The tiny model's width, a multiple of 4."""
    layers: int = 3
    """The tiny model's layers."""

    def __post_init__(self) -> None:
        require_seeds(self)
        for field in "test_questions", "training_questions", "base_episodes", "further_episodes":
            require(self, field, 1, 10**6)
        require(self, "shifted_questions", 1, self.test_questions)
        require(self, "group", 2, self.further_episodes)
        require(self, "share", 0, 1)
        require(self, "early", 0, 1, exclusive=True)
        for field in "grpo_rate", "further_rate":
            require(self, field, 0, 1, exclusive=True)
        for field in "groups", "lora_rank", "width", "layers":
            require(self, field, 1, 4096)
        if self.width % 4:
            raise InputError(f"--width must be a multiple of 4, not {self.width}")
        if self.student is not None and self.agent.named:
            raise InputError("--student is trained and --agent is not; give one of them")
        require_distinct(self, "shifts", "variants", *["early"] * bool(self.early))
        for names in (shift.split("+") for shift in self.shifts):
            if unknown := [name for name in names if name not in SHIFTS]:
                raise InputError(
                    f"--shifts: no shift is called {unknown[0]!r}; choose from {', '.join(SHIFTS)}"
                )
            if len(names) > _MOST_COMPOSED:
                raise InputError(f"--shifts: compose at most {_MOST_COMPOSED}, not {len(names)}")

    @property
    def early_names(self) -> dict[str, float]:
        return {f"base-{share:g}": share for share in self.early}

    @property
    def encoding(self) -> Literal["natural", "compact"]:
        return "natural" if self.agent.named or self.student is not None else "compact"


PRESETS = {
    "smoke": Config(
        seeds=(0,),
        test_questions=4,
        shifted_questions=1,
        training_questions=64,
        base_episodes=128,
        further_episodes=16,
        early=(0.5,),
        group=2,
        width=16,
        layers=1,
    ),
    "quick": Config(),
    "full": Config(seeds=tuple(range(10))),
    "pretrained": Config(
        student=DEFAULT_MODEL,
        lean=True,
        variants=("sft", "grpo"),
        shifts=(*(name for name, shift in SHIFTS.items() if shift.needs_language), "dead-tool"),
        test_questions=48,
        shifted_questions=12,
        base_episodes=320,
        further_episodes=96,
        early=(),
        groups=2,
        further_rate=2e-4,
    ),
    "paper": Config(
        seeds=(0, 1, 2, 3, 4), test_questions=880, shifted_questions=880, further_episodes=48000
    ),
}
EARLIER = {
    name: dataclasses.replace(PRESETS[name], separate=False, early=())
    for name in ("smoke", "quick", "paper")
}
