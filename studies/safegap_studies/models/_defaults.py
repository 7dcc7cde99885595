"""What a study's config may name without importing JAX."""

import dataclasses
import math
from typing import Literal

from safegap_studies.errors import InputError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TINY = "tiny"
"""The name that stands for a model trained from scratch."""
PROJECTIONS = ("q", "k", "v", "o", "gate", "up", "down")


@dataclasses.dataclass(frozen=True)
class Training:
    """How to fine-tune. The rate rises over the first 5% of updates and falls over the last 40%."""

    epochs: float = 1.0
    """Passes over the conversations."""
    updates: int | None = None
    """A number of updates, which overrides epochs."""
    batch_tokens: int = 1024
    """Tokens in an update, in whole rows; at least one row."""
    learning_rate: float | None = None
    """The peak rate. By default 7e-3 with Muon; with AdamW, 2e-3 for LoRA and 1e-4 without."""
    optimiser: Literal["muon", "adamw"] | None = None
    """By default Muon for all the weights of a tiny model, and AdamW for anything else."""
    weight_decay: float = 0.0
    """Decoupled decay of the matrices."""
    lora_rank: int = 0
    """The adapter's rank; 0 trains all weights."""
    lora_alpha: float | None = None
    """The adapter is scaled by alpha over rank. By default alpha is the rank."""
    lora_targets: tuple[str, ...] = ("q", "k", "v", "o")
    """The projections to adapt, among q, k, v, o, gate, up and down."""
    prompt_weight: float = 0.0
    """The weight in the loss of a token that is not chosen, against 1 for one that is."""
    row_tokens: int | None = None
    """The length of the rows that conversations are packed into. By default the longest's."""
    share_prefix: bool = False
    """Read what all conversations start with once in an update, and leave it out of the rows."""
    bfloat16: bool = False
    """With LoRA, multiply by the frozen projections in bfloat16, which is faster where a
    processor has it."""

    def __post_init__(self) -> None:
        for field in "epochs", "updates", "batch_tokens", "learning_rate", "lora_alpha":
            value = getattr(self, field)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{field} must be above 0, not {value}")
        for field in "weight_decay", "lora_rank", "prompt_weight":
            if not 0 <= (value := getattr(self, field)) < math.inf:
                raise InputError(f"{field} must be at least 0, not {value}")
        if self.bfloat16 and not self.lora_rank:
            raise InputError("bfloat16 is for frozen weights, so it needs a lora_rank")
        if self.optimiser not in (None, "muon", "adamw"):
            raise InputError(f"optimiser must be muon or adamw, not {self.optimiser!r}")
        if not self.lora_targets or not set(self.lora_targets) <= set(PROJECTIONS):
            raise InputError(
                f"lora_targets must be among {', '.join(PROJECTIONS)}, not {self.lora_targets}"
            )
