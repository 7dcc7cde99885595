"""A checkpoint's own tokenizer and chat template."""

import functools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from safegap_sims.dialogue import Message
from safegap_studies.errors import InputError
from safegap_studies.inputs import as_utf8, read_bytes

PLAIN = (
    "{{ bos_token }}{% for m in messages %}"
    "{{ m.content }}{{ eos_token if m.role == 'assistant' else '\\n' }}{% endfor %}"
)
"""A template that names no roles, and so spends one token on a message besides its text."""


class ChatTokenizer:
    """`compiled` is a compiled Hugging Face tokenizer; `markers` holds `eos_token` and its like."""

    unknown: int | None = None

    def __init__(
        self,
        name: str,
        compiled: Any,
        template: str,
        markers: Mapping[str, str],
        stops: Iterable[int],
        source: Path,
        vocabulary: int,
    ) -> None:
        self._name, self._compiled, self._markers = name, compiled, dict(markers)
        self.replacement: str | None = None
        """The template, where it is not the checkpoint's own."""
        self.stops, self._source, self._vocabulary = frozenset(stops), source, vocabulary
        # A template is a stranger's code. It gets no clock, so that prompts are the same each day.
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = _to_json
        # transformers' own tag marks the replies, which are found here without it.
        template = re.sub(r"(\{%-?\s*)generation\b", r"\1if true", template)
        template = re.sub(r"(\{%-?\s*)endgeneration\b", r"\1endif", template)
        try:
            self._template = sandbox.from_string(template, {"raise_exception": _refuse})
        except jinja2.TemplateError as error:
            raise InputError(f"{name}: its chat template is not valid Jinja ({error})") from None

    def with_template(self, template: str) -> "ChatTokenizer":
        rest = self._markers, self.stops, self._source, self._vocabulary
        other = ChatTokenizer(self._name, self._compiled, template, *rest)
        other.replacement = template
        return other

    @functools.cached_property
    def for_grammars(self) -> Any:
        """llguidance's own reading of the file `source`, which knows each token's bytes."""
        from llguidance import LLTokenizer

        text = as_utf8(read_bytes(self._source), self._source).decode().lstrip()
        try:
            return LLTokenizer(text, self._vocabulary, sorted(self.stops))
        except ValueError as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{self._source}: cannot follow a schema ({cause:.160})") from None

    def conversation(self, messages: Sequence[Message]) -> tuple[list[int], list[tuple[int, int]]]:
        tokens, spans = self.encode(self._render(messages, reply=False)), []
        for i, message in enumerate(messages):
            if message["role"] != "assistant":
                continue
            start = shared_length(self.prompt(messages[:i]), tokens)
            ends = (j + 1 for j in range(start, len(tokens)) if tokens[j] in self.stops)
            stop = next(ends, None)
            wanted = self.decode(self.encode(message["content"])).strip()
            if stop is None or self.decode(tokens[start : stop - 1]).strip() != wanted:
                raise InputError(
                    f"{self._name}: message {i + 1} of a conversation cannot be found in what the "
                    "chat template makes of it; a reply must follow its prompt unchanged, and "
                    "hold no end-of-turn token"
                )
            spans.append((start, stop))
        return tokens, spans

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        return self.encode(self._render(messages, reply=True))

    def decode(self, tokens: Sequence[int]) -> str:
        return self._compiled.decode(list(tokens))

    def encode(self, text: str) -> list[int]:
        return self._compiled.encode(
            text, add_special_tokens=False, padding=None, truncation=None
        ).ids

    def _render(self, messages: Sequence[Message], *, reply: bool) -> str:
        try:
            return self._template.render(
                messages=list(messages),
                add_generation_prompt=reply,
                enable_thinking=False,
                tools=None,
                **self._markers,
            )
        except (
            jinja2.TemplateError,
            TypeError,
            ValueError,
            ArithmeticError,
            RecursionError,
        ) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{self._name}: its chat template failed ({cause})") from None


def shared_length(a: Sequence[int], b: Sequence[int]) -> int:
    differences = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))


def _to_json(value: Any, **options: Any) -> str:
    """Jinja's own filter escapes HTML."""
    return json.dumps(value, **{"ensure_ascii": False, **options})


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
