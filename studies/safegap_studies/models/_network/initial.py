"""Weights to start training from."""

from collections.abc import Sequence

import numpy as np

from safegap_studies.models._network.architecture import Architecture
from safegap_studies.models._network.llama import Adapter, Llama

_EMBEDDING = 0.5  # the size of an embedding's entries
_FAST = 0.04  # radians a position: faster pairs tell positions apart, slower ones carry content


def new_network(shape: Architecture, rng: np.random.Generator, *, copying: bool = False) -> Llama:
    """Random weights. `copying` needs biases on q and k, and a key head for each query head."""
    layers = {}
    for name, size in shape.layer_shapes().items():
        stacked = (shape.layers, *size)
        if len(size) == 2:
            scale = 0.1 if name in ("o", "down") else 1.0
            layers[name] = rng.normal(0, scale * size[1] ** -0.5, stacked)
        else:
            layers[name] = np.full(stacked, float(name.endswith("norm")))
    if copying:
        _wire_for_copying(layers, shape, rng)
    embedding = rng.normal(0, _EMBEDDING, (shape.vocabulary, shape.width))
    return Llama(shape, embedding, layers, np.full(shape.width, 2 * shape.width**-0.5))


def _wire_for_copying(
    layers: dict[str, np.ndarray], shape: Architecture, rng: np.random.Generator
) -> None:
    """Start from a rough induction circuit, which random weights are very slow to find.

    The first layer's heads look one and two tokens back. Later heads look for a place where the
    current token came just before, and pass on what they find there. It favours no word.
    """
    size, frequencies = shape.head_width, shape.frequencies()
    fast = frequencies > _FAST
    heads = [slice(h * size, (h + 1) * size) for h in range(shape.heads)]

    def orthonormal(rows: int, columns: int) -> np.ndarray:
        return np.linalg.qr(rng.normal(size=(rows, columns)))[0]

    # With these biases, a key d tokens away scores 5 sum(cos(frequency (d - back))).
    length = np.sqrt(5 * np.sqrt(size)) * fast
    for back, head in enumerate(heads[:2], 1):
        angles = back * frequencies
        layers["q_bias"][0, head] = np.r_[length, 0 * length]
        layers["k_bias"][0, head] = np.r_[length * np.cos(angles), length * np.sin(angles)]
        layers["q"][0, head] *= 0.1
        layers["k"][0, head] *= 0.1
        layers["v"][0, head] = orthonormal(shape.width, size).T
        layers["o"][0, :, head] = _EMBEDDING * orthonormal(shape.width, size)
    current, previous = layers["v"][0, heads[0]], layers["o"][0, :, heads[0]].T / _EMBEDDING
    for i in range(1, shape.layers):
        layers["v"][i] = orthonormal(shape.width, size * shape.heads).T
        layers["o"][i] = 0.3 * layers["v"][i].T
        for head in heads:
            mix = np.where(np.tile(fast, 2), 0.1, 1.5)[:, None] * orthonormal(size, size)
            layers["q"][i, head], layers["k"][i, head] = mix @ current, mix @ previous


def new_adapter(
    shape: Architecture, rank: int, alpha: float, targets: Sequence[str], rng: np.random.Generator
) -> Adapter:
    """B starts at zero, so the adapted network starts as the network."""
    a, b = {}, {}
    for name, (outputs, inputs) in shape.projections().items():
        if name in targets:
            a[name] = rng.uniform(-1, 1, (shape.layers, rank, inputs)) * inputs**-0.5
            b[name] = np.zeros((shape.layers, outputs, rank))
    return Adapter(a, b, alpha)
