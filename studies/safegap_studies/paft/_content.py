"""A message's content, which is text or a list of parts. Parts other than text are left alone."""

from collections.abc import Callable, Sequence
from typing import Any

from safegap_studies.paft._trajectory import Json


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if _is_text(part))
    return content if isinstance(content, str) else ""


def edited(content: Any, edit: Callable[[str], str]) -> Any:
    if isinstance(content, list):
        return [
            {**part, "text": edit(part["text"])} if _is_text(part) else part for part in content
        ]
    return edit(content) if isinstance(content, str) else content


def with_text(content: Any, text: str) -> Any:
    """Put the text in the first part of text, and drop the others."""
    if not isinstance(content, list):
        return text
    first = next((i for i, part in enumerate(content) if _is_text(part)), len(content))
    rest = [part for part in content[first:] if not _is_text(part)]
    old = content[first] if first < len(content) else {"type": "text"}
    return [*content[:first], {**old, "text": text}, *rest]


def in_style_of(originals: Sequence[Json], messages: Sequence[Json]) -> list[Json]:
    """Write text as a part for each role that always has parts: Arrow needs one type a column."""
    roles: dict[str, set[type]] = {}
    for message in originals:
        if message.get("content") is not None:
            roles.setdefault(message["role"], set()).add(type(message["content"]))
    usual = set[type]().union(*roles.values())
    return [
        {**m, "content": with_text([], m["content"])}
        if isinstance(m.get("content"), str) and roles.get(m["role"], usual) == {list}
        else m
        for m in messages
    ]


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)
