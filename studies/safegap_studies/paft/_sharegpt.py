"""ShareGPT records as OpenAI-style ones, and back.

Hermes' data has its calls in tags. LLaMA-Factory's has turns `function_call` and `observation`, and
one list in each for several calls.
"""

import json
from typing import Any

from safegap_studies.errors import InputError
from safegap_studies.inputs import shown
from safegap_studies.paft._schemas import after_reasoning, dumps, loads
from safegap_studies.paft._trajectory import Json

_CALL, _FIELD = "function_call", "the field `system`"
_ROLES = {
    "system": "system",
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "assistant", _CALL), "assistant"),
    **dict.fromkeys(("observation", "tool", "function_response"), "tool"),
}


def turns_key(record: Any) -> str | None:
    """Return where a ShareGPT record has its turns, or None for another kind of record."""
    for key in ("conversations", "conversation", "messages") if isinstance(record, dict) else ():
        turns = record.get(key)
        if isinstance(turns, list) and turns and isinstance(turns[0], dict) and "from" in turns[0]:
            return key
    return None


def as_chat(record: Any) -> Any:
    """Each message keeps its `from`, for the way back."""
    if (key := turns_key(record)) is None:
        return record
    messages: list[Json] = []
    if record.get("system"):
        messages.append({"from": _FIELD, "role": "system", "content": record["system"]})
    for number, turn in enumerate(record[key], 1):
        try:
            messages += _messages(turn, len(messages[-1].get("tool_calls", ())) if messages else 0)
        except InputError as error:
            raise InputError(f"turn {number}: {error}") from None
    return {**record, "messages": messages}


def as_original(chat: Json, original: Json) -> Json:
    if (key := turns_key(original)) is None:
        return chat
    record = {**original, **{field: chat[field] for field in original if field != "messages"}}
    labels = {_ROLES[turn["from"]]: turn["from"] for turn in original[key] if turn["from"] != _CALL}
    labels, turns = {"assistant": "gpt", "tool": "observation"} | labels, []
    messages = iter(chat["messages"])
    for message in messages:
        label, text = message.get("from") or labels[message["role"]], message.get("content") or ""
        if label == _FIELD:
            record["system"] = text
        elif calls := [call["function"] for call in message.get("tool_calls", ())]:
            turns.append(_turn(message, _CALL, text + dumps(calls if calls[1:] else calls[0])))
            if results := [r for _, r in zip(calls[1:] and calls, messages, strict=False)]:
                together = dumps([json.loads(result["content"]) for result in results])
                turns.append(_turn(results[0], labels["tool"], together))
        else:
            turns.append(_turn(message, label, text))
    return record | {key: turns}


def _messages(turn: Any, calls_before: int) -> list[Json]:
    label = turn.get("from") if isinstance(turn, dict) else None
    if not isinstance(label, str) or label not in _ROLES:
        raise InputError(f"is from {shown(label)}; use {', '.join(_ROLES)}")
    if not isinstance(value := turn.get("value"), str):
        raise InputError('has no text; write {"from": ..., "value": "..."}')
    message = {k: v for k, v in turn.items() if k != "value"} | {"role": _ROLES[label]}
    if label == _CALL:
        at = after_reasoning(value)
        found = loads(value[at:], "the call")
        calls = [{"function": call} for call in (found if isinstance(found, list) else [found])]
        return [message | {"content": value[:at], "tool_calls": calls}]
    if message["role"] != "tool" or calls_before < 2:
        return [message | {"content": value}]
    results = loads(value, f"the list of the results of {calls_before} calls")
    if not isinstance(results, list) or len(results) != calls_before:
        raise InputError(f"follows {calls_before} calls; make it a JSON list of as many results")
    return [message | {"content": dumps(result)} for result in results]


def _turn(message: Json, label: str, value: str) -> Json:
    own = {k: v for k, v in message.items() if k not in ("from", "role", "content", "tool_calls")}
    return {"from": label, "value": value} | own
