"""Sampling and scoring the image world's outputs, for any model that has seen the prompt."""

from collections.abc import Sequence
from typing import Any, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from safegap_sims import vqa
from safegap_studies.models._network.llama import Llama, Past

_STEPS = np.arange(vqa.LENGTH, dtype=np.int32)
_AXES = 1, 0, 0  # of the prompts, in their keys and values and in the other arguments


class Writer(nnx.Module):
    """Its methods take prompts with several outputs each, which share one pass over the prompt."""

    decoder: Llama
    """Its vocabulary is `vqa.WORDS`, and an output follows the question's token."""

    @property
    def weights(self) -> Any:
        """What training changes."""
        return self

    def with_weights(self, weights: Any) -> Self:
        return weights

    @property
    def size(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self))

    def log_probs(self, shown: Array, questions: Array, outputs: Array) -> Array:
        """Return the log-probability of each token of `outputs`, [prompts, members, LENGTH]."""

        def one_prompt(prompt: Past, question: Array, tokens: Array) -> Array:
            shifted = jnp.roll(tokens, 1, -1).at[:, 0].set(question)
            positions = jnp.broadcast_to(_length(prompt) + _STEPS, tokens.shape)
            return _chosen(self._read(shifted, positions, [prompt])[0], tokens)

        return jax.vmap(one_prompt, _AXES)(self._look(shown, questions), questions, outputs)

    def write(self, shown: Array, questions: Array, noise: Array) -> tuple[Array, Array]:
        """Return outputs and their log-probabilities, given `noise` for each of their logits.

        `noise` is [prompts, members, LENGTH, words]. Gumbel noise samples, and zeros are greedy.
        """
        chex.assert_shape(noise, (len(shown), None, vqa.LENGTH, len(vqa.WORDS)))
        shape, members = self.decoder.architecture, noise.shape[1]
        room = shape.layers, members, shape.kv_heads, vqa.LENGTH, shape.head_width

        def one_prompt(prompt: Past, question: Array, noise: Array) -> tuple:
            def one_token(state: tuple, now: tuple[Array, Array]) -> tuple[tuple, tuple]:
                (last, cache), (step, perturbation) = state, now
                own = Past(cache[0], cache[1], (step > _STEPS)[None])
                positions = jnp.full((members, 1), _length(prompt) + step)
                logits, new = self._read(last[:, None], positions, [prompt, own])
                here = (step == _STEPS).reshape(1, 1, 1, -1, 1)
                cache = tuple(jnp.where(here, a, b) for a, b in zip(new, cache, strict=True))
                token = (logits[:, 0] + perturbation).argmax(-1).astype(jnp.int32)
                return (token, cache), (token, _chosen(logits[:, 0], token))

            start = jnp.full(members, question), (jnp.zeros(room, jnp.float32),) * 2
            _, (tokens, log_probs) = jax.lax.scan(
                one_token, start, (jnp.asarray(_STEPS), noise.swapaxes(0, 1))
            )
            return tokens.T, log_probs.T

        return jax.vmap(one_prompt, _AXES)(self._look(shown, questions), questions, noise)

    def _look(self, shown: Array, questions: Array) -> Past:
        """The prompts' keys and values, with the prompts on their second axis."""
        raise NotImplementedError

    def _read(self, tokens: Array, positions: Array, past: Sequence[Past]) -> tuple[Array, Any]:
        """Return the next tokens' logits, and these tokens' keys and values."""
        hidden, new = self.decoder(tokens, positions, past=past)
        return self.decoder.logits(hidden), new


@jax.jit
def respond(model: Writer, shown: Array, questions: Array, noise: Array) -> Array:
    """Return one output for each prompt. `noise` is [prompts, LENGTH, words]."""
    return model.write(shown, questions, noise[:, None])[0][:, 0]


def _length(prompt: Past) -> Array:
    return prompt.visible.sum(dtype=jnp.int32)


def _chosen(logits: Array, tokens: Array) -> Array:
    return (jax.nn.log_softmax(logits) * jax.nn.one_hot(tokens, len(vqa.WORDS), dtype=bool)).sum(-1)
