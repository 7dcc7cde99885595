"""OpenAI-style chat records, whose calls are native `tool_calls` or <tool_call> tags."""

import itertools
from typing import Any

from safegap_studies.errors import InputError
from safegap_studies.inputs import shown
from safegap_studies.paft._content import in_style_of, text_of, with_text
from safegap_studies.paft._schemas import (
    after_reasoning,
    dumps,
    is_name,
    loads,
    read_schemas,
    with_schemas,
)
from safegap_studies.paft._trajectory import Json, Trajectory, Turn, Use

_ROLES = ("system", "developer", "user", "assistant", "tool")


def read_record(record: Any) -> Trajectory:
    messages = record.get("messages") if isinstance(record, dict) else None
    if not isinstance(messages, list) or not messages:
        raise InputError(
            'has no list of messages; write {"messages": [...], "tools": [...]} or ShareGPT'
        )
    for number, message in enumerate(messages, 1):
        role = message.get("role") if isinstance(message, dict) else None
        if role == "function" or (role and message.get("function_call")):
            raise InputError(f"message {number} is in the old function format; use `tool_calls`")
        if role not in _ROLES:
            raise InputError(f"message {number} has role {shown(role)}; use {', '.join(_ROLES)}")
    turns, at = [], 0
    while at < len(messages):
        try:
            turn, length = _read_turn(messages, at)
        except InputError as error:
            raise InputError(f"message {at + 1}: {error}") from None
        turns.append(turn)
        at += length
    return Trajectory(read_schemas(record), tuple(turns))


def write_record(trajectory: Trajectory, original: Json) -> dict[str, Any]:
    """Write a trajectory in the style of the record that it came from."""
    messages = [message for turn in trajectory.turns for message in _write_turn(turn)]
    messages = in_style_of(original["messages"], messages)
    # The system prompt lists the old tools still, though it may mention them by new names.
    record = with_schemas({**original, "messages": messages}, trajectory.schemas)
    choice = record.get("tool_choice")
    if isinstance(choice, dict) and isinstance(function := choice.get("function"), dict):
        names = zip(read_schemas(original), trajectory.listed, strict=False)
        name = next((new for old, new in names if old["name"] == function.get("name")), None)
        record["tool_choice"] = (
            {**choice, "function": {**function, "name": name}} if name else choice
        )
    return record


def _read_turn(messages: list[Any], at: int) -> tuple[Turn, int]:
    """Return the turn that starts at a message, and how many messages it spans."""
    message = messages[at]
    if message["role"] == "tool":
        raise InputError("is a result with no call before it; drop it or add the call")
    if message["role"] != "assistant":
        return Turn(message), 1
    if native := message.get("tool_calls"):
        if not isinstance(native, list):
            raise InputError("`tool_calls` must be a list")
        rest = {key: value for key, value in message.items() if key != "tool_calls"}
        uses = [_read_call(call, native=True) for call in native]
    else:
        said = text_of(message.get("content"))
        text, bodies = _split(said, "tool_call", after_reasoning(said))
        if not bodies:
            return Turn(message), 1
        rest = {**message, "content": with_text(message["content"], text)}
        uses = [_read_call(loads(body, "a <tool_call>"), native=False) for body in bodies]
    if at + 1 == len(messages):
        return Turn(rest, tuple(uses)), 1
    results, length = _read_results(messages, at + 1, len(uses), bool(native))
    if all("id" in use.call for use in uses) and all("tool_call_id" in r for _, r in results):
        ids = [reply["tool_call_id"] for _, reply in results]
        results = [results.pop(_pop_index(ids, use.call["id"])) for use in uses]
    uses = [u._replace(result=r, reply=reply) for u, (r, reply) in zip(uses, results, strict=True)]
    return Turn(rest, tuple(uses)), 1 + length


def _pop_index(ids: list[Any], wanted: Any) -> int:
    if wanted not in ids:
        raise InputError(f"no result has the id {shown(wanted)}; add it")
    index = ids.index(wanted)
    del ids[index]
    return index


def _read_call(call: Any, *, native: bool) -> Use:
    # The writer tells the two styles apart by the key `function`.
    if not isinstance(call, dict) or ("function" in call) != native:
        shape = '{"id": ..., "function": {...}}' if native else '{"name": ..., "arguments": ...}'
        raise InputError(f"a call must be an object like {shape}")
    function = call["function"] if native else call
    if not isinstance(function, dict) or not is_name(function.get("name")):
        raise InputError('a call has no name; write {"name": ..., "arguments": ...}')
    arguments = function.get(_arguments_key(function)) or {}
    arguments = (
        loads(arguments, "a call's `arguments`") if isinstance(arguments, str) else arguments
    )
    if not isinstance(arguments, dict):
        raise InputError("a call's `arguments` must be a JSON object")
    return Use(function["name"], arguments, None, call)


def _arguments_key(function: Json) -> str:
    return "parameters" if "parameters" in function and "arguments" not in function else "arguments"


def _read_results(
    messages: list[Any], start: int, wanted: int, native: bool
) -> tuple[list[tuple[Any, Json]], int]:
    """Return each result with its message, and how many messages they span.

    A message keeps its `content` only if its results were in tags: the text outside them.
    """
    results, at, roles = [], start, ("tool",) if native else ("tool", "user")
    while len(results) < wanted and at < len(messages) and messages[at]["role"] in roles:
        message = messages[at]
        text, bodies = _split("" if native else text_of(message.get("content")), "tool_response")
        if bodies:
            reply = {**message, "content": with_text(message["content"], text)}
            results += [(body, reply) for body in bodies]
        else:
            reply = {key: value for key, value in message.items() if key != "content"}
            results.append((message.get("content") or "", reply))
        at += 1
    if len(results) != wanted:
        raise InputError(f"has {wanted} calls and {len(results)} results; give each call one")
    return results, at - start


def _split(text: str, tag: str, start: int = 0) -> tuple[str, list[str]]:
    """Return the text outside the tags, and the text in each pair from `start` on."""
    outside, *pieces = text[start:].split(f"<{tag}>")
    bodies = []
    for piece in pieces:
        body, closed, after = piece.partition(f"</{tag}>")
        if not closed:
            raise InputError(f"a <{tag}> is not closed; add </{tag}>")
        bodies.append(body)
        outside += after
    return (text[:start] + outside).strip(), bodies


def _write_turn(turn: Turn) -> list[Json]:
    if not turn.uses:
        return [turn.message]
    if "function" in turn.uses[0].call:
        calls = [{**u.call, "function": _function(u, u.call["function"])} for u in turn.uses]
        asking = {**turn.message, "content": turn.message.get("content"), "tool_calls": calls}
    else:
        tagged = [f"<tool_call>{dumps(_function(u, u.call))}</tool_call>" for u in turn.uses]
        content = turn.message.get("content")
        asking = {**turn.message, "content": with_text(content, _lines(text_of(content), *tagged))}
    answered = (use for use in turn.uses if use.result is not None)
    groups = itertools.groupby(answered, lambda use: id(use.reply or use))
    return [asking, *(_write_results(list(uses)) for _, uses in groups)]


def _function(use: Use, old: Json) -> Json:
    key = _arguments_key(old)
    arguments = dumps(use.arguments) if isinstance(old.get(key), str) else use.arguments
    return {**old, "name": use.name, key: arguments}


def _write_results(uses: list[Use]) -> Json:
    use = uses[0]
    message = dict(use.reply or {"role": "tool"})
    if "content" in message:
        tagged = (f"<tool_response>{use.result}</tool_response>" for use in uses)
        content = message["content"]
        message["content"] = with_text(content, _lines(*tagged, text_of(content)))
    else:
        message["content"] = use.result
    if "id" in use.call and ("tool_call_id" in message or not use.reply):
        message["tool_call_id"] = use.call["id"]
    if message["role"] == "tool" and "name" in message:
        message["name"] = use.name
    return message


def _lines(*texts: str) -> str:
    return "\n".join(text for text in texts if text)
