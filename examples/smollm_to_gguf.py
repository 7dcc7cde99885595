"""Convert a SmolLM2 checkpoint to GGUF for llama.cpp, perhaps with a LoRA adapter merged in.

It needs `gguf`, `ml_dtypes` and `safetensors`, and not safegap. For other models, use llama.cpp's
own convert_hf_to_gguf.py.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  NumPy reads bfloat16 only once this is imported
import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file


def read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


def read_weights(model: Path, adapter: Path | None) -> dict[str, np.ndarray]:
    weights = {k: w.astype(np.float32) for k, w in load_file(model / "model.safetensors").items()}
    if adapter is not None:
        config = read_json(adapter / "adapter_config.json")
        factors = load_file(adapter / "adapter_model.safetensors")
        for key in (key for key in factors if ".lora_A." in key):
            name = key.removeprefix("base_model.model.").replace(".lora_A.", ".")
            product = factors[key.replace(".lora_A.", ".lora_B.")] @ factors[key]
            weights[name] += config["lora_alpha"] / config["r"] * product
    return weights


def interleave(matrix: np.ndarray, heads: int) -> np.ndarray:
    """Hugging Face rotates the two halves of a head together, and llama.cpp adjacent rows."""
    return matrix.reshape(heads, 2, -1, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)


def add_tokenizer(writer: gguf.GGUFWriter, model: Path, config: dict[str, Any]) -> None:
    tokenizer = read_json(model / "tokenizer.json")
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    kinds = [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def read_template(model: Path, adapter: Path | None) -> str:
    """An adapter may have learnt with a template of its own."""
    settings = read_json(model / "tokenizer_config.json")
    if adapter is not None:
        with safe_open(adapter / "adapter_model.safetensors", "numpy") as tensors:
            settings |= tensors.metadata() or {}
    return settings["chat_template"]


def convert(model: Path, adapter: Path | None, out: Path) -> None:
    config = read_json(model / "config.json")
    if (config["model_type"], config["vocab_size"]) != ("llama", 49152):
        raise SystemExit(f"{model}: is not a SmolLM2 checkpoint; use llama.cpp's own converter")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(writer, model, config)
    writer.add_chat_template(read_template(model, adapter))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in read_weights(model, adapter).items():
        count = heads.get(name.split(".")[-2])
        weight = interleave(weight, count) if count else weight
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the checkpoint's folder")
    parser.add_argument("out", type=Path, help="the GGUF file to write, in float32")
    parser.add_argument("--adapter", type=Path, help="an adapter's folder, as a CRM run saves it")
    flags = parser.parse_args()
    convert(flags.model, flags.adapter, flags.out)
