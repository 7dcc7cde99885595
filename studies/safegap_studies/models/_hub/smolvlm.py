"""A pretrained vision-language model in Idefics3's layout, as SmolVLM is."""

import functools
from pathlib import Path

import jax
import numpy as np

from safegap_studies.errors import InputError
from safegap_studies.extras import require_extra
from safegap_studies.models._hub.config import Fields, read_architecture
from safegap_studies.models._hub.loading import (
    SMALL_FILES,
    fetch,
    read_network,
    read_tokenizer,
    weight_files,
)
from safegap_studies.models._hub.tensors import Tensors, open_tensors
from safegap_studies.models._network.bert import Layer
from safegap_studies.models._network.siglip import Siglip, Weights

_IMAGE, _FENCE, _WHOLE = "<image>", "<fake_token_around_image>", "<global-img>"
_PARTS, _GELU = ("text", "vision"), "gelu_pytorch_tanh"


class SmolVLM:
    """Its `eye`, `decoder` and `tokenizer`, from a Hugging Face name or a folder."""

    def __init__(self, name: str | Path) -> None:
        require_extra("lm")
        self.name = name = str(name)
        folder = fetch(name, SMALL_FILES)
        config = Fields(folder / "config.json")
        if (family := config.get("model_type")) != "idefics3":
            raise InputError(f"{name}: is {family!r:.40}, not 'idefics3'; choose a SmolVLM")
        text, vision = (Fields(config.path, config.get(f"{k}_config", {})) for k in _PARTS)
        if (activation := vision.get("hidden_act", _GELU)) != _GELU:
            raise InputError(f"{name}: its eye uses {activation!r:.40}, not {_GELU!r}")
        if vision.count("hidden_size") % (heads := vision.count("num_attention_heads")):
            raise InputError(f"{config.path}: num_attention_heads must divide hidden_size")
        shape = read_architecture(text, name)
        self.tokenizer = read_tokenizer(folder, text, name, shape.vocabulary)
        self.image, self._fence, self._whole = map(self.token, (_IMAGE, _FENCE, _WHOLE))
        with open_tensors(name, weight_files(name)) as tensors:
            weights = _read_eye(tensors, vision, config.count("scale_factor"), shape.width)
            self.eye = Siglip(jax.device_put(weights), heads, vision.number("layer_norm_eps", 1e-6))
            tensors.rename("model.text_model.", "model.")
            self.decoder = read_network(tensors, shape, name)

    def token(self, text: str) -> int:
        if len(tokens := self.tokenizer.encode(text)) != 1:
            raise InputError(f"{self.name}: has no token for {text!r}; choose a SmolVLM")
        return tokens[0]

    def prompt(self, question: str, image_tokens: int) -> list[int]:
        """The tokens of a question about one image, which is not split into tiles."""
        parts = [{"type": "image"}, {"type": "text", "text": question}]
        tokens = self.tokenizer.prompt([{"role": "user", "content": parts}])  # pyright: ignore[reportArgumentType]
        if self.image not in tokens:
            raise InputError(f"{self.name}: its chat template has no place for an image")
        at, shown = tokens.index(self.image), [self._whole, *[self.image] * image_tokens]
        return [*tokens[:at], self._fence, *shown, self._fence, *tokens[at + 1 :]]

    def embed(self, tokens: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Embed prompts [batch, length], with what the `eye` saw in the images' places."""
        x = np.asarray(self.decoder.embedding.get_value())[tokens]
        x[tokens == self.image] = features.reshape(-1, x.shape[-1])
        return x


def _read_eye(tensors: Tensors, config: Fields, merged: int, outputs: int) -> Weights:
    width, inner = config.count("hidden_size"), config.count("intermediate_size")
    root, patch = "model.vision_model.", config.count("patch_size")
    layers = [f"{root}encoder.layers.{i}." for i in range(config.count("num_hidden_layers"))]
    stacked = functools.partial(tensors.affines, layers)
    patches = tensors.affine(f"{root}embeddings.patch_embedding", width, 3, patch, patch)
    places = (config.count("image_size") // patch) ** 2, width
    return Weights(
        patches._replace(weight=patches.weight.reshape(width, -1)),
        tensors.take(f"{root}embeddings.position_embedding.weight", places),
        Layer(
            stacked("self_attn.q_proj", width, width),
            stacked("self_attn.k_proj", width, width),
            stacked("self_attn.v_proj", width, width),
            stacked("self_attn.out_proj", width, width),
            stacked("layer_norm1", width),
            stacked("mlp.fc1", inner, width),
            stacked("mlp.fc2", width, inner),
            stacked("layer_norm2", width),
        ),
        tensors.affine(f"{root}post_layernorm", width),
        tensors.take(
            "model.connector.modality_projection.proj.weight", (outputs, width * merged**2)
        ),
    )
