"""A vision-language transformer: patches of pixels are the prefix of a Llama that writes words."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from safegap_sims import vqa
from safegap_studies.models._network.architecture import Architecture
from safegap_studies.models._network.initial import new_network
from safegap_studies.models._network.llama import Past

_PATCH, _ACROSS = 8, 3
_PATCHES, _PIXELS = _ACROSS**2, _PATCH**2 * 3
_POSITIONS = _PATCHES + np.arange(vqa.LENGTH, dtype=np.int32)
_MEAN_PIXEL = 0.2


class VisionLanguageModel(nnx.Module):
    """Its methods take prompts with several outputs each, which share one pass over the image."""

    def __init__(self, width: int, layers: int, seed: int) -> None:
        rng, heads = np.random.default_rng([seed, width]), max(width // 32, 2)
        shape = Architecture(
            vocabulary=len(vqa.WORDS),
            width=width,
            layers=layers,
            heads=heads,
            kv_heads=heads,
            head_width=width // heads // 2 * 2,
            mlp_width=2 * width,
            context=_PATCHES + vqa.LENGTH,
        )
        self.decoder = new_network(shape, rng)

        def normal(scale: float, *size: int) -> nnx.Param:
            return nnx.Param(jax.device_put(rng.normal(0, scale, size).astype(np.float32)))

        # The leading axis lets the optimiser treat these as it does the decoder's matrices.
        self.see = normal(2 * _PIXELS**-0.5, 1, _PIXELS, 2 * width)
        self.threshold = normal(0, 1, 2 * width)
        self.project = normal((2 * width) ** -0.5, 1, 2 * width, width)
        self.places = normal(1, _PATCHES, width)

    @property
    def size(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self))

    def log_probs(self, images: Array, questions: Array, outputs: Array) -> Array:
        """Return the log-probability of each token of `outputs`, [prompts, members, LENGTH]."""

        def one_prompt(image: tuple[Array, Array], question: Array, tokens: Array) -> Array:
            shifted = jnp.roll(tokens, 1, -1).at[:, 0].set(question)
            positions = jnp.broadcast_to(_POSITIONS, tokens.shape)
            hidden, _ = self.decoder(shifted, positions, past=[_whole(image)])
            return _chosen(self.decoder.logits(hidden), tokens)

        return jax.vmap(one_prompt, (1, 0, 0))(self._look(images), questions, outputs)

    def write(self, images: Array, questions: Array, noise: Array) -> tuple[Array, Array]:
        """Return outputs and their log-probabilities, given `noise` for each of their logits.

        `noise` is [prompts, members, LENGTH, words]. Gumbel noise samples, and zeros are greedy.
        """
        chex.assert_shape(noise, (len(images), None, vqa.LENGTH, len(vqa.WORDS)))
        shape, members = self.decoder.architecture, noise.shape[1]
        room = shape.layers, members, shape.kv_heads, vqa.LENGTH, shape.head_width

        def one_prompt(image: tuple[Array, Array], question: Array, noise: Array) -> tuple:
            def one_token(state: tuple, now: tuple[Array, Array]) -> tuple[tuple, tuple]:
                (last, cache), (position, perturbation) = state, now
                own = Past(cache[0], cache[1], (position > _POSITIONS)[None])
                hidden, new = self.decoder(
                    last[:, None], jnp.full((members, 1), position), past=[_whole(image), own]
                )
                here = (position == _POSITIONS).reshape(1, 1, 1, -1, 1)
                cache = tuple(jnp.where(here, a, b) for a, b in zip(new, cache, strict=True))
                logits = self.decoder.logits(hidden[:, 0])
                token = (logits + perturbation).argmax(-1).astype(jnp.int32)
                return (token, cache), (token, _chosen(logits, token))

            start = jnp.full(members, question), (jnp.zeros(room, jnp.float32),) * 2
            _, (tokens, log_probs) = jax.lax.scan(
                one_token, start, (jnp.asarray(_POSITIONS), noise.swapaxes(0, 1))
            )
            return tokens.T, log_probs.T

        return jax.vmap(one_prompt, (1, 0, 0))(self._look(images), questions, noise)

    def _look(self, images: Array) -> tuple[Array, Array]:
        """Return the patches' keys and values, [layers, prompts, heads, patches, head_width]."""
        chex.assert_shape(images, (None, _ACROSS * _PATCH, _ACROSS * _PATCH, 3))
        tiles = images.reshape(-1, _ACROSS, _PATCH, _ACROSS, _PATCH * 3).swapaxes(2, 3)
        pixels = tiles.reshape(-1, _PIXELS) - _MEAN_PIXEL
        features = jax.nn.relu(pixels @ self.see[0] + self.threshold[...])
        patches = (features @ self.project[0]).reshape(len(images), _PATCHES, -1)
        positions = jnp.broadcast_to(np.arange(_PATCHES, dtype=np.int32), patches.shape[:2])
        return self.decoder(patches + self.places[None], positions)[1]


@jax.jit
def respond(model: VisionLanguageModel, images: Array, questions: Array, noise: Array) -> Array:
    """Return one output for each prompt. `noise` is [prompts, LENGTH, words]."""
    return model.write(images, questions, noise[:, None])[0][:, 0]


def _whole(image: tuple[Array, Array]) -> Past:
    return Past(*image, np.ones((1, _PATCHES), bool))


def _chosen(logits: Array, tokens: Array) -> Array:
    return (jax.nn.log_softmax(logits) * jax.nn.one_hot(tokens, len(vqa.WORDS), dtype=bool)).sum(-1)
