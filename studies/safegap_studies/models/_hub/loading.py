"""A model from a Hugging Face name or a folder. No code from either is run, nothing unpickled."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np

from safegap.sweep import available_on
from safegap_studies.errors import InputError
from safegap_studies.extras import require_extra
from safegap_studies.inputs import as_utf8, read_bytes
from safegap_studies.models._defaults import DEFAULT_MODEL
from safegap_studies.models._hub.adapters import read_adapter
from safegap_studies.models._hub.chat import PLAIN, ChatTokenizer
from safegap_studies.models._hub.config import Fields, read_architecture
from safegap_studies.models._hub.tensors import Tensors, open_tensors, tensor_name
from safegap_studies.models._model import LanguageModel
from safegap_studies.models._network.architecture import Architecture
from safegap_studies.models._network.llama import Llama

_TEMPLATE, _INDEX = "chat_template.jinja", "model.safetensors.index.json"
_PROCESSORS_TEMPLATE = "chat_template.json"
SMALL_FILES = ["config.json", "generation_config.json", "tokenizer*.json", "chat_template.*"]
_WEIGHT_FILES = ["model*.safetensors", _INDEX]


def load_model(
    name: str | Path = DEFAULT_MODEL, *, adapter: str | Path | None = None
) -> LanguageModel:
    """Load a Llama, Qwen2 or Qwen3 chat model in float32, perhaps with a saved adapter.

    Args:
        name: A folder, or a name on Hugging Face.
        adapter: The folder of a LoRA adapter.

    Returns:
        A `LanguageModel`.
    """
    require_extra("lm")
    name = str(name)
    # The weights come last, so that a model that would be refused costs no large download.
    folder = fetch(name, SMALL_FILES)
    config = Fields(folder / "config.json")
    shape = read_architecture(config, name)
    device = jax.local_devices()[0]
    if (needed := 4 * shape.size) > (room := available_on(device)).size:
        raise InputError(
            f"{name}: needs {needed / 1e9:,.1f} GB of memory in float32, and {room} to the "
            f"{device.platform.upper()}; choose a smaller model"
        )
    tokenizer = read_tokenizer(folder, config, name, shape.vocabulary)
    adapted = None
    if adapter is not None:
        adapted, template = read_adapter(Path(adapter).expanduser(), shape)
        tokenizer = tokenizer.with_template(template) if template else tokenizer
    with open_tensors(name, weight_files(name)) as tensors:
        network = read_network(tensors, shape, name)
    return LanguageModel(name, network, tokenizer, adapted)


def in_plain_text(model: LanguageModel) -> LanguageModel:
    """Return a loaded model with no chat markup, for fine-tuning on short messages."""
    assert isinstance(model.tokenizer, ChatTokenizer)
    return dataclasses.replace(model, tokenizer=model.tokenizer.with_template(PLAIN))


def fetch(name: str, patterns: list[str]) -> Path:
    import huggingface_hub
    from huggingface_hub.utils.tqdm import tqdm

    class Patient(tqdm):
        """Shows nothing of a download that the cache answers."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "delay": 2})

    if name and (path := Path(name).expanduser()).is_dir():
        return path
    if not name or name.startswith(("/", ".", "~")) or Path(name).exists():
        raise InputError(f"{name!r} is not a folder; give a model's folder or Hugging Face name")
    try:
        folder = huggingface_hub.snapshot_download(
            name, allow_patterns=patterns, tqdm_class=Patient
        )
        return Path(folder)
    except Exception as error:  # the client's errors and its HTTP library's share no base
        cause = next(iter(str(error).strip().splitlines()), "")
        raise InputError(
            f"{name}: is not a folder, and could not be downloaded from Hugging Face "
            f"({type(error).__name__}: {cause:.160}); check the name and the network, log in with "
            "`hf auth login` if the model is gated, or give a folder"
        ) from error


def weight_files(name: str) -> list[Path]:
    folder = fetch(name, _WEIGHT_FILES)
    files = [folder / "model.safetensors"]
    if not files[0].exists():
        if not (folder / _INDEX).exists():
            raise InputError(f"{name}: has no model.safetensors; save its weights in that format")
        shards = Fields(folder / _INDEX).get("weight_map")
        names = set(map(str, shards.values())) if isinstance(shards, dict) else set()
        if not names or any(Path(shard).name != shard for shard in names):
            raise InputError(f"{folder / _INDEX}: weight_map must name files in the same folder")
        files = [folder / shard for shard in sorted(names)]
    return files


def read_network(tensors: Tensors, shape: Architecture, name: str) -> Llama:
    table, layers = (shape.vocabulary, shape.width), range(shape.layers)
    network = Llama(
        shape,
        tensors.take("model.embed_tokens.weight", table),
        {  # each goes to the device as it is read, so that the model is never held twice
            part: jax.device_put(tensors.stack([tensor_name(i, part) for i in layers], size))
            for part, size in shape.layer_shapes().items()
        },
        tensors.take("model.norm.weight", (shape.width,)),
        None if shape.tied else tensors.take("lm_head.weight", table),
    )
    if "lm_head.weight" in tensors.unread and not np.array_equal(
        tensors.take("lm_head.weight", table), network.embedding.get_value()
    ):
        raise InputError(f"{name}: has a head of its own; set tie_word_embeddings to false")
    tensors.require_all_read(harmless=("rotary_emb.inv_freq",))
    return network


def compiled_tokenizer(folder: Path, vocabulary: int) -> Any:
    from tokenizers import Tokenizer

    path = folder / "tokenizer.json"
    text = _read_text(path)
    try:
        compiled = Tokenizer.from_str(text).compile()
    except Exception as error:  # the library raises plain Exception too
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: is not a tokenizer ({cause:.160}); fetch it again") from None
    if compiled.get_vocab_size() > vocabulary:
        raise InputError(f"{path}: has more tokens than the model's {vocabulary:,}")
    return compiled


def read_tokenizer(folder: Path, config: Fields, name: str, vocabulary: int) -> ChatTokenizer:
    settings = Fields(folder / "tokenizer_config.json")
    compiled, template = compiled_tokenizer(folder, vocabulary), settings.get("chat_template")
    if (folder / _TEMPLATE).exists():
        template = _read_text(folder / _TEMPLATE)
    elif (folder / _PROCESSORS_TEMPLATE).exists():
        template = Fields(folder / _PROCESSORS_TEMPLATE).get("chat_template")
    elif isinstance(template, list):
        named = [Fields(settings.path, item) for item in template if item is not None]
        template = next((t.get("template") for t in named if t.get("name") == "default"), None)
    if not (template and isinstance(template, str)):
        raise InputError(f"{name}: has no chat template; choose an instruction-tuned model")

    markers = {}
    for key in "bos_token", "eos_token", "pad_token", "unk_token":
        marker = settings.get(key)
        marker = marker.get("content") if isinstance(marker, dict) else marker
        if isinstance(marker, str):
            markers[key] = marker
    stops = [compiled.token_to_id(markers.get("eos_token", ""))]
    generation = folder / "generation_config.json"
    for fields in [config, Fields(generation)] if generation.exists() else [config]:
        ids = fields.get("eos_token_id")
        stops += ids if isinstance(ids, list) else [ids]
    valid = [stop for stop in stops if type(stop) is int and 0 <= stop < vocabulary]
    if not valid:
        raise InputError(f"{name}: names no token that ends a turn; set eos_token_id in its config")
    return ChatTokenizer(
        name, compiled, template, markers, valid, folder / "tokenizer.json", vocabulary
    )


def _read_text(path: Path) -> str:
    return as_utf8(read_bytes(path), path).decode()
