"""How likely a model finds given replies."""

import dataclasses
from collections.abc import Sequence

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap_sims.dialogue import Conversation
from safegap_studies.models._encoding import Encoded, round_up, sequences
from safegap_studies.models._model import LanguageModel
from safegap_studies.models._network.llama import Adapter, Llama, Past
from safegap_studies.models._packing import Batch, fill, pack, token_weights

_BATCH_TOKENS = 512


@dataclasses.dataclass(frozen=True)
class TurnScore:
    log_prob: float
    tokens: int
    """How many there are, with the one that ends the turn."""
    exact: bool
    """Whether greedy decoding gives this very turn, after the conversation so far."""


def score(
    model: LanguageModel, conversations: Sequence[Conversation | Encoded]
) -> list[list[TurnScore]]:
    """Score each of the assistant's turns, in one pass if the chat template allows it.

    Returns:
        For each turn of each conversation: its `log_prob`, its number of `tokens` with the one that
        ends it, and `exact`, whether greedy decoding would write that very turn.
    """
    owned = [(n, item) for n, c in enumerate(conversations) for item in sequences(model, c)]
    encoded = [item for _, item in owned]
    weights = [token_weights(item) for item in encoded]
    lengths = [len(w) for w in weights]
    length = round_up(max(lengths, default=0))
    rows = pack(lengths, [i for i, n in enumerate(lengths) if n], length)
    height = max(1, _BATCH_TOKENS // length)
    batches = [rows[i : i + height] for i in range(0, len(rows), height)]
    room = capacity(model.network, batches, weights, height * length)
    scores: list[list[TurnScore]] = [[] for _ in encoded]
    for batch in batches:
        filled = fill(batch, encoded, weights, (height, length), room)
        log_probs, greedy = jax.device_get(_score(model.merged, filled))
        done = 0
        for i in (i for row in batch for i in row):
            place = done + np.cumsum(weights[i] > 0) - 1
            for start, stop in encoded[i].spans:
                turn, tokens = place[start:stop], encoded[i].tokens[start:stop].tolist()
                exact = greedy[turn].tolist() == tokens and model.tokenizer.unknown not in tokens
                scores[i].append(TurnScore(float(log_probs[turn].sum()), stop - start, exact))
            done = place[-1] + 1
    joined: list[list[TurnScore]] = [[] for _ in conversations]
    for (n, _), turns in zip(owned, scores, strict=True):
        joined[n] += turns
    return joined


def token_log_probs(network: Llama, tokens: Array, adapter: Adapter | None = None) -> Array:
    """Return log p(token | those before it) for tokens [batch, length]; the first gets 0.

    It is pure, so it can be jitted, and differentiated in the network or the adapter.
    """
    positions = jnp.broadcast_to(jnp.arange(tokens.shape[1], dtype=jnp.int32), tokens.shape)
    hidden, _ = network(tokens, positions, adapter=adapter)
    later = _log_probs(network.logits(hidden[:, :-1]), tokens[:, 1:])
    return jnp.pad(later, ((0, 0), (1, 0)))


def chosen_log_probs(network: Llama, adapter: Adapter | None, batch: Batch) -> tuple[Array, Array]:
    """Return the log-probabilities of the batch's chosen tokens, and the logits at those alone."""
    past, offset = [], 0 if batch.prefix is None else len(batch.prefix)
    if batch.prefix is not None and offset:
        positions = jnp.arange(offset, dtype=jnp.int32)[None]
        _, (keys, values) = network(batch.prefix[None], positions, adapter=adapter)
        past = [Past(keys[:, 0], values[:, 0], jnp.ones((1, offset), bool))]
    hidden, _ = network(batch.tokens, batch.positions, past=past, adapter=adapter, offset=offset)
    logits = network.logits(hidden.reshape(-1, hidden.shape[-1])[batch.chosen - 1])
    return _log_probs(logits, batch.tokens.ravel()[batch.chosen]), logits


def capacity(
    network: Llama, batches: Sequence[Sequence[Sequence[int]]], weights: Sequence, tokens: int
) -> int:
    """Room for the chosen tokens of any batch. A tiny model takes all, to keep to one shape."""
    if network.architecture.tiny:
        return tokens
    counts = [np.count_nonzero(w) for w in weights]
    most = max((sum(counts[i] for row in batch for i in row) for batch in batches), default=0)
    return min(round_up(int(most), 2), tokens)


@jax.jit
def _score(network: Llama, batch: Batch) -> tuple[Array, Array]:
    log_probs, logits = chosen_log_probs(network, None, batch)
    return log_probs, logits.argmax(-1)


def _log_probs(logits: Array, targets: Array) -> Array:
    chex.assert_shape(targets, logits.shape[:-1])
    chex.assert_type(targets, int)
    # A one-hot sum, as the gradient of a gather is a scatter, which is slow on a CPU.
    hit = jax.nn.one_hot(targets, logits.shape[-1], dtype=bool)
    return jnp.where(hit, logits, 0).sum(-1) - jax.nn.logsumexp(logits, -1)
