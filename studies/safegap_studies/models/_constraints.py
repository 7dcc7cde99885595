"""Decoding under JSON schemas. llguidance says which tokens can still lead to a valid reply."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from safegap_studies.errors import InputError
from safegap_studies.models._hub.chat import ChatTokenizer
from safegap_studies.models._model import LanguageModel

JsonSchema = Mapping[str, Any]

# As `json.dumps` writes. Given free whitespace, a small model can fill its whole reply with it.
_LAYOUT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Constraint:
    """One reply's progress through its schema."""

    def __init__(self, matcher: Any) -> None:
        self._matcher = matcher

    def forbid(self, logits: np.ndarray) -> None:
        """Set the logits of the tokens that may not come next to −∞, in place."""
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        self._require_sound()
        allowed = np.unpackbits(bits, count=len(logits), bitorder="little")
        np.copyto(logits, -np.inf, where=allowed == 0)

    def take(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._require_sound()

    def _require_sound(self) -> None:
        if self._matcher.is_error():
            raise _refusal(self._matcher.get_error())


def constraints(
    model: LanguageModel, schemas: Sequence[JsonSchema | None]
) -> list[Constraint | None]:
    """Start a constraint for each schema. One that cannot be followed is refused here."""
    if all(schema is None for schema in schemas):
        return [None] * len(schemas)
    if not isinstance(tokenizer := model.tokenizer, ChatTokenizer):
        raise InputError(f"{model.name}: writes whole words, not JSON; give it no schema")
    from llguidance import LLMatcher

    def start(schema: JsonSchema) -> Constraint:
        if not isinstance(schema, Mapping):
            raise InputError(f"a schema is a dictionary, not {schema!r:.60}")
        try:
            text = json.dumps(dict(schema), allow_nan=False)
            grammar = LLMatcher.grammar_from_json_schema(text, defaults=_LAYOUT)
        except (TypeError, ValueError, RecursionError) as error:
            raise _refusal(str(error)) from None
        if (matcher := LLMatcher(tokenizer.for_grammars, grammar, log_level=0)).is_error():
            raise _refusal(matcher.get_error())
        return Constraint(matcher)

    return [None if schema is None else start(schema) for schema in schemas]


def _refusal(cause: str) -> InputError:
    return InputError(f"a reply cannot follow its schema ({' '.join(cause.split()):.200})")
