"""Slow answers, kept on disk under a hash of the question and of the code that answers it."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from safegap.internal import cache_folder

Arrays = dict[str, np.ndarray]
"""Named arrays, with a problem in each row."""

_BLOCK = 50  # problems to a file, so that a run on part of a suite reuses the whole one's answers


def folder() -> Path:
    path = cache_folder() / "accuracy"
    path.mkdir(parents=True, exist_ok=True)
    return path


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:32]


def rows(arrays: Arrays, chosen: np.ndarray | slice) -> Arrays:
    return {name: x[chosen] for name, x in arrays.items()}


def joined(blocks: list[Arrays]) -> Arrays:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def remembered(key: str, function: Callable[[Arrays], Arrays], problems: Arrays) -> Arrays:
    """Return `function(problems)`, where `key` names the function and its version."""
    blocks = []
    for start in range(0, len(problems["A"]), _BLOCK):
        block = rows(problems, slice(start, start + _BLOCK))
        parts = [f"{name}{x.shape}".encode() + x.tobytes() for name, x in block.items()]
        path = folder() / f"{digest([key.encode(), *parts])}.npz"
        if not path.exists():
            answers = function(block)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                np.savez(file, allow_pickle=False, **answers)
            os.replace(file.name, path)
        with np.load(path) as saved:
            blocks.append(dict(saved))
    return joined(blocks)
