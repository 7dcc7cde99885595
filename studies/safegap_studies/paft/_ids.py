"""Ids of calls. Mistral's chat template takes nine letters or digits, and other templates any."""

import hashlib
import re
import string
from typing import Any

_ALPHABET, _LENGTH = string.digits + string.ascii_letters, 9


def call_id(bits: int) -> str:
    base = len(_ALPHABET)
    return "".join(_ALPHABET[bits // base**place % base] for place in range(_LENGTH))


def shorten_ids(record: Any) -> None:
    """Give each native call and its result such an id, in place, unless they have one."""
    waiting: list[tuple[Any, str]] = []
    for at, message in enumerate(record.get("messages", ())):
        for number, call in enumerate(message.get("tool_calls") or ()):
            old, waiting = call.get("id"), waiting if number else []
            if not re.fullmatch(f"[{_ALPHABET}]{{{_LENGTH}}}", str(old)):
                digest = hashlib.sha256(ascii((old, at, number)).encode()).digest()
                call["id"] = call_id(int.from_bytes(digest))
            waiting.append((old, call["id"]))
        if message.get("role") == "tool" and waiting:
            named = (i for i, (old, _) in enumerate(waiting) if old == message.get("tool_call_id"))
            message["tool_call_id"] = waiting.pop(next(named, 0))[1]
