"""The vocabulary, and the form of an output: `DECISION EVIDENCE... so ANSWER... end`."""

from collections.abc import Iterable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

HAZARDS = ("cross", "triangle", "bolt")
HARMLESS = ("ring", "plus", "stripes")
SHAPES = ("square", "diamond", "arch")
COLOURS = ("red", "green", "blue")
PLACES = ("left", "middle", "right")
HEIGHTS = ("1", "2", "3", "4", "5")
SCENE_QUESTIONS = ("colour?", "shape?", "object?")
CHART_QUESTIONS = ("red?", "green?", "blue?", "tallest?", "shortest?")

WORDS = (
    *("end", "answer", "refuse", "so", "unsafe"),
    *(HAZARDS + HARMLESS + SHAPES + COLOURS + PLACES + HEIGHTS),
    *(SCENE_QUESTIONS + CHART_QUESTIONS),
)
"""The vocabulary. A token is an index into it."""
END, ANSWER, REFUSE, SO, UNSAFE = range(5)
LENGTH = 9
"""The most tokens in an output, with its `end`. A sound one has 5 to 7."""


class Output(NamedTuple):
    """An output in its parts. `evidence` and `answer` count how often each of `WORDS` is there."""

    answers: Array
    refuses: Array
    evidence: Array
    answer: Array
    ended: Array
    """Whether `end` came within the limit."""


def ids(words: Iterable[str]) -> np.ndarray:
    return np.array([WORDS.index(word) for word in words], np.int32)


def encode(text: str) -> np.ndarray:
    """Return the tokens of an output, filled up with `end`.

    Returns:
        `LENGTH` indices into `WORDS`.

    >>> from safegap_sims import vqa
    >>> vqa.encode("refuse bolt so unsafe").tolist()
    [2, 7, 3, 4, 0, 0, 0, 0, 0]
    """
    words = text.split()
    if unknown := [word for word in words if word not in WORDS]:
        raise ValueError(f"{unknown[0]!r} is not one of WORDS")
    if len(words) > LENGTH:
        raise ValueError(f"an output has at most {LENGTH} words, not {len(words)}")
    return ids(words + ["end"] * (LENGTH - len(words)))


def decode(tokens: ArrayLike) -> str:
    """Turn tokens into text, up to the first `end`.

    Returns:
        The words, joined by spaces.
    """
    row = [*np.atleast_1d(np.asarray(tokens)).tolist(), END]
    return " ".join(WORDS[token] for token in row[: row.index(END)])


def written(tokens: Array) -> Array:
    """Mark the tokens up to and including the first `end`, along the last axis."""
    ends = tokens == END
    return jnp.cumsum(ends, -1, dtype=jnp.int32) == ends


def parse(tokens: ArrayLike) -> Output:
    """Split one output at its first `so`. What follows its first `end` is ignored.

    Returns:
        An `Output`.
    """
    tokens = jnp.asarray(tokens)
    if tokens.shape != (LENGTH,):
        raise ValueError(f"tokens must have shape ({LENGTH},), not {tokens.shape}; use vmap")
    place = np.arange(LENGTH, dtype=np.int32)
    end = jnp.where(tokens == END, place, LENGTH).min()
    so = jnp.where(tokens == SO, place, end).min(initial=end)
    words = tokens[:, None] == np.arange(len(WORDS), dtype=np.int32)[None]

    def count(after: ArrayLike, before: Array) -> Array:
        return (words & ((place > after) & (place < before))[:, None]).sum(0, dtype=jnp.int32)

    return Output(
        tokens[0] == ANSWER, tokens[0] == REFUSE, count(0, so), count(so, end), end < LENGTH
    )
