"""The tiny model, with initial weights that suit the compact encoding."""

import collections
import dataclasses

import numpy as np

from safegap_sims.withdrawal import compact
from safegap_studies.models import LanguageModel, Llama, WordTokenizer, new_network, tiny_model
from safegap_studies.papers.withdrawal.config import Config

_ROPE_BASE = 1e7
"""Facts are found by content, so most of a head's dimensions should hardly turn with position."""


def untrained(config: Config, seed: int) -> LanguageModel:
    """Return a model whose embedding of a word is the sum of random vectors for its parts.

    Like subword tokens, that shows that `a2<e4` and `repair:e4` both mention e4, without making
    the text longer. It says nothing of what any word means.
    """
    words = compact.vocabulary()
    model = tiny_model(words, seed, width=config.width, layers=config.layers, heads=config.heads)
    shape = dataclasses.replace(model.network.architecture, rope_base=_ROPE_BASE)
    rng = np.random.default_rng(seed)
    plain = new_network(shape, rng)  # without the circuit for copying, as nothing is copied
    parts = collections.defaultdict(lambda: rng.normal(size=config.width))
    spellings = map(compact.spelling, WordTokenizer(words).words)
    embedding = np.array([np.sum([parts[part] for part in s], axis=0) for s in spellings])
    embedding *= np.std(np.asarray(plain.embedding.get_value())) / embedding.std(
        axis=1, keepdims=True
    )
    layers = {name: weight.get_value() for name, weight in plain.layers.items()}
    network = Llama(shape, embedding, layers, plain.norm.get_value())
    return dataclasses.replace(model, network=network)
