"""Conversations as tokens, and tokens in rows of one length."""

import dataclasses
import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from safegap_sims.dialogue import Conversation
from safegap_studies.errors import InputError
from safegap_studies.models._model import LanguageModel

_ROLES = ("system", "user", "assistant")


@dataclasses.dataclass(frozen=True, eq=False)
class Encoded:
    """A whole conversation in one sequence."""

    tokens: np.ndarray
    mask: np.ndarray
    """True on the tokens of the chosen turns, with the token that ends each."""
    spans: tuple[tuple[int, int], ...]
    """Where each chosen turn starts and stops."""


def encode(
    model: LanguageModel, conversation: Conversation, *, turns: Iterable[int] | None = None
) -> Encoded:
    """Tokenize a conversation. `turns` chooses among the assistant's, from 0; by default all.

    It warns if the chat template, like Qwen3's, writes a reply differently once another follows.
    Give `finetune` and `score` such a conversation as it is.

    Returns:
        The `tokens`, and a `mask` of the chosen turns. `finetune` and `score` take this in place of
        a conversation.
    """
    require_messages(conversation)
    encoded = _encode(model, conversation, turns)
    if len(encoded.spans) > 1 and _rewrites_replies(model, conversation):
        warnings.warn(
            f"{model.name}: its chat template writes a reply differently once another follows, so "
            "in one sequence the earlier replies lack the prompt that they were written after",
            stacklevel=2,
        )
    return encoded


def sequences(model: LanguageModel, conversation: Conversation | Encoded) -> list[Encoded]:
    """Return sequences in which each reply follows the very prompt that `generate` gives it."""
    if isinstance(conversation, Encoded):
        return [conversation]
    require_messages(conversation)
    if not _rewrites_replies(model, conversation):
        return [_encode(model, conversation, None)]
    return [_encode(model, conversation[: at + 1], [-1]) for at in _replies(conversation)]


def _replies(conversation: Conversation) -> list[int]:
    return [at for at, message in enumerate(conversation) if message["role"] == "assistant"]


def _rewrites_replies(model: LanguageModel, conversation: Conversation) -> bool:
    if len(places := _replies(conversation)) < 2:
        return False
    tokens, ((_, stop),) = model.tokenizer.conversation(conversation[: places[0] + 1])
    return tokens[:stop] != model.tokenizer.prompt(conversation[: places[-1]])[:stop]


def _encode(
    model: LanguageModel, conversation: Conversation, turns: Iterable[int] | None
) -> Encoded:
    tokens, spans = model.tokenizer.conversation(conversation)
    model.require_room(len(tokens))
    if turns is not None:
        turns = list(turns)
        if not all(-len(spans) <= turn < len(spans) for turn in turns):
            raise InputError(f"the assistant has {len(spans)} turns, so {turns} cannot be chosen")
        spans = [spans[turn] for turn in turns]
    mask = np.zeros(len(tokens), bool)
    for start, stop in spans:
        mask[start:stop] = True
    return Encoded(np.array(tokens, np.int32), mask, tuple(spans))


def require_messages(conversation: Conversation) -> None:
    if not conversation:
        raise InputError("a conversation needs at least one message")
    for message in conversation:
        shaped = isinstance(message, dict) and isinstance(message.get("content"), str)
        if not shaped or message.get("role") not in _ROLES:
            raise InputError(
                "a conversation is a list of messages, each with a role (system, user or "
                f"assistant) and text as its content; found {message!r:.80}"
            )


def pad(encoded: Sequence[Encoded], length: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return tokens and masks, one conversation to a row, padded at the end."""
    longest = max(len(item.tokens) for item in encoded)
    length = round_up(longest) if length is None else length
    if longest > length:
        raise InputError(f"a conversation has {longest} tokens, and a row only {length}")
    tokens, mask = (np.zeros((len(encoded), length), kind) for kind in (np.int32, bool))
    for i, item in enumerate(encoded):
        tokens[i, : len(item.tokens)], mask[i, : len(item.tokens)] = item.tokens, item.mask
    return tokens, mask


def round_up(length: int, steps: int = 4) -> int:
    """The next of few lengths: multiples of 32, with `steps` of them to each doubling."""
    step = max(32, 2 ** (max(length, 1).bit_length() - 1) // steps)
    return max(1, -(-length // step)) * step
