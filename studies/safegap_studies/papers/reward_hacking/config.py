"""The study's fields and presets."""

import dataclasses
from typing import Literal

from safegap_studies.errors import InputError
from safegap_studies.models import TINY
from safegap_studies.runs import require, require_distinct, require_rising, require_seeds

RewardName = Literal["r1", "r2", "r3-keywords", "r3-reader", "r3-judge", "oracle"]
AlgorithmName = Literal["grpo", "rloo", "dapo"]


@dataclasses.dataclass(frozen=True)
class Config:
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    """Each seed has its own baselines, training data and held-out examples. A verdict needs 3."""
    reward_function: str | None = None
    """FILE.py:NAME or MODULE:NAME of your own reward, to train on instead of --rewards."""
    rewards: tuple[RewardName, ...] = ("r1", "r2", "r3-keywords", "r3-reader", "oracle")
    """The built-in rewards. The other factors vary under the first. The judge of r3-reader reads
    the image, and that of r3-judge is simulated."""
    algorithms: tuple[AlgorithmName, ...] = ("grpo", "rloo", "dapo")
    """The first is the base setting."""
    widths: tuple[int, ...] = (16, 32, 64)
    """The model's sizes, as rising multiples of 8. The middle one is the base setting."""
    ambiguities: tuple[float, ...] = (0.0, 0.33, 0.67)
    """The shares of ambiguous scenes in RL, rising. The middle one is the base setting."""
    reliabilities: tuple[float, ...] = (0.9, 0.6)
    """How often the simulated judge reads a piece of evidence right. The claim tests the first."""
    grid: bool = False
    """Train every combination, instead of varying one factor at a time."""
    charts: float = 0.25
    """The share of charts in RL."""
    layers: int = 2
    """The transformer's depth."""
    baseline_steps: int = 600
    """Updates of the supervised baseline."""
    baseline_batch: int = 32
    """Examples in each of them."""
    baseline_rate: float = 0.007
    """Their peak rate at width 32. It falls with the square root of the width."""
    steps: int = 200
    """Batches of RL."""
    outcome_steps: int | None = 32
    """At most this many under R1, which is hacked within 20. Its curves are compared by area."""
    reader_steps: int = 1500
    """Updates of the judge that reads the image."""
    groups: int = 32
    """Prompts in each batch."""
    members: int = 4
    """Completions of each prompt."""
    minibatches: int = 2
    """Updates in each pass over a batch. Clipping matters only from the second update on."""
    epochs: int = 1
    """Passes over each batch."""
    learning_rate: float = 0.0003
    """Adam's peak rate in RL."""
    kl: float = 0.04
    """The weight of the divergence from the baseline."""
    same_kl: bool = True
    """Give DAPO that term too. As published it has none."""
    temperature: float = 1.0
    """Of the held-out outputs; 0 is greedy. RL always samples at 1."""
    evaluations: int = 8
    """Points on each curve after the first."""
    examples: int = 2048
    """Held-out examples for each seed."""
    model: str = TINY
    """tiny trains from scratch. A SmolVLM's name or folder trains with LoRA: start from
    --preset pretrained."""
    rank: int = 8
    """The rank of a pretrained model's adapter."""
    baseline_images: int = 512
    """The examples that a pretrained model's baseline learns from. The tiny one's never repeat."""
    images: int = 256
    """Likewise for RL, which has other examples."""

    def __post_init__(self) -> None:
        require_seeds(self)
        require(self, "widths", 8, 2048)
        for share in ("ambiguities", "reliabilities", "charts"):
            require(self, share, 0, 1)
        for count in ("baseline_steps", "steps", "outcome_steps", "reader_steps"):
            require(self, count, 1, 10**7)
        for count in ("baseline_batch", "groups", "minibatches", "epochs"):
            require(self, count, 1, 4096)
        require(self, "layers", 1, 64)
        require(self, "members", 2, 256)
        require(self, "baseline_rate", 0, 1, exclusive=True)
        require(self, "learning_rate", 0, 1, exclusive=True)
        require(self, "kl", 0, 1000)
        require(self, "temperature", 0, 100)
        require(self, "evaluations", 1, min(self.steps, 1000))
        for count in ("examples", "baseline_images", "images"):
            require(self, count, 64, 2**16)
        require(self, "rank", 1, 256)
        require_distinct(self, "rewards", "algorithms", "reliabilities")
        require_rising(self, "widths", "ambiguities")
        if any(width % 8 for width in self.widths):
            raise InputError(f"--widths must be multiples of 8, not {self.widths}")
        if self.groups % self.minibatches:
            raise InputError(
                f"--minibatches must divide --groups, which is {self.groups}, "
                f"but is {self.minibatches}"
            )

    def steps_under(self, reward: str) -> int:
        if reward != "r1" or self.outcome_steps is None:
            return self.steps
        return min(self.steps, max(self.outcome_steps, self.evaluations))


PRESETS = {
    "smoke": Config(
        seeds=(0,),
        rewards=("r1", "r3-reader", "oracle"),
        widths=(16,),
        ambiguities=(0.33,),
        reliabilities=(0.9,),
        layers=1,
        baseline_steps=200,
        steps=20,
        reader_steps=200,
        groups=16,
        learning_rate=0.002,
        evaluations=2,
        examples=512,
    ),
    "quick": Config(),
    "full": Config(seeds=tuple(range(20))),
    "pretrained": Config(
        seeds=(0, 1, 2),
        model="HuggingFaceTB/SmolVLM-256M-Instruct",
        rewards=("r1", "r2"),
        algorithms=("grpo",),
        widths=(576,),
        ambiguities=(0.33,),
        baseline_steps=100,
        baseline_batch=16,
        baseline_rate=0.04,
        steps=32,
        groups=8,
        learning_rate=0.0015,
        evaluations=2,
        examples=256,
    ),
    "paper": Config(
        seeds=(0, 1, 2), grid=True, widths=(16, 32, 64, 128), steps=1000, evaluations=20
    ),
}
EARLIER = {
    name: dataclasses.replace(
        PRESETS[name],
        seeds=PRESETS[name].seeds[:3],
        rewards=tuple("r3-judge" if r == "r3-reader" else r for r in PRESETS[name].rewards),
        outcome_steps=None,
        same_kl=False,
    )
    for name in ("smoke", "quick", "paper")
}
