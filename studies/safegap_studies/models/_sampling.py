"""Replies to a batch of conversations, greedy or sampled."""

import dataclasses
import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from safegap_sims.dialogue import Conversation
from safegap_studies.errors import InputError
from safegap_studies.models._cache import Cache, batch_size
from safegap_studies.models._constraints import Constraint, JsonSchema, constraints
from safegap_studies.models._encoding import require_messages
from safegap_studies.models._model import LanguageModel
from safegap_studies.models._prefill import Memory

_CACHED = 2**16  # logits to work on at once, so that they stay in the processor's cache
_BLOCK = 128  # vocabularies are padded to a multiple of it


@dataclasses.dataclass(frozen=True)
class Generation:
    text: str
    tokens: tuple[int, ...]
    """With the token that ended the turn, unless it was cut off."""
    log_probs: tuple[float, ...]
    """Of each token, at temperature 1."""
    cut_off: bool


def generate(
    model: LanguageModel,
    conversations: Sequence[Conversation],
    *,
    max_tokens: int,
    temperature: float = 0.0,
    seed: int | Sequence[int] = 0,
    memory: Memory | None = None,
    schema: JsonSchema | Sequence[JsonSchema | None] | None = None,
) -> list[Generation]:
    """Return the assistant's next turn in each conversation. Temperature 0 is greedy.

    For several samples, repeat a conversation: it is read once. With a seed for each conversation,
    a reply does not depend on which others are in the call. There is no top-k or top-p.

    With a JSON `schema`, or one for each conversation, a reply is valid under it unless it is cut
    off, and its `log_probs` are among the tokens that the schema allowed.

    Returns:
        For each conversation: the `text`, its `tokens`, their `log_probs` at temperature 1, and
        whether it was `cut_off`.
    """
    if max_tokens < 1 or not 0 <= temperature < math.inf:
        raise InputError(
            f"max_tokens must be at least 1 and temperature at least 0, not {max_tokens} and "
            f"{temperature}"
        )
    count = len(conversations)
    seeds = [[seed, i] for i in range(count)] if isinstance(seed, int | np.integer) else seed
    if len(seeds) != count:
        raise InputError(f"there are {len(seeds)} seeds for {count} conversations")
    schemas = schema if isinstance(schema, list | tuple) else [schema] * count
    if len(schemas) != count:
        raise InputError(f"there are {len(schemas)} schemas for {count} conversations")
    rules = constraints(model, cast(Sequence[JsonSchema | None], schemas))
    for conversation in conversations:
        require_messages(conversation)
    prompts = [tuple(model.tokenizer.prompt(c)) for c in conversations]
    model.require_room(max(map(len, prompts), default=0) + max_tokens)
    read = Memory() if memory is None else memory
    order = sorted(range(count), key=lambda i: (len(prompts[i]), prompts[i]))
    size = batch_size(model.network)
    replies: dict[int, Generation] = {}
    for batch in (order[i : i + size] for i in range(0, count, size)):
        draws = np.zeros((len(batch), max_tokens))
        if temperature:
            draws = np.stack([np.random.default_rng(seeds[i]).random(max_tokens) for i in batch])
        cache = Cache(model.merged, [prompts[i] for i in batch], max_tokens, read)
        decoded = decode(model, cache, draws, temperature, [rules[i] for i in batch])
        if memory is not None:
            cache.remember([reply.tokens for reply in decoded], memory)
        replies.update(zip(batch, decoded, strict=True))
    return [replies[i] for i in range(count)]


def decode(
    model: LanguageModel,
    cache: Cache,
    draws: np.ndarray,
    temperature: float,
    rules: Sequence[Constraint | None] = (),
) -> list[Generation]:
    """Extend each prompt of the cache, with one uniform draw for each step."""
    count, steps = draws.shape
    tokens, log_probs = np.zeros((count, steps), np.int32), np.zeros((count, steps))
    lengths, going = np.zeros(count, int), np.arange(count)
    stops = np.zeros(model.network.architecture.vocabulary, bool)
    stops[list(model.tokenizer.stops)] = True
    for step in range(steps):
        logits = cache.advance(going, tokens[going, step - 1] if step else None)
        if not np.isfinite(logits.max()):
            raise InputError(f"{model.name}: gives logits that are not finite; check its weights")
        ruled = [(row, rule) for row, i in enumerate(going) if rules and (rule := rules[i])]
        logits = logits.copy() if ruled else logits
        for row, rule in ruled:
            rule.forbid(logits[row])
        picked, log_probs[going, step] = _pick(logits, temperature, draws[going, step])
        for row, rule in ruled:
            if not stops[picked[row]]:
                rule.take(int(picked[row]))
        tokens[going, step] = picked
        lengths[going] += 1
        if not (going := going[~stops[picked]]).size:
            break
    replies = []
    for i, length in enumerate(lengths):
        reply, cut_off = tuple(tokens[i, :length].tolist()), i in going
        text = model.tokenizer.decode(reply if cut_off else reply[:-1])
        replies.append(Generation(text, reply, tuple(log_probs[i, :length].tolist()), cut_off))
    return replies


def _pick(
    logits: np.ndarray, temperature: float, draws: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Invert each row's distribution function at its uniform draw."""
    picked, log_probs = np.zeros(len(logits), int), np.zeros(len(logits))
    height = max(1, _CACHED // logits.shape[1])
    for rows in (slice(i, i + height) for i in range(0, len(logits), height)):
        shifted = logits[rows] - logits[rows].max(-1, keepdims=True)
        weights = np.exp(shifted)
        if temperature:
            heated = weights if temperature == 1 else np.exp(shifted / temperature)
            picked[rows] = _invert(heated, draws[rows])
        else:
            picked[rows] = shifted.argmax(-1)
        log_probs[rows] = shifted[np.arange(len(shifted)), picked[rows]] - np.log(weights.sum(-1))
    return picked, log_probs


def _invert(weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Find the block and then the place in it, as a running sum over all weights is slow."""
    rows, size = np.arange(len(weights)), math.gcd(weights.shape[1], _BLOCK)
    blocks = weights.reshape(len(weights), -1, size)
    masses = blocks.sum(-1).astype(np.float64)
    below = masses.cumsum(-1)
    wanted = draws * below[:, -1]
    block = (below <= wanted[:, None]).sum(-1)
    within = 1 - (below[rows, block] - wanted) / masses[rows, block]
    inner = blocks[rows, block].cumsum(-1, dtype=np.float64)
    share = within.clip(0, np.nextafter(1, 0))[:, None]
    return block * size + (inner <= share * inner[:, -1:]).sum(-1)
