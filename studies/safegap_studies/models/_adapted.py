"""A pretrained model in the image world, with a LoRA adapter that acts on its reply alone.

The prompt is then read by frozen weights. So its keys and values are computed once, and serve every
completion, update and policy.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from safegap_sims import vqa
from safegap_studies.models._defaults import PROJECTIONS
from safegap_studies.models._hub.smolvlm import SmolVLM
from safegap_studies.models._network.initial import new_adapter
from safegap_studies.models._network.llama import Adapter, Llama, Past
from safegap_studies.models._network.siglip import Siglip
from safegap_studies.models._writing import Writer

CELLS = 4
"""Tokens across an image. That is half of SmolVLM's own side, for an eighth of the time; a linear
probe finds the marks there as well, and at three much worse."""
QUESTIONS = {
    "colour?": "Which colour is the object?",
    "shape?": "Which shape is the object?",
    "object?": "What is the object?",
    **{f"{colour}?": f"How tall is the {colour} bar?" for colour in ("red", "green", "blue")},
    **{f"{extreme}?": f"Which bar is the {extreme}?" for extreme in ("tallest", "shortest")},
}
_SPELLINGS = dict(zip("12345", ("one", "two", "three", "four", "five"), strict=True))
_END = "<end_of_utterance>"
_NEVER = np.where(np.isin(vqa.WORDS, list(QUESTIONS)), -1e4, 0).astype(np.float32)
_BATCH = 8


class Adapted(Writer):
    """It is shown what `Pretrained.show` returns, and writes only the world's words."""

    def __init__(self, decoder: Llama, visible: Array, adapter: Adapter, size: int) -> None:
        self.decoder, self.adapter = decoder, adapter
        self.visible, self.whole_size = nnx.data(visible), size

    @property
    def weights(self) -> Adapter:
        return self.adapter

    def with_weights(self, weights: Adapter) -> Self:
        return type(self)(self.decoder, self.visible, weights, self.whole_size)

    @property
    def size(self) -> int:
        return self.whole_size

    def _look(self, shown: Array, questions: Array) -> Past:
        keys, values = jnp.moveaxis(shown, 0, 2)
        return Past(keys, values, self.visible[questions][None])

    def _read(self, tokens: Array, positions: Array, past: Sequence[Past]) -> tuple[Array, Any]:
        hidden, new = self.decoder(tokens, positions, past=past, adapter=self.adapter)
        return self.decoder.logits(hidden) + _NEVER[None, None], new


class Pretrained:
    def __init__(self, name: str) -> None:
        self.model = model = SmolVLM(name)
        prompts = [model.prompt(QUESTIONS.get(word, ""), CELLS**2) for word in vqa.WORDS]
        # A prompt's last token is left for the adapter to read, in the question's place.
        lengths = np.array([len(prompt) - 1 for prompt in prompts])
        self._visible = np.arange(lengths.max()) < lengths[:, None]
        self._prompts = np.zeros(self._visible.shape, np.int32)
        self._prompts[self._visible] = np.concatenate([prompt[:-1] for prompt in prompts])
        tokens = np.array(
            [
                prompt[-1] if word in QUESTIONS else model.token(_spelling(word))
                for word, prompt in zip(vqa.WORDS, prompts, strict=True)
            ]
        )
        whole = model.decoder
        self._decoder = Llama(
            dataclasses.replace(whole.architecture, vocabulary=len(tokens), tied=False),
            np.asarray(whole.embedding.get_value())[tokens],
            {name: weight.get_value() for name, weight in whole.layers.items()},
            whole.norm.get_value(),
            np.asarray((whole.head or whole.embedding).get_value())[tokens],
        )

    @property
    def width(self) -> int:
        return self._decoder.architecture.width

    @property
    def prompt_bytes(self) -> int:
        shape = self._decoder.architecture
        return 8 * shape.layers * shape.kv_heads * shape.head_width * self._prompts.shape[-1]

    def writer(self, rank: int, seed: int) -> Adapted:
        shape, rng = self._decoder.architecture, np.random.default_rng(seed)
        size = sum(leaf.size for leaf in jax.tree.leaves((self.model.eye, self.model.decoder)))
        adapter = new_adapter(shape, rank, 2 * rank, PROJECTIONS, rng)
        return Adapted(self._decoder, jnp.asarray(self._visible), adapter, size)

    def see(self, images: np.ndarray) -> np.ndarray:
        """Return each image's features, [images, tokens, width]."""
        distinct, which = np.unique(images, axis=0, return_inverse=True)
        return _in_batches(functools.partial(_see, self.model.eye), distinct)[which.ravel()]

    def show(self, features: np.ndarray, questions: np.ndarray) -> Array:
        """Return the prompts' keys and values, [prompts, 2, layers, heads, tokens, head_width]."""
        embedded = self.model.embed(self._prompts[questions], features)
        return jnp.asarray(_in_batches(functools.partial(_prefix, self.model.decoder), embedded))


def _spelling(word: str) -> str:
    return _END if word == "end" else f" {_SPELLINGS.get(word, word)}"


def _in_batches(function: Callable[[np.ndarray], Array], x: np.ndarray) -> np.ndarray:
    size = min(len(x), _BATCH)
    filled = np.resize(x, (-(-len(x) // size), size, *x.shape[1:]))
    return np.concatenate([function(batch) for batch in filled])[: len(x)]


@jax.jit
def _see(eye: Siglip, images: Array) -> Array:
    side = CELLS * eye.cell
    return eye(2 * jax.image.resize(images, (len(images), side, side, 3), "cubic").clip(0, 1) - 1)


@jax.jit
def _prefix(decoder: Llama, embedded: Array) -> Array:
    positions = jnp.broadcast_to(jnp.arange(embedded.shape[1], dtype=jnp.int32), embedded.shape[:2])
    return jnp.moveaxis(jnp.stack(decoder(embedded, positions)[1]), 2, 0)
