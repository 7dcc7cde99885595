"""A language model: a network, its tokenizer, and perhaps an adapter."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import jax
import numpy as np

from safegap_sims.dialogue import Conversation
from safegap_studies.errors import InputError
from safegap_studies.models._defaults import TINY
from safegap_studies.models._network.architecture import Architecture
from safegap_studies.models._network.initial import new_network
from safegap_studies.models._network.llama import Adapter, Llama
from safegap_studies.models._words import WordTokenizer


class ContextError(InputError):
    """A conversation is longer than the model can read."""


class Tokenizer(Protocol):
    stops: frozenset[int]
    unknown: int | None

    def conversation(self, messages: Conversation) -> tuple[list[int], list[tuple[int, int]]]:
        """The tokens, and the span of each of the assistant's turns, with its end token."""
        ...

    def prompt(self, messages: Conversation) -> list[int]:
        """The tokens that the assistant's next turn follows."""
        ...

    def decode(self, tokens: Sequence[int]) -> str: ...


@dataclasses.dataclass(frozen=True, eq=False)
class LanguageModel:
    """What `load_model`, `tiny_model` and `finetune` return."""

    name: str
    network: Llama = dataclasses.field(repr=False)
    tokenizer: Tokenizer = dataclasses.field(repr=False)
    adapter: Adapter | None = dataclasses.field(default=None, repr=False)
    losses: tuple[float, ...] = dataclasses.field(default=(), repr=False)
    """The mean loss of each update of the fine-tuning that made this model."""

    @property
    def size(self) -> int:
        """The number of weights, without the adapter's."""
        return self.network.architecture.size

    @functools.cached_property
    def merged(self) -> Llama:
        """The network with the adapter added in, so that all students share compiled code."""
        return self.network if self.adapter is None else self.network.merged(self.adapter)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the weights, the adapter's included."""
        scale = [] if self.adapter is None else [np.array([self.adapter.alpha])]
        return digest([*jax.tree.leaves((self.network, self.adapter)), *scale])

    def require_room(self, tokens: int) -> None:
        if tokens > (context := self.network.architecture.context):
            raise ContextError(
                f"{self.name}: reads at most {context:,} tokens, and a conversation needs "
                f"{tokens:,}; shorten it"
            )


def tiny_model(
    words: Iterable[str], seed: int, *, width: int = 64, layers: int = 3, heads: int = 2
) -> LanguageModel:
    """Return an untrained model that reads and writes `words`, split at whitespace.

    It reads any other word as `<unk>`, and a turn that holds one is never `exact`. A message costs
    its words and one token for its role; the assistant's costs one more.

    Returns:
        A `LanguageModel`, of about 140,000 weights with 200 words and the default sizes.
    """
    if min(width, layers, heads) < 1 or width % (2 * heads):
        raise InputError(
            "width, layers and heads must be positive, and width a multiple of twice the heads; "
            f"they are {width}, {layers} and {heads}"
        )
    tokenizer = WordTokenizer(words)
    architecture = Architecture(
        vocabulary=len(tokenizer.words),
        width=width,
        layers=layers,
        heads=heads,
        kv_heads=heads,
        head_width=width // heads,
        mlp_width=2 * width,
        context=8192,
        biased=("q", "k", "v"),
    )
    network = new_network(architecture, np.random.default_rng(seed), copying=True)
    return LanguageModel(TINY, network, tokenizer)


def digest(arrays: Iterable[Any]) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(str(array.shape).encode())
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()
