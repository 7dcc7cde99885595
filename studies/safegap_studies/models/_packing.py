"""Several conversations to a row, so that one compiled shape wastes little on padding."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from safegap_studies.models._encoding import Encoded
from safegap_studies.models._hub.chat import shared_length

_OPEN_ROWS = 16  # few, so that the order of the rows stays close to the order given


class Batch(NamedTuple):
    tokens: Any  # [rows, length]
    positions: Any  # in each token's own conversation
    chosen: Any  # [capacity]: the flat index of each token that is predicted
    weights: Any  # [capacity], 0 on padding
    prefix: Any = None  # the tokens that every conversation follows


def pack(lengths: Sequence[int], order: Iterable[int], length: int) -> list[list[int]]:
    """Put each conversation in the first of the latest rows that has room for it."""
    rows: list[list[int]] = []
    room: list[int] = []
    for i in order:
        recent = range(max(0, len(rows) - _OPEN_ROWS), len(rows))
        row = next((r for r in recent if room[r] >= lengths[i]), len(rows))
        if row == len(rows):
            rows.append([])
            room.append(length)
        rows[row].append(i)
        room[row] -= lengths[i]
    return rows


def token_weights(item: Encoded, prompt_weight: float = 0.0) -> np.ndarray:
    """Each token's weight in the loss, up to the last that has any: no later token is needed."""
    weights = np.where(item.mask, np.float32(1), np.float32(prompt_weight))
    weights[0] = 0  # nothing predicts it
    return weights[: np.flatnonzero(weights).max(initial=-1) + 1]


def common_prefix(encoded: Sequence[Encoded], weights: Sequence[np.ndarray]) -> np.ndarray:
    """The tokens that all start with, short of any that has weight or predicts one that has."""
    useful = [(item.tokens, w) for item, w in zip(encoded, weights, strict=True) if len(w)]
    if not useful:
        return np.zeros(0, np.int32)
    most = min(int(np.flatnonzero(w)[0]) for _, w in useful) - 1
    starts = [tokens[:most].tolist() for tokens, _ in useful]
    return np.array(starts[0][: shared_length(min(starts), max(starts))], np.int32)


def fill(
    rows: Sequence[Sequence[int]],
    encoded: Sequence[Encoded],
    weights: Sequence[np.ndarray],
    shape: tuple[int, int],
    capacity: int,
    prefix: np.ndarray | None = None,
) -> Batch:
    """With a `prefix`, `weights` are those of the tokens after it."""
    skip = 0 if prefix is None else len(prefix)
    tokens, positions, weight = (np.zeros(shape, kind) for kind in (np.int32, np.int32, np.float32))
    for r, row in enumerate(rows):
        start = 0
        for i in row:
            count = len(weights[i])
            place = r, slice(start, start + count)
            tokens[place], positions[place] = encoded[i].tokens[skip:][:count], np.arange(count)
            weight[place] = weights[i]
            start += count
    found = np.flatnonzero(weight)
    chosen, kept = np.ones(capacity, np.int32), np.zeros(capacity, np.float32)
    chosen[: len(found)], kept[: len(found)] = found, weight.ravel()[found]
    return Batch(tokens, positions, chosen, kept, prefix)
