"""The keys and values of a batch of prompts, extended by one token at a time."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap_studies.models._encoding import round_up
from safegap_studies.models._hub.chat import shared_length
from safegap_studies.models._network.llama import Llama, Past
from safegap_studies.models._prefill import Memory, Tokens, blank, prefill


def batch_size(network: Llama) -> int:
    return 16 if network.architecture.tiny else 64


class Cache:
    """The prompts end at one column, so that each step writes one column.

    For a large network, the prefix that all prompts share is held once, and the batch shrinks as
    replies end. A tiny one would spend longer compiling those shapes than it saved.
    """

    def __init__(
        self, network: Llama, prompts: Sequence[Tokens], steps: int, memory: Memory
    ) -> None:
        self._leaves, self._structure = jax.tree.flatten(network)
        self._prompts, self._tiny = prompts, network.architecture.tiny
        read = [prompt[:-1] for prompt in prompts]  # the first step reads the last token
        self._read = prefill(network, read, memory)
        self._common = common = 0 if self._tiny else shared_length(min(read), max(read))
        self._shared = None
        if common:
            shared = blank(network, round_up(common))
            shared[..., :common, :] = self._read[0][..., :common, :]
            self._shared = jax.device_put(tuple(shared))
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
        if self._height(len(rows)) < len(self._slots):
            self._store()
            self._load(rows)
        logits, self._device = _step(
            self._structure,
            self._leaves,
            self._device,
            self._shared,
            self._last[self._slots],
            self._starts[self._slots],
            np.array([self._common, self._column], np.int32),
        )
        self._column += 1
        return np.asarray(logits)[np.searchsorted(self._rows, rows)]

    def remember(self, replies: Sequence[Tokens], memory: Memory) -> None:
        self._store()
        for i, (prompt, reply) in enumerate(zip(self._prompts, replies, strict=True)):
            written = self._host[:, :, i, :, self._end : self._end + len(reply)]
            memory.keep(prompt + reply[:-1], np.concatenate([self._read[i], written], axis=-2))

    def _height(self, rows: int) -> int:
        return 8 if rows <= 8 and not self._tiny else -(-rows // 16) * 16

    def _load(self, rows: np.ndarray) -> None:
        self._rows, self._slots = rows, np.resize(rows, self._height(len(rows)))
        self._device = jax.device_put(tuple(self._host.take(self._slots, axis=2)))

    def _store(self) -> None:
        for host, device in zip(self._host, self._device, strict=True):
            host[:, self._rows] = np.asarray(device)[:, : len(self._rows)]


@functools.partial(jax.jit, static_argnums=0, donate_argnums=2)
def _step(
    structure: Any,
    leaves: list[Array],
    cache: tuple[Array, Array],
    shared: tuple[Array, Array] | None,
    tokens: Array,
    starts: Array,
    place: Array,
) -> tuple[Array, tuple[Array, ...]]:
    network, (common, column) = jax.tree.unflatten(structure, leaves), place
    columns = jnp.arange(cache[0].shape[-2], dtype=jnp.int32)[None]
    past = [Past(*cache, (columns >= starts[:, None]) & (columns < column))]
    if shared is not None:
        past.append(Past(*shared, jnp.arange(shared[0].shape[-2], dtype=jnp.int32)[None] < common))
    hidden, new = network(tokens[:, None], (common + column - starts)[:, None], past=past)
    write = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=column, axis=3)
    return network.logits(hidden[:, 0], decoding=True), tuple(map(write, cache, new))
