"""Compiled code and verdicts, kept on disk. A cache that cannot be written only costs time."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from safegap._cache import cache_folder


def folder() -> Path:
    return cache_folder() / "cuda"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def kept(name: str, make: Callable[[], bytes]) -> bytes:
    with contextlib.suppress(OSError):
        return (folder() / name).read_bytes()
    made = make()
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)  # what is in it gets executed
        with tempfile.NamedTemporaryFile(dir=folder(), delete=False) as file:
            file.write(made)
        os.replace(file.name, folder() / name)
    return made
