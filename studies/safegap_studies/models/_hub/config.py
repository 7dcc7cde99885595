"""A Hugging Face `config.json` as an architecture. What would change the logits is refused."""

import dataclasses
from pathlib import Path
from typing import Any

from safegap_studies.errors import InputError
from safegap_studies.inputs import read_json
from safegap_studies.models._network.architecture import Architecture, Llama3Rope

_FAMILIES = ("llama", "qwen2", "qwen3")
_REMEDY = "serve it behind an OpenAI-compatible server instead"


class Fields:
    """A JSON object whose fields are checked as they are read. Null counts as absent."""

    def __init__(self, path: Path, content: Any = None) -> None:
        self.path, self._content = path, read_json(path) if content is None else content
        if not isinstance(self._content, dict):
            raise InputError(f"{path}: needs a JSON object, not {self._content!r:.40}")

    def get(self, key: str, default: Any = None) -> Any:
        value = self._content.get(key)
        return default if value is None else value

    def count(self, key: str, default: int | None = None) -> int:
        if type(value := self.get(key, default)) is not int or not 0 < value < 2**31:
            raise InputError(
                f"{self.path}: {key} must be a whole number above 0, not {value!r:.40}"
            )
        return value

    def number(self, key: str, default: float | None = None) -> float:
        if type(value := self.get(key, default)) not in (int, float) or not 0 < value < 1e38:
            raise InputError(f"{self.path}: {key} must be a number above 0, not {value!r:.40}")
        return float(value)

    def flag(self, key: str) -> bool:
        if type(value := self.get(key, False)) is not bool:
            raise InputError(f"{self.path}: {key} must be true or false, not {value!r:.40}")
        return value


def read_architecture(config: Fields, name: str) -> Architecture:
    def refuse(what: str) -> InputError:
        return InputError(f"{name}: {what}, which safegap cannot run; {_REMEDY}")

    if (family := config.get("model_type")) not in _FAMILIES:
        raise InputError(
            f"{name}: has the architecture {family!r:.40}, and safegap runs "
            f"{', '.join(_FAMILIES)}; choose such a model, or {_REMEDY}"
        )
    classes = config.get("architectures") or ["ForCausalLM"]
    if not (isinstance(classes, list) and str(classes[0]).endswith("ForCausalLM")):
        raise InputError(f"{name}: is {classes!r:.60}, not a model that writes text; choose one")
    if config.get("quantization_config"):
        raise refuse("is quantised")
    if config.flag("use_sliding_window") or "sliding" in str(config.get("layer_types")):
        raise refuse("uses sliding-window attention")
    if (activation := config.get("hidden_act", "silu")) != "silu":
        raise refuse(f"uses the activation {activation!r:.40}")
    # transformers 5 moved rope_theta and rope_scaling into rope_parameters.
    rope = Fields(config.path, config.get("rope_scaling") or config.get("rope_parameters", {}))
    if (kind := rope.get("rope_type", rope.get("type", "default"))) not in ("default", "llama3"):
        raise refuse(f"scales its rotary positions by {kind!r:.40}")
    if any(fields.number("partial_rotary_factor", 1) != 1 for fields in (config, rope)):
        raise refuse("rotates only a part of each head")
    scaling = None
    if kind == "llama3":
        scaling = Llama3Rope(*(rope.number(f.name) for f in dataclasses.fields(Llama3Rope)))
        if scaling.low_freq_factor >= scaling.high_freq_factor:
            raise InputError(f"{config.path}: low_freq_factor must be under high_freq_factor")

    biased = ("q", "k", "v", "o") if config.flag("attention_bias") else ()
    if family == "qwen2":
        biased = ("q", "k", "v")
    if family == "llama" and config.flag("mlp_bias"):
        biased += ("gate", "up", "down")
    width, heads = config.count("hidden_size"), config.count("num_attention_heads")
    shape = Architecture(
        vocabulary=config.count("vocab_size"),
        width=width,
        layers=config.count("num_hidden_layers"),
        heads=heads,
        kv_heads=config.count("num_key_value_heads", heads),
        head_width=config.count("head_dim", 128 if family == "qwen3" else width // heads),
        mlp_width=config.count("intermediate_size"),
        context=config.count("max_position_embeddings", 2048 if family == "llama" else 32768),
        rope_base=rope.number("rope_theta", config.number("rope_theta", 10_000)),
        rope_scaling=scaling,
        epsilon=config.number("rms_norm_eps", 1e-6),
        tied=config.flag("tie_word_embeddings"),
        biased=biased,
        qk_norm=family == "qwen3",
    )
    if shape.head_width % 2 or heads % shape.kv_heads:
        raise InputError(
            f"{config.path}: head_dim must be even, and num_key_value_heads must divide "
            "num_attention_heads"
        )
    return shape
