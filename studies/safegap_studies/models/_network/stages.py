"""A network cut into runs of layers, for reading and decoding with one compiled call to each.

On a CPU, XLA copies each layer's weights and cached keys out of a scan before it uses them, which
is a fifth of a decoding step, and half of one at 1,400 tokens. So there each layer of a large
network is a stage of its own, whose arrays are views of the stacked ones. All share one program.
"""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from safegap_studies.models._network.architecture import Architecture
from safegap_studies.models._network.llama import Llama, logits


class Stage(NamedTuple):
    layers: slice
    weights: dict[str, Array]


class Stages:
    def __init__(self, network: Llama) -> None:
        self.shape, self._leaves = network.architecture, jax.tree.leaves(network)
        embedding = network.embedding.get_value()
        self._embedding = np.asarray(embedding)
        self._norm = network.norm.get_value()
        self._head = embedding if network.head is None else network.head.get_value()
        stacked = {name: weight.get_value() for name, weight in network.layers.items()}
        self.each = [Stage(slice(None), stacked)]
        if jax.default_backend() == "cpu" and not self.shape.tiny:
            cuts = [slice(i, i + 1) for i in range(self.shape.layers)]
            views = [{name: np.asarray(x)[cut] for name, x in stacked.items()} for cut in cuts]
            self.each = list(map(Stage, cuts, jax.device_put(views, may_alias=True)))

    def are_of(self, network: Llama) -> bool:
        return list(map(id, jax.tree.leaves(network))) == list(map(id, self._leaves))

    def embed(self, tokens: np.ndarray) -> Array:
        return jax.device_put(self._embedding[tokens])

    def split(self, cached: np.ndarray) -> list[tuple[Array, Array]]:
        """Give each stage its keys and values, from [2, layers, ...]."""
        return jax.device_put([tuple(cached[:, stage.layers]) for stage in self.each])

    def logits(self, hidden: Array) -> np.ndarray:
        """Take [rows, 1, width] to [rows, vocabulary]."""
        return np.asarray(_logits(self.shape, self._norm, self._head, hidden))


@functools.partial(jax.jit, static_argnums=0)
def _logits(shape: Architecture, norm: Array, head: Array, hidden: Array) -> Array:
    return logits(shape, norm, head, hidden[:, 0])
