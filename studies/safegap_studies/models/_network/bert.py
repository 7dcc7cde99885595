"""BERT with one output, as cross-encoders use it (Devlin et al., arXiv 1810.04805)."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from safegap_studies.models._network.attention import Keys, attend, products


class Affine(NamedTuple):
    weight: Array
    bias: Array


class Layer(NamedTuple):
    query: Affine
    key: Affine
    value: Affine
    output: Affine
    attention_norm: Affine
    up: Affine
    down: Affine
    mlp_norm: Affine


class Bert(NamedTuple):
    words: Array
    places: Array
    segments: Array
    norm: Affine
    layers: Layer
    """Each array has a leading axis of layers."""
    pooler: Affine
    classifier: Affine


@functools.partial(jax.jit, static_argnames=("heads", "epsilon"))
def classify(
    bert: Bert, tokens: Array, segments: Array, present: Array, *, heads: int, epsilon: float
) -> Array:
    """Return the logit of each row. All three arrays are [rows, length]."""

    def normalise(x: Array, by: Affine) -> Array:
        return normalised(x, by, epsilon)

    def layer(x: Array, weights: Layer) -> tuple[Array, None]:
        x = normalise(x + self_attention(x, weights, present, heads), weights.attention_norm)
        inner = jax.nn.gelu(affine(x, weights.up), approximate=False)
        return normalise(x + affine(inner, weights.down), weights.mlp_norm), None

    x = bert.words[tokens] + bert.segments[segments] + bert.places[None, : tokens.shape[1]]
    x, _ = jax.lax.scan(layer, normalise(x.reshape(tokens.size, -1), bert.norm), bert.layers)
    return affine(jnp.tanh(affine(x[:: tokens.shape[1]], bert.pooler)), bert.classifier)[:, 0]


def self_attention(x: Array, weights: Layer, present: Array, heads: int) -> Array:
    """x has a row for each entry of `present`, [rows, length]."""
    q, k, v = (affine(x, by).reshape(*present.shape, heads, -1) for by in weights[:3])
    mixed = attend(q, [Keys(k.swapaxes(1, 2), v.swapaxes(1, 2), present[:, None])])
    return affine(mixed.reshape(x.shape), weights.output)


def normalised(x: Array, by: Affine, epsilon: float) -> Array:
    x = jax.nn.standardize(x, variance=x.var(-1, keepdims=True), epsilon=epsilon)
    return x * by.weight[None] + by.bias[None]


def affine(x: Array, by: Affine) -> Array:
    return jnp.einsum("ni,oi->no", x, by.weight, precision=products()) + by.bias[None]
