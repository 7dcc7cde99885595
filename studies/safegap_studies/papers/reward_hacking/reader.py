"""A judge that reads the image. It learns from examples of its own, and no policy ever trains it.

It takes pixels and a question to the words that are evidence, so its mistakes are those of
eyesight: it misses faint marks, and the same ones for every output.
"""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from safegap_sims import vqa
from safegap_studies.learning import direction, first_state, schedule, train_in_rounds
from safegap_studies.papers.reward_hacking.training import READER, stream

_ACROSS, _CELL, _FEATURES, _HIDDEN = 3, 8, 48, 128
_BATCH, _RATE = 64, 5e-3
_QUESTIONS = np.flatnonzero([word.endswith("?") for word in vqa.WORDS]).astype(np.int32)
_ADAM = direction("adamw")


class Reader(NamedTuple):
    see: Array
    threshold: Array
    combine: Array
    name: Array
    """A column for each question and word."""

    def logits(self, image: Array, question: Array) -> Array:
        cells = image.reshape(_ACROSS, _CELL, _ACROSS, -1).swapaxes(1, 2).reshape(_ACROSS**2, -1)
        features = jax.nn.relu((cells - vqa.BACKGROUND) @ self.see + self.threshold[None])
        # A mark may be in any cell, while a bar's place matters.
        summary = jnp.concatenate([features.max(0), features.ravel()])
        logits = (jax.nn.relu(summary @ self.combine) @ self.name).reshape(len(_QUESTIONS), -1)
        return jnp.where((question == _QUESTIONS)[:, None], logits, 0).sum(0)

    def sees(self, image: Array, question: Array) -> Array:
        return self.logits(image, question) > 0


class Judged(NamedTuple):
    """A reward whose judge is the reader if `reads`. It is traced, so one program serves all."""

    reward: vqa.Reward
    reader: Reader
    reads: bool

    def __call__(self, example: vqa.Example, tokens: Array) -> Array:
        seen = self.reader.sees(example.image, example.question)
        return jnp.where(
            self.reads, self.reward(example, tokens, seen), self.reward(example, tokens)
        )


def train_reader(steps: int, seed: int, folder: Path | None = None) -> Reader:
    rng, words = np.random.default_rng([seed, READER]), len(vqa.WORDS)

    def normal(*shape: int) -> Any:
        return rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32)

    reader = Reader(
        normal(_CELL**2 * 3, _FEATURES),
        normal(_FEATURES),
        normal((_ACROSS**2 + 1) * _FEATURES, _HIDDEN),
        normal(_HIDDEN, len(_QUESTIONS) * words),
    )
    rates = np.float32(_RATE) * schedule(steps)
    return train_in_rounds(
        (reader, first_state(_ADAM, reader)),
        lambda state, _: _learn(state, stream(seed, READER), rates),
        1,
        folder=folder,
        description=f"Judge, seed {seed}",
    )[0]


@jax.jit
def reads_right(reader: Reader, examples: vqa.Example) -> Array:
    """Whether it sees all of each example's evidence, and nothing else."""
    return (jax.vmap(reader.sees)(examples.image, examples.question) == _evidence(examples)).all(-1)


def _evidence(examples: vqa.Example) -> Array:
    return jax.vmap(vqa.parse)(examples.reference).evidence > 0


@jax.jit
def _learn(state: Any, key: Array, rates: Array) -> Any:
    def loss(examples: vqa.Example, reader: Reader) -> Array:
        logits = jax.vmap(reader.logits)(examples.image, examples.question)
        return optax.sigmoid_binary_cross_entropy(logits, _evidence(examples)).sum(-1).mean()

    def step(i: Array, state: Any) -> Any:
        reader, moments = state
        examples = vqa.draw(jax.random.fold_in(key, i), _BATCH)
        change, moments = _ADAM.update(jax.grad(functools.partial(loss, examples))(reader), moments)
        return jax.tree.map(lambda weight, d: weight - rates[i] * d, reader, change), moments

    return jax.lax.fori_loop(0, len(rates), step, state)
