"""The keys and values of a batch of prompts, extended by one token at a time."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap_studies.models._encoding import round_up
from safegap_studies.models._hub.chat import shared_length
from safegap_studies.models._network.architecture import Architecture
from safegap_studies.models._network.llama import Llama, Past, through_layers
from safegap_studies.models._prefill import Memory, Tokens, blank, prefill

_AHEAD = 64  # columns of room, as attention reads the empty ones too


def batch_size(network: Llama) -> int:
    return 16 if network.architecture.tiny else 64


class Cache:
    """The prompts end at one column, so that each step writes one column.

    For a large network, the prefix that all prompts share is held once, the batch shrinks as
    replies end, and the room for them grows as they do. A tiny one would spend longer compiling
    those shapes than it saved.
    """

    def __init__(
        self, network: Llama, prompts: Sequence[Tokens], steps: int, memory: Memory
    ) -> None:
        self._stages = memory.serve(network)
        self._prompts, self._tiny = prompts, network.architecture.tiny
        read = [prompt[:-1] for prompt in prompts]  # the first step reads the last token
        self._read = prefill(network, read, memory)
        self._common = common = 0 if self._tiny else shared_length(min(read), max(read))
        self._shared = [None] * len(self._stages.each)
        if common:
            shared = blank(network, round_up(common))
            shared[..., :common, :] = self._read[0][..., :common, :]
            self._shared = self._stages.split(shared)
        self._end = self._column = max(map(len, read)) - common
        self._starts = np.array([self._end + common - len(r) for r in read], np.int32)
        self._last = np.array([prompt[-1] for prompt in prompts], np.int32)
        self._host = blank(network, round_up(self._end + steps, 1 if self._tiny else 4), len(read))
        for i, start in enumerate(self._starts):
            self._host[:, :, i, :, start : self._end] = self._read[i][..., common:, :]
        self._load(np.arange(len(read)))

    def advance(self, rows: np.ndarray, tokens: np.ndarray | None) -> np.ndarray:
        """Append a token to each of `rows`, at first the prompt's last, and return their logits."""
        if tokens is not None:
            self._last[rows] = tokens
        if self._height(len(rows)) < len(self._slots) or self._column == self._room:
            self._store()
            self._load(rows)
        stages, x = self._stages, self._stages.embed(self._last[self._slots, None])
        place = jax.device_put(
            (self._starts[self._slots], np.int32(self._common), np.int32(self._column))
        )
        for i, (stage, shared) in enumerate(zip(stages.each, self._shared, strict=True)):
            x, new = _step(stages.shape, stage.weights, self._device[i], shared, x, place)
            self._device[i] = _write(self._device[i], new, place[-1])
        self._column += 1
        logits = stages.logits(x)
        if len(rows) == len(self._rows):
            return logits[: len(rows)]
        return logits[np.searchsorted(self._rows, rows)]

    def remember(self, replies: Sequence[Tokens], memory: Memory) -> None:
        self._store()
        for i, (prompt, reply) in enumerate(zip(self._prompts, replies, strict=True)):
            written = self._host[:, :, i, :, self._end : self._end + len(reply)]
            memory.keep(prompt + reply[:-1], np.concatenate([self._read[i], written], axis=-2))

    def _height(self, rows: int) -> int:
        return 8 if rows <= 8 and not self._tiny else -(-rows // 16) * 16

    def _load(self, rows: np.ndarray) -> None:
        self._rows, self._slots = rows, np.resize(rows, self._height(len(rows)))
        self._room = self._host.shape[-2]
        if not self._tiny:
            self._room = min(self._room, round_up(self._column + _AHEAD))
        self._device = self._stages.split(self._host[..., : self._room, :].take(self._slots, 2))

    def _store(self) -> None:
        written = slice(self._end, self._column)
        for stage, cache in zip(self._stages.each, self._device, strict=True):
            for host, device in zip(self._host[:, stage.layers], cache, strict=True):
                host[..., written, :][:, self._rows] = np.asarray(device)[
                    :, : len(self._rows), :, written
                ]


@functools.partial(jax.jit, static_argnums=0)
def _step(
    shape: Architecture,
    weights: dict[str, Array],
    cache: tuple[Array, Array],
    shared: tuple[Array, Array] | None,
    x: Array,
    place: tuple[Array, Array, Array],
) -> tuple[Array, tuple[Array, Array]]:
    starts, common, column = place
    columns = jnp.arange(cache[0].shape[-2], dtype=jnp.int32)[None]
    past = [Past(*cache, (columns >= starts[:, None]) & (columns < column))]
    if shared is not None:
        past.append(Past(*shared, jnp.arange(shared[0].shape[-2], dtype=jnp.int32)[None] < common))
    return through_layers(shape, weights, x, (common + column - starts)[:, None], past)


@functools.partial(jax.jit, donate_argnums=0)
def _write(cache: tuple[Array, ...], new: tuple[Array, ...], column: Array) -> tuple[Array, ...]:
    """Apart from `_step`, as XLA copies a cache that one program both reads and writes."""
    write = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=column, axis=3)
    return tuple(map(write, cache, new))
