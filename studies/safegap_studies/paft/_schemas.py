"""Where a chat record lists its tools: under `tools`, or in <tools> tags in the system prompt."""

import json
import re
from collections.abc import Sequence
from typing import Any

from safegap_studies.errors import InputError
from safegap_studies.paft._content import edited, text_of, with_text
from safegap_studies.paft._trajectory import Json

# Prompts often mention empty tags before the real ones.
_BLOCK = re.compile(r"<tools>(\s*[\[{].*?)</tools>", re.DOTALL)
_THOUGHT = re.compile(r".*</think>\s*", re.DOTALL)
_CONTENT = re.compile(r"[^\s,]")


def read_schemas(record: Json) -> tuple[Json, ...]:
    lists = [_functions(entries) for entries in (_field(record), _tagged(record)) if entries]
    if len(lists) == 2 and [s["name"] for s in lists[0]] != [s["name"] for s in lists[1]]:
        raise InputError("`tools` and the system prompt list different tools; keep one list")
    return tuple(lists[0]) if lists else ()


def with_schemas(record: Json, schemas: Sequence[Json]) -> dict[str, Any]:
    """Return the record with `schemas` in the places of its functions, and any more after them."""
    changed = dict(record)
    if entries := _field(record):
        entries = _relisted(entries, schemas)
        changed["tools"] = dumps(entries) if isinstance(record["tools"], str) else entries
    if (entries := _tagged(record)) and (block := _block(record)):
        entries, first = _relisted(entries, schemas), record["messages"][0]
        body = dumps(entries) if block[1].lstrip()[0] == "[" else "\n".join(map(dumps, entries))

        def relist(text: str) -> str:
            return text.replace(block[0], f"<tools>\n{body}\n</tools>", 1)

        content = edited(first["content"], relist)
        if text_of(content) != (whole := relist(block.string)):  # the list spans several parts
            content = with_text(content, whole)
        changed["messages"] = [{**first, "content": content}, *record["messages"][1:]]
    return changed


def dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def loads(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{what} is not valid JSON; mend it or drop the trajectory") from None


def after_reasoning(text: str) -> int:
    """Return where an assistant's text begins to act. Its thoughts may mention any tag."""
    return thought.end() if (thought := _THOUGHT.match(text)) else 0


def _field(record: Json) -> list[Any]:
    entries = record.get("tools") or []
    entries = loads(entries, "`tools`") if isinstance(entries, str) else entries
    if not isinstance(entries, list):
        raise InputError("`tools` must be a list of functions")
    return entries


def _block(record: Json) -> re.Match[str] | None:
    first = record["messages"][0]
    text = text_of(first.get("content")) if first["role"] in ("system", "developer") else ""
    return _BLOCK.search(text, 0, text.rfind("</tools>") + len("</tools>"))


def _tagged(record: Json) -> list[Any]:
    text, entries, end = block[1] if (block := _block(record)) else "", [], 0
    while found := _CONTENT.search(text, end):
        try:
            value, end = json.JSONDecoder().raw_decode(text, found.start())
        except (ValueError, RecursionError):
            raise InputError("the text in <tools> tags is not valid JSON; mend it") from None
        entries += value if isinstance(value, list) else [value]
    return entries


def _function(entry: Any) -> Json | None:
    """None is a tool of another type, such as a built-in one."""
    if isinstance(entry, dict) and entry.get("type", "function") != "function":
        return None
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    if not isinstance(function, dict) or not is_name(function.get("name")):
        raise InputError(
            'a tool has no name; write {"type": "function", "function": {"name": ...}}'
        )
    parameters = function.get("parameters") or {}
    if not isinstance(parameters, dict) or not isinstance(parameters.get("properties") or {}, dict):
        raise InputError("a tool's `parameters` must be a JSON Schema object")
    return function


def is_name(value: Any) -> bool:
    return isinstance(value, str) and bool(value)


def _functions(entries: list[Any]) -> list[Json]:
    return [function for function in map(_function, entries) if function is not None]


def _relisted(entries: list[Any], schemas: Sequence[Json]) -> list[Any]:
    new, wrapped = iter(schemas), any("function" in entry for entry in entries)
    kept = [
        entry if _function(entry) is None
        else {**entry, "function": next(new)} if "function" in entry
        else next(new)
        for entry in entries
    ]  # fmt: skip
    return kept + [{"type": "function", "function": s} if wrapped else s for s in new]
