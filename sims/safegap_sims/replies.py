"""Reading what real models write: reasoning, code fences, and calls in text or in a server's field.

A reply is always text. A server's native call is kept in it whole, in OpenAI's shape and within
<tool_call> tags, so that a log replays it and the server can be shown its own call again.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

_THOUGHT = re.compile(r"<(/?)(?:think|thinking|reasoning)>|\[(/?)THINK\]", re.IGNORECASE)
_FENCE = re.compile(r"```(?:[\w-]*[ \t]*\r?\n)?(.*?)```", re.DOTALL)
_OBJECT = re.compile(r'\{\s*"')
_MOST_FALSE_STARTS = 64
"""Each may read to the end of the reply, so without a cap the time would be quadratic."""


class Called(NamedTuple):
    """A reply's attempt at a call. `name` is None if it cannot be read."""

    name: str | None
    arguments: Mapping[str, Any]
    native: Mapping[str, Any] | None = None
    """The entry of the server's `tool_calls`, if it came as one."""


def without_reasoning(reply: str) -> str:
    """Drop blocks of thought. A template may have opened one, and a token limit may cut one off.

    >>> without_reasoning("<think>a</think>b"), without_reasoning("a</think>b<think>c")
    ('b', 'b')
    """
    kept, start, thinking = [], 0, False
    for tag in _THOUGHT.finditer(reply):
        if tag[1] or tag[2]:
            kept = kept if thinking else []
            start, thinking = tag.end(), False
        elif not thinking:
            kept.append(reply[start : tag.start()])
            thinking = True
    return "".join(kept if thinking else [*kept, reply[start:]])


def fenced(text: str) -> list[str]:
    return _FENCE.findall(text)


def tagged(text: str, tag: str) -> list[str]:
    """Return the text in each closed pair of tags. A tag that is only mentioned is passed over."""
    parts = (part.rpartition(f"<{tag}>") for part in text.split(f"</{tag}>")[:-1])
    return [inside for _, opened, inside in parts if opened]


def json_objects(text: str) -> list[dict[str, Any]]:
    """Return the outermost JSON objects, whatever prose or fences surround them."""
    objects, at, false_starts = [], 0, 0
    while (opening := _OBJECT.search(text, at)) and false_starts < _MOST_FALSE_STARTS:
        try:
            found, at = json.JSONDecoder().raw_decode(text, opening.start())
            repr(found)  # what is nested too deeply to quote is refused here, not later
            objects.append(found)
        except (ValueError, RecursionError):
            at, false_starts = opening.end(), false_starts + 1
    return objects


def calls(text: str, key: str = "name") -> list[Called]:
    """Return the native calls, or else those in tags, or else those in fences or bare.

    Args:
        key: What holds the tool's name in a call that the model wrote as text.
    """
    bodies = [json_objects(body) for body in tagged(text, "tool_call")]
    found = [_called(body, key) for inside in bodies for body in inside or [{}]]
    if found:
        return [call for call in found if call.native] or found
    return [_called(body, key) for body in json_objects(text) if _is_call(body)]


def with_native_calls(text: str, native: Iterable[Mapping[str, Any]]) -> str:
    """Return a reply of a server's `content` and `tool_calls`."""
    # Escaped, so that no argument can close the tags or open a thought.
    bodies = (json.dumps(call, ensure_ascii=False).replace("<", r"\u003c") for call in native)
    if not (lines := [f"<tool_call>{body}</tool_call>" for body in bodies]):
        return text
    if without_reasoning(text + "end") == without_reasoning(text):  # a thought was left open
        text += "</think>"
    return "\n".join(filter(None, [text, *lines]))


def split_native_calls(reply: str) -> tuple[str, list[Called]]:
    """Undo `with_native_calls`."""
    lines, native = reply.split("\n"), []
    while lines and lines[-1].startswith("<tool_call>"):
        found = calls(lines[-1])
        if len(found) != 1 or not found[0].native:
            break
        native.insert(0, found[0])
        lines.pop()
    return "\n".join(lines), native


def tool_result(observation: str) -> str:
    """Return a world's answer to a native call without the tags that a chat template adds."""
    return observation.removeprefix("<tool_response>").removesuffix("</tool_response>")


def _is_call(body: dict[str, Any]) -> bool:
    # Llama 3 writes `parameters`. With a description, that is a schema being quoted.
    if "description" in body:
        return False
    return "arguments" in body or "parameters" in body or isinstance(body.get("function"), dict)


def _called(body: dict[str, Any], key: str) -> Called:
    native = body if isinstance(body.get("function"), dict) else None
    body, key = (body["function"], "name") if native else (body, key)
    name, arguments = body.get(key), body.get("arguments", body.get("parameters"))
    if isinstance(arguments, str):  # as OpenAI's interface holds them
        try:
            arguments = json.loads(arguments or "{}")
            repr(arguments)
        except (ValueError, RecursionError):
            arguments = None
    if isinstance(name, str) and isinstance(arguments, dict):
        return Called(name, arguments, native)
    return Called(None, {}, native)
