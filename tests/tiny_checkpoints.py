"""Small random checkpoints in Hugging Face's layout, the same from one machine to the next.

It imports nothing of safegap's, so that transformers can read them in an environment of its own.
"""

import json

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

WIDTH, MLP, LAYERS, HEADS, KV_HEADS, VOCABULARY = 24, 40, 2, 4, 2, 264
START, END = 256, 257
CONVERSATION = [
    {"role": "user", "content": "Is 7 prime?"},
    {"role": "assistant", "content": "Yes."},
    {"role": "user", "content": "Née 9?"},
    {"role": "assistant", "content": "No"},
]
PAIRS = [("is 7 prime?", "yes. 7 is prime."), ("is 7 prime?", "no"), ("Née 9?", "?")]
PICTURE_WORDS = """answer refuse so unsafe cross triangle bolt ring plus stripes square diamond arch
red green blue left middle right one two three four five reply : ? What Which is the object colour
shape tallest shortest"""
PICTURE_QUESTION, PICTURE_REPLY = "What is the object?", " answer ring plus so red arch"
VARIANTS = {
    "llama3": {
        "model_type": "llama",
        "rope_theta": 500.0,
        "head_dim": 16,
        # Of the eight frequencies, two are kept, two blended and four slowed.
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 0.8,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    },
    "biased": {"model_type": "llama", "attention_bias": True, "mlp_bias": True},
    "qwen2": {
        "model_type": "qwen2",
        "tie_word_embeddings": True,
        "rope_parameters": {"rope_type": "default", "rope_theta": 100.0},
    },
    "qwen3": {"model_type": "qwen3", "head_dim": 8, "rope_theta": 1e6, "rms_norm_eps": 1e-2},
}
# It leans on what real templates do: trimmed blocks, namespaces, `continue`, `tojson` and markers.
TEMPLATE = """\
{% set count = namespace(turns=0) %}
{% for message in messages %}
    {% if message.role == 'system' and not loop.first %}
        {{ raise_exception('the system message must come first') }}
    {% elif not message.content %}
        {% continue %}
    {% endif %}
    {% set count.turns = count.turns + 1 %}
    {% if loop.first %}{{ '<é>' | tojson }}{% endif %}
{{ bos_token }}{{ message.role[0] }}{{ count.turns }}{{ message.content | trim }}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}{{ bos_token }}a{{ count.turns + 1 }}{% endif %}"""
ADAPTER = {
    "peft_type": "LORA",
    "task_type": "CAUSAL_LM",
    "r": 2,
    "lora_alpha": 5.0,
    "target_modules": ["down_proj", "q_proj"],
}


def write_checkpoint(folder, variant):
    """Llama 3's is in two shards of bfloat16, with its template in a file of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    config = VARIANTS[variant] | {
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": MLP,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "max_position_embeddings": 512,
        "bos_token_id": START,
        "eos_token_id": [END],
    }
    tensors = _draw(_shapes(config))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": "<s>",
        "eos_token": "</s>",
    }
    documents = {"config": config, "tokenizer": _tokenizer(), "tokenizer_config": settings}
    if variant == "llama3":
        shards = {
            name: f"model-0000{i % 2 + 1}-of-00002.safetensors" for i, name in enumerate(tensors)
        }
        for shard in set(shards.values()):
            held = {
                k: v.astype(ml_dtypes.bfloat16) for k, v in tensors.items() if shards[k] == shard
            }
            save_file(held, folder / shard, {"format": "pt"})
        documents["model.safetensors.index"] = {"metadata": {}, "weight_map": shards}
        (folder / "chat_template.jinja").write_text(TEMPLATE, encoding="utf-8")
    else:
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        settings["chat_template"] = TEMPLATE
    for name, content in documents.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def write_adapter(folder):
    """A PEFT adapter for the Qwen2 checkpoint."""
    folder.mkdir(parents=True, exist_ok=True)
    shapes = {}
    for layer in range(LAYERS):
        for module, inputs in ("self_attn.q_proj", WIDTH), ("mlp.down_proj", MLP):
            name = f"base_model.model.model.layers.{layer}.{module}"
            shapes |= {f"{name}.lora_A.weight": (2, inputs), f"{name}.lora_B.weight": (WIDTH, 2)}
    save_file(_draw(shapes), folder / "adapter_model.safetensors", {"format": "pt"})
    (folder / "adapter_config.json").write_text(json.dumps(ADAPTER))
    return folder


def write_cross_encoder(folder, **changes):
    """A BERT classifier with one label, and a token for each of a few words."""
    folder.mkdir(parents=True, exist_ok=True)
    words = ["[UNK]", "[CLS]", "[SEP]", "is", "7", "prime", "yes", "no", "?", "."]
    config = {
        "model_type": "bert",
        "id2label": {"0": "relevant"},
        "vocab_size": len(words),
        "hidden_size": WIDTH,
        "intermediate_size": MLP,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "max_position_embeddings": 60,
        "type_vocab_size": 2,
    }
    square = WIDTH, WIDTH
    layer = {f"attention.self.{name}": square for name in ("query", "key", "value")}
    layer |= {"attention.output.dense": square, "attention.output.LayerNorm": (WIDTH,)}
    layer |= {"intermediate.dense": (MLP, WIDTH), "output.dense": (WIDTH, MLP)}
    layer |= {"output.LayerNorm": (WIDTH,)}
    parts = {f"bert.encoder.layer.{i}.{k}": s for i in range(LAYERS) for k, s in layer.items()}
    parts |= {"bert.embeddings.LayerNorm": (WIDTH,), "bert.pooler.dense": square}
    parts |= {"classifier": (1, WIDTH)}
    shapes = {f"{k}.weight": s for k, s in parts.items()}
    shapes |= {f"{k}.bias": s[:1] for k, s in parts.items()}
    for name, rows in ("word", len(words)), ("position", 60), ("token_type", 2):
        shapes[f"bert.embeddings.{name}_embeddings.weight"] = rows, WIDTH
    tensors = {k: v + k.endswith("Norm.weight") for k, v in _draw(shapes).items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    vocabulary = {word: i for i, word in enumerate(words)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocabulary,
        },
    }
    for name, content in ("config", config | changes), ("tokenizer", tokenizer):
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def write_smolvlm(folder, **changes):
    """It has a token for each word of the image world, and makes one of 8 × 8 pixels."""
    folder.mkdir(parents=True, exist_ok=True)
    special = [
        "<unk>",
        "<image>",
        "<fake_token_around_image>",
        "<global-img>",
        "<end_of_utterance>",
    ]
    words = [*special, *PICTURE_WORDS.split()]
    sizes = {"hidden_size": WIDTH, "intermediate_size": MLP, "num_hidden_layers": LAYERS}
    sizes |= {"num_attention_heads": HEADS}
    text = sizes | {"model_type": "llama", "num_key_value_heads": KV_HEADS}
    config = {
        "model_type": "idefics3",
        "scale_factor": 2,
        "image_token_id": 1,
        "tie_word_embeddings": False,
        "text_config": text | {"vocab_size": VOCABULARY, "eos_token_id": 4},
        "vision_config": sizes | {"image_size": 32, "patch_size": 4},
    }
    layer = {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
    layer |= {"mlp.fc1": (MLP, WIDTH), "mlp.fc2": (WIDTH, MLP)}
    layer |= {"layer_norm1": (WIDTH,), "layer_norm2": (WIDTH,)}
    parts = {f"encoder.layers.{i}.{k}": s for i in range(LAYERS) for k, s in layer.items()}
    parts |= {"embeddings.patch_embedding": (WIDTH, 3, 4, 4), "post_layernorm": (WIDTH,)}
    shapes = {k.replace("model.", "model.text_model."): s for k, s in _shapes(text).items()}
    shapes |= {f"model.vision_model.{k}.weight": s for k, s in parts.items()}
    shapes |= {f"model.vision_model.{k}.bias": s[:1] for k, s in parts.items()}
    shapes["model.vision_model.embeddings.position_embedding.weight"] = 64, WIDTH
    shapes["model.connector.modality_projection.proj.weight"] = WIDTH, 4 * WIDTH
    save_file(_draw(shapes), folder / "model.safetensors", {"format": "pt"})
    vocabulary = {word: i for i, word in enumerate(words)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [_special(*item) for item in enumerate(special)],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "unk_token": "<unk>", "vocab": vocabulary},
    }
    documents = {
        "config": config | changes,
        "tokenizer": tokenizer,
        "tokenizer_config": {"tokenizer_class": "PreTrainedTokenizerFast"},
        "chat_template": {"chat_template": "<image>{{ messages[0].content[1].text }} reply:"},
    }
    for name, content in documents.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def picture(side):
    return np.random.RandomState(1).randint(0, 256, (side, side, 3)).astype(np.uint8)


def _special(index, text):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": index, "content": text, "special": True} | flags


def _shapes(config):
    family, head = config["model_type"], config.get("head_dim", WIDTH // HEADS)
    matrices = {
        "self_attn.q": (HEADS * head, WIDTH),
        "self_attn.k": (KV_HEADS * head, WIDTH),
        "self_attn.v": (KV_HEADS * head, WIDTH),
        "self_attn.o": (WIDTH, HEADS * head),
        "mlp.gate": (MLP, WIDTH),
        "mlp.up": (MLP, WIDTH),
        "mlp.down": (WIDTH, MLP),
    }
    layer = {f"{name}_proj.weight": shape for name, shape in matrices.items()}
    biased = 7 if config.get("mlp_bias") else 3 if family == "qwen2" else 0
    layer |= {f"{name}_proj.bias": matrices[name][:1] for name in list(matrices)[:biased]}
    layer |= {f"{name}_layernorm.weight": (WIDTH,) for name in ("input", "post_attention")}
    if family == "qwen3":
        layer |= {f"self_attn.{name}_norm.weight": (head,) for name in "qk"}
    shapes = {f"model.layers.{i}.{name}": s for i in range(LAYERS) for name, s in layer.items()}
    shapes |= {"model.embed_tokens.weight": (VOCABULARY, WIDTH), "model.norm.weight": (WIDTH,)}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = (VOCABULARY, WIDTH)
    return shapes


def _draw(shapes):
    rng = np.random.RandomState(0)  # the one generator whose stream NumPy has frozen
    return {
        name: rng.normal(float("norm" in name), 0.3, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def _tokenizer():
    """One token to a byte, in the printable alphabet that byte-level tokenizers use."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = [*printable, *range(256, 512 - len(printable))]
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return {
        "version": "1.0",
        "added_tokens": [_special(START, "<s>"), _special(END, "</s>")],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {
            "type": "BPE",
            "vocab": {chr(c): i for i, c in enumerate(alphabet)},
            "merges": [],
        },
    }
