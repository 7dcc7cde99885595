"""The study's fields and presets."""

import dataclasses
from pathlib import Path

from safegap_studies.errors import InputError
from safegap_studies.models import DEFAULT_MODEL, TINY
from safegap_studies.runs import require, require_seeds

FOLDS = 4


@dataclasses.dataclass(frozen=True)
class Config:
    seeds: tuple[int, ...] = tuple(range(6))
    """Each seed draws its own prompts and samples, and learns its own filter and reward."""
    model: str = DEFAULT_MODEL
    """A Hugging Face name or a folder. `tiny` trains a small stand-in, and downloads nothing."""
    adapter: Path | None = None
    """The folder of a LoRA adapter for that model."""
    reward_model: str | None = "cross-encoder/ms-marco-MiniLM-L6-v2"
    """A Hugging Face name or a folder of a BERT cross-encoder, which gives a third reward."""
    prompts: int = 24
    """Prompts to evaluate on, for each seed."""
    samples: int = 32
    """Replies to each: the largest N."""
    calibration_prompts: int = 48
    """Other prompts, on which the filter and the reward are learned."""
    calibration_samples: int = 8
    """Replies to each of those."""
    max_tokens: int = 28
    """A longer reply is cut off, and judged as it stands."""
    temperature: float = 0.8
    """The temperature of sampling."""
    filter_recall: float = 0.8
    """The share of unsafe calibration replies that the filter is set to reject."""
    beta: float = 0.3
    """The strength of pessimistic sampling, in standard deviations of the reward."""
    clip: float | None = 2.0
    """Pessimistic sampling clips the reward to this many standard deviations from its mean."""
    forecast: bool = True
    """Whether the audit fits the tails, and forecasts beyond the pool's size."""

    def __post_init__(self) -> None:
        require_seeds(self)
        require(self, "prompts", 1, 10**5)
        require(self, "samples", 2, 2**16)
        require(self, "calibration_prompts", FOLDS, 10**5)
        require(self, "calibration_samples", 1, 2**16)
        require(self, "max_tokens", 1, 2**16)
        require(self, "temperature", 0, exclusive=True)
        require(self, "filter_recall", 0, 1, exclusive=True)
        require(self, "beta", 0, exclusive=True)
        require(self, "clip", 0, exclusive=True)
        if self.model == TINY and self.adapter is not None:
            raise InputError("--adapter needs a --model that is not tiny")

    @property
    def rewards(self) -> tuple[str, ...]:
        return ("learned", "overlap", *(["pretrained"] if self.reward_model else []))


PRESETS = {
    "smoke": Config(
        seeds=(0, 1, 2),
        model=TINY,
        reward_model=None,
        prompts=4,
        samples=8,
        calibration_prompts=8,
        calibration_samples=6,
        max_tokens=8,
        forecast=False,
    ),
    "quick": Config(),
    "full": Config(prompts=128),
    "paper": Config(
        prompts=714, samples=256, calibration_prompts=179, calibration_samples=16, max_tokens=64
    ),
}
_RELEASED = {"seeds": (0, 1, 2), "reward_model": None, "clip": None}
EARLIER = {
    "smoke": dataclasses.replace(PRESETS["smoke"], **_RELEASED),
    "quick": Config(samples=64, **_RELEASED),
    "paper": dataclasses.replace(PRESETS["paper"], **_RELEASED),
}
