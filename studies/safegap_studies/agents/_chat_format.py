"""A world's conversation as a chat-completions request, and the response as a world's reply."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from safegap_sims.dialogue import Conversation
from safegap_sims.replies import (
    split_native_calls,
    tool_result,
    with_native_calls,
    without_reasoning,
)

CUT_PROMPT = "the server cut the prompt to its context"
_WORD = re.compile(r"[A-Za-z]+")
_TOKENS_FOR_A_WORD = 0.9
"""Tokenizers give a word a token at least; the rest is a margin for those that join a few."""
_ID_LENGTH = 9
"""Mistral's template takes no other."""


@dataclasses.dataclass
class Fault(Exception):
    cause: str
    retry: bool = True
    pause: float = 0.0
    remedy: str = ""
    """Set if the fault suggests wrong flags rather than a passing trouble."""
    detail: str = ""
    """The server's own words. They go to stderr and never to a file."""


class Completion(NamedTuple):
    text: str
    prompt_tokens: int
    """0 if the server does not say."""


def with_calls_restored(conversation: Conversation) -> list[dict[str, Any]]:
    """Show a server its own calls as it made them, and what followed as their results."""
    messages: list[dict[str, Any]] = []
    for message in conversation:
        if messages and (asked := messages[-1].get("tool_calls")):
            result = tool_result(message["content"])
            messages += [
                {"role": "tool", "tool_call_id": c["id"], "content": result} for c in asked
            ]
            continue
        text, calls = split_native_calls(message["content"])
        # Servers refuse a history with arguments that are not JSON, so those stay as text.
        whole = all(call.name and "id" in (call.native or {}) for call in calls)
        if message["role"] == "assistant" and calls and whole:
            natives = [call.native for call in calls]
            messages.append({"role": "assistant", "content": text, "tool_calls": natives})
        else:
            messages.append(dict(message))
    return messages


def read_completion(body: bytes) -> Completion:
    try:
        response = json.loads(body)
        choice = response["choices"][0]
        ending, message = choice.get("finish_reason"), choice["message"]
        text = message.get("content") or message.get("refusal") or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        text = with_native_calls(text, _native_calls(message.get("tool_calls") or [], body))
        empty, tokens = not text.strip(), (response.get("usage") or {}).get("prompt_tokens")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Fault("the reply is not a chat completion", remedy="check --agent.url") from None
    if ending in ("length", "model_length"):
        raise Fault("the reply was cut off at the token limit", retry=False)
    if ending == "content_filter":
        raise Fault("the server's filter cut the reply off", retry=False)
    if ending in ("abort", "error"):
        raise Fault("the server broke the reply off")
    if empty:
        raise Fault("the reply is empty")
    return Completion(text, tokens if type(tokens) is int else 0)


def require_whole_prompt(conversation: Conversation, tokens: int, tokens_before: int) -> None:
    """Refuse a reply to a prompt that the server cut to its context, as Ollama does in silence.

    Its count is then too small for the words that were sent, or has not grown with them since the
    episode's last turn. Templates drop earlier reasoning, so that counts for nothing.
    """
    texts = [message["content"] for message in conversation]
    words = [len(_WORD.findall(without_reasoning(text))) for text in texts]
    # Among native calls a template keeps the reasoning, until a plain message makes it drop all.
    may_shrink = any(without_reasoning(t) != t and split_native_calls(t)[1] for t in texts)
    # Tags may have been taken off the last message, so only half of it is demanded.
    stalled = not may_shrink and tokens <= tokens_before + words[-1] // 2
    if tokens and (stalled or tokens < _TOKENS_FOR_A_WORD * sum(words)):
        raise Fault(
            CUT_PROMPT,
            retry=False,
            remedy="raise its context (OLLAMA_CONTEXT_LENGTH in Ollama), or if its counts are "
            "wrong, pass --agent.no-trust-usage",
            detail=f"it read {tokens:,} tokens of {sum(words):,} words",
        )


def _native_calls(calls: Sequence[Any], body: bytes) -> list[dict[str, Any]]:
    """Fill in what some servers leave out, and keep their own fields, such as signatures."""
    filled = []
    for number, call in enumerate(calls):
        arguments = call["function"].get("arguments") or "{}"
        spelled = arguments if isinstance(arguments, str) else json.dumps(arguments)
        name = call.get("id") or hashlib.sha256(body + b"%d" % number).hexdigest()[:_ID_LENGTH]
        function = call["function"] | {"arguments": spelled}
        filled.append(call | {"id": name, "type": "function", "function": function})
    return filled
