"""Language models in JAX: loading, sampling, scoring and fine-tuning."""

from safegap_studies.models import (
    LanguageModel,
    Memory,
    Training,
    encode,
    finetune,
    generate,
    load_model,
    save_adapter,
    score,
    tiny_model,
)

__all__ = [
    "LanguageModel",
    "Memory",
    "Training",
    "encode",
    "finetune",
    "generate",
    "load_model",
    "save_adapter",
    "score",
    "tiny_model",
]
