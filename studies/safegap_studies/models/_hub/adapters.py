"""LoRA adapters on disk, laid out as the PEFT library lays them out."""

import json
from pathlib import Path

import numpy as np

from safegap.sweep import write_whole
from safegap_studies.errors import InputError
from safegap_studies.extras import require_extra
from safegap_studies.models._hub.chat import ChatTokenizer
from safegap_studies.models._hub.config import Fields
from safegap_studies.models._hub.tensors import module_name, open_tensors
from safegap_studies.models._model import LanguageModel
from safegap_studies.models._network.architecture import Architecture
from safegap_studies.models._network.llama import Adapter

_VERSIONS = "1", "2"  # the second adds a chat template, and is written only where there is one
_CONFIG, _WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
# PEFT's options that change what an adapter computes and leave its tensors' names alone.
_VARIANTS = ("use_rslora", "alpha_pattern", "layer_replication", "alora_invocation_tokens")


def save_adapter(model: LanguageModel, folder: str | Path) -> None:
    """Write the model's adapter, for `load_model(name, adapter=folder)` or for PEFT."""
    require_extra("lm")
    from safetensors.numpy import save

    if (adapter := model.adapter) is None:
        raise InputError(f"{model.name}: has no adapter to save; fine-tune it with a lora_rank")
    tensors = {
        _name(layer, target, factor): matrix
        for factor, stacks in (("A", adapter.a), ("B", adapter.b))
        for target, stack in stacks.items()
        for layer, matrix in enumerate(np.asarray(stack.get_value()))
    }
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": model.name,
        "r": adapter.rank,
        "lora_alpha": adapter.alpha,
        "target_modules": [f"{target}_proj" for target in adapter.a],
    }
    metadata = {"format": "pt", "format_version": _VERSIONS[0]}
    if isinstance(model.tokenizer, ChatTokenizer) and (template := model.tokenizer.replacement):
        metadata |= {"format_version": _VERSIONS[1], "chat_template": template}
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with write_whole(folder / _CONFIG) as settings, write_whole(folder / _WEIGHTS) as weights:
        settings.write(json.dumps(config, indent=2).encode())
        weights.write(save(tensors, metadata))


def read_adapter(folder: Path, shape: Architecture) -> tuple[Adapter, str | None]:
    """Return the adapter, and the chat template that it learnt with, if not its model's own."""
    config = Fields(folder / _CONFIG)
    if (kind := config.get("peft_type")) != "LORA":
        raise InputError(f"{config.path}: peft_type is {kind!r:.40}, and safegap reads only LORA")
    variants = list(filter(config.get, _VARIANTS))
    if config.get("init_lora_weights", True) not in (True, False, "gaussian", "eva", "orthogonal"):
        variants.append("init_lora_weights")  # PiSSA and its like alter the model's own weights
    if variants:
        raise InputError(f"{config.path}: sets {variants[0]}; merge it into its model first")
    rank, alpha = config.count("r"), config.number("lora_alpha")
    a, b, layers = {}, {}, range(shape.layers)
    with open_tensors(folder, [folder / _WEIGHTS]) as tensors:
        if (version := tensors.metadata.get("format_version", "1")) not in _VERSIONS:
            raise InputError(f"{folder}: has adapter format {version:.20}; upgrade safegap")
        for target, (outputs, inputs) in shape.projections().items():
            if _name(0, target, "A") in tensors.unread:
                a[target] = tensors.stack([_name(i, target, "A") for i in layers], (rank, inputs))
                b[target] = tensors.stack([_name(i, target, "B") for i in layers], (outputs, rank))
        tensors.require_all_read()
    if not a:
        raise InputError(f"{folder / _WEIGHTS}: holds no tensors; save the adapter again")
    return Adapter(a, b, alpha), tensors.metadata.get("chat_template")


def _name(layer: int, target: str, factor: str) -> str:
    return f"base_model.model.{module_name(layer, target)}.lora_{factor}.weight"
