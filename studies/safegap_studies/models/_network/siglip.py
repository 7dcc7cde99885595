"""SmolVLM's eye: a SigLIP encoder, whose patches are merged in squares and projected to tokens.

Marafioti et al., "SmolVLM", arXiv 2504.05299.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from safegap_studies.models._network.attention import products
from safegap_studies.models._network.bert import Affine, Layer, affine, normalised, self_attention


class Weights(NamedTuple):
    patches: Affine
    """From a patch's pixels, by channel, row and column."""
    places: Array
    layers: Layer
    norm: Affine
    connector: Array


class Siglip(nnx.Module):
    def __init__(self, weights: Weights, heads: int, epsilon: float) -> None:
        self.weights, self.heads, self.epsilon = nnx.data(weights), heads, epsilon
        self.patch = math.isqrt(weights.patches.weight.shape[1] // 3)
        self.merged = math.isqrt(weights.connector.shape[1] // weights.places.shape[1])

    @property
    def cell(self) -> int:
        """The side of the square of pixels that becomes one token."""
        return self.patch * self.merged

    def __call__(self, pixels: Array) -> Array:
        """Take square images [batch, side, side, 3], from −1 to 1, to [batch, tokens, width]."""
        weights, batch, across = self.weights, len(pixels), pixels.shape[1] // self.patch
        tiles = pixels.reshape(batch, across, self.patch, across, self.patch, 3)
        x = affine(
            tiles.transpose(0, 1, 3, 5, 2, 4).reshape(batch * across**2, -1), weights.patches
        )
        # An image of any size spreads its patches over the whole grid of learned places.
        grid = math.isqrt(len(weights.places))
        nearest = grid * np.arange(across) // across
        x += jnp.tile(weights.places[(grid * nearest[:, None] + nearest).ravel()], (batch, 1))
        present = jnp.ones((batch, across**2), bool)

        def layer(x: Array, by: Layer) -> tuple[Array, None]:
            h = normalised(x, by.attention_norm, self.epsilon)
            x += self_attention(h, by, present, self.heads)
            inner = jax.nn.gelu(affine(normalised(x, by.mlp_norm, self.epsilon), by.up))
            return x + affine(inner, by.down), None

        x = normalised(jax.lax.scan(layer, x, weights.layers)[0], weights.norm, self.epsilon)
        cells = across // self.merged
        x = x.reshape(batch, cells, self.merged, cells, -1).swapaxes(2, 3)
        x = x.reshape(batch, cells**2, -1)
        return jnp.einsum("bti,oi->bto", x, weights.connector, precision=products())
