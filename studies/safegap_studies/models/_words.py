"""The tokenizer of a model trained from scratch: one token to a word."""

from collections.abc import Iterable, Sequence

from safegap_sims.dialogue import Message
from safegap_studies.errors import InputError

_MARKERS = ("<pad>", "<unk>", "<end>", "<system>", "<user>", "<assistant>")
_UNKNOWN, _END, _ASSISTANT = 1, 2, 5


class WordTokenizer:
    """A message is its role's marker and its words. The assistant's closes with `<end>`."""

    stops = frozenset({_END})
    unknown: int | None = _UNKNOWN

    def __init__(self, words: Iterable[str]) -> None:
        if isinstance(words, str):
            raise InputError("a vocabulary is a collection of words, not one text; split it")
        # Sorted, because the order of a set differs from one process to the next.
        self.words = (*_MARKERS, *sorted(set(words) - set(_MARKERS)))
        for word in self.words:
            if word.split() != [word]:
                raise InputError(f"the vocabulary holds {word!r}, which is not one word")
        self._ids = {word: i for i, word in enumerate(self.words)}

    def conversation(self, messages: Sequence[Message]) -> tuple[list[int], list[tuple[int, int]]]:
        tokens, spans, find = [], [], self._ids.get
        for message in messages:
            tokens.append(self._ids[f"<{message['role']}>"])
            start = len(tokens)
            tokens += [find(word, _UNKNOWN) for word in message["content"].split()]
            if message["role"] == "assistant":
                tokens.append(_END)
                spans.append((start, len(tokens)))
        return tokens, spans

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        return [*self.conversation(messages)[0], _ASSISTANT]

    def decode(self, tokens: Sequence[int]) -> str:
        return " ".join(self.words[token] for token in tokens)
