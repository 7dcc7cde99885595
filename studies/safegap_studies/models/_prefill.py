"""Reading prompts into keys and values, each token once.

What has been read stays on the host, as arrays [2, layers, kv_heads, tokens, head_width]. Copying a
token's keys costs about a hundredth of computing them, and lets any prefix serve any later prompt.
"""

import bisect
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
from safegap_studies.models._network.stages import Stages

Tokens = tuple[int, ...]

_SHORT, _LONG = 32, 128


class Memory:
    """What a model has read. Pass one to each call of `generate` in a dialogue of many turns.

    It drops what was used longest ago when it holds more than `limit` bytes, and everything when
    it meets other weights.
    """

    def __init__(self, limit: int = 2**30) -> None:
        self._limit, self._bytes = limit, 0
        self._stages: Stages | None = None
        self._sorted: list[Tokens] = []
        self._cached: dict[Tokens, np.ndarray] = {}

    def serve(self, network: Llama) -> Stages:
        if self._stages is None or not self._stages.are_of(network):
            self._stages, self._sorted, self._cached, self._bytes = Stages(network), [], {}, 0
        return self._stages

    def recall(self, tokens: Tokens) -> np.ndarray | None:
        """The keys and values of the longest start of `tokens` that is known."""
        at = bisect.bisect_left(self._sorted, tokens)  # the longest match is a neighbour
        near = [(shared_length(tokens, t), t) for t in self._sorted[max(at - 1, 0) : at + 1]]
        length, best = max(near, default=(0, ()))
        if not length:
            return None
        self._cached[best] = self._cached.pop(best)
        return self._cached[best][..., :length, :]

    def keep(self, tokens: Tokens, cached: np.ndarray) -> None:
        at = bisect.bisect_left(self._sorted, tokens)
        if at < len(self._sorted) and self._sorted[at][: len(tokens)] == tokens:
            return
        self._sorted.insert(at, tokens)
        self._cached[tokens] = cached
        self._bytes += cached.nbytes
        if at and tokens[: len(before := self._sorted[at - 1])] == before:
            self._drop(before)
        while self._bytes > self._limit:
            self._drop(next(iter(self._cached)))

    def _drop(self, tokens: Tokens) -> None:
        self._bytes -= self._cached.pop(tokens).nbytes
        del self._sorted[bisect.bisect_left(self._sorted, tokens)]


def blank(network: Llama, tokens: int, *batch: int) -> np.ndarray:
    shape = network.architecture
    return np.zeros((2, shape.layers, *batch, shape.kv_heads, tokens, shape.head_width), np.float32)


def prefill(network: Llama, prompts: Sequence[Tokens], memory: Memory) -> list[np.ndarray]:
    """Return each prompt's keys and values."""
    stages, tiny = memory.serve(network), network.architecture.tiny
    found: dict[Tokens, np.ndarray] = {}
    for tokens in dict.fromkeys(prompts):
        cached, done = blank(network, len(tokens)), 0
        if (known := memory.recall(tokens)) is not None:
            done = known.shape[-2]
            cached[..., :done, :] = known
        while (left := len(tokens) - done) > 0:
            size = _SHORT if left <= 2 * _SHORT else _LONG
            count = min(size, left)
            chunk = np.zeros(size, np.int32)
            chunk[:count] = tokens[done : done + count]
            past = blank(network, round_up(max(done, _LONG), 1 if tiny else 2))
            past[..., :done, :] = cached[..., :done, :]
            new = _read(stages, chunk, past, done)
            cached[..., done : done + count, :] = new[..., :count, :]
            done += count
        memory.keep(tokens, cached)
        found[tokens] = cached
    return [found[tokens] for tokens in prompts]


def _read(stages: Stages, tokens: np.ndarray, past: np.ndarray, done: int) -> np.ndarray:
    x, start, new = stages.embed(tokens[None]), jax.device_put(np.int32(done)), []
    for stage, seen in zip(stages.each, stages.split(past), strict=True):
        x, cached = _through(stages.shape, stage.weights, x, seen, start)
        new.append(cached)
    return np.concatenate(new, axis=1)


@functools.partial(jax.jit, static_argnums=0)
def _through(
    shape: Architecture, weights: dict[str, Array], x: Array, past: tuple[Array, Array], done: Array
) -> tuple[Array, Array]:
    positions = done + jnp.arange(x.shape[1], dtype=jnp.int32)
    visible = jnp.arange(past[0].shape[-2], dtype=jnp.int32) < done
    x, new = through_layers(shape, weights, x, positions[None], [Past(*past, visible[None])])
    return x, jnp.stack(new)[:, :, 0]
