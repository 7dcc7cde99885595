"""The Llama-family network and its low-rank adapter, as Flax NNX modules.

Both are pytrees, so they pass through `jax.jit`, `jax.grad` and optax as they are. The weights of
all layers are stacked, and one traced layer is scanned over them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from safegap_studies.models._defaults import PROJECTIONS
from safegap_studies.models._network import bfloat16
from safegap_studies.models._network.architecture import Architecture
from safegap_studies.models._network.attention import Keys, attend, products, rotate

_Axis = Literal[0, 1]
_FEW_ROWS = 32  # transposing so few tokens costs less than repacking any matrix; see `_times`


class Past(NamedTuple):
    """Cached tokens. Without the batch axis, all rows share them."""

    keys: Any  # [layers, batch, kv_heads, capacity, head_width]
    values: Any
    visible: Any  # [batch or 1, capacity]


class Adapter(nnx.Module):
    """LoRA: a projection W becomes W + (alpha / rank) B A."""

    def __init__(self, a: Mapping[str, Any], b: Mapping[str, Any], alpha: float) -> None:
        self.a, self.b, self.alpha = _parameters(a), _parameters(b), float(alpha)

    @property
    def rank(self) -> int:
        return next(iter(self.a.values())).shape[1]

    def factors(self) -> dict[str, tuple[Array, Array]]:
        """A and B for each adapted projection, with the scale in B."""
        scale = self.alpha / self.rank
        return {name: (a.get_value(), scale * self.b[name][...]) for name, a in self.a.items()}


class Llama(nnx.Module):
    """`layers` holds the arrays of `Architecture.layer_shapes`, each with a leading axis."""

    def __init__(
        self,
        architecture: Architecture,
        embedding: Any,
        layers: Mapping[str, Any],
        norm: Any,
        head: Any = None,
    ) -> None:
        self.architecture = architecture
        self.embedding = _parameter(embedding)
        self.layers = _parameters(layers)
        self.norm = _parameter(norm)
        self.head = None if head is None else _parameter(head)

    def __call__(
        self,
        tokens: Array,
        positions: Array,
        *,
        past: Sequence[Past] = (),
        adapter: Adapter | None = None,
        offset: int = 0,
    ) -> tuple[Array, tuple[Array, Array]]:
        """Return the last layer's output [batch, tokens, width], and the tokens' keys and values.

        `tokens` are ids [batch, tokens], or their embeddings [batch, tokens, width]. A row may
        hold several sequences, one after another: each starts at position 0, and its tokens see no
        further back than that, but for the `past`. All of them follow `offset` tokens of it.
        """
        x = tokens if tokens.ndim == 3 else self.embedding.get_value()[tokens]
        weights = {name: weight.get_value() for name, weight in self.layers.items()}
        factors = None if adapter is None else adapter.factors()
        return through_layers(self.architecture, weights, x, positions, past, factors, offset)

    def logits(self, hidden: Array) -> Array:
        head = self.embedding if self.head is None else self.head
        return logits(self.architecture, self.norm.get_value(), head.get_value(), hidden)

    def merged(self, adapter: Adapter) -> "Llama":
        """Return the network with the adapter added in. Other weights are shared, not copied."""
        layers = {name: weight.get_value() for name, weight in self.layers.items()}
        for name, (a, b) in adapter.factors().items():
            layers[name] = np.asarray(layers[name]) + np.asarray(b) @ np.asarray(a)
        return self._with_layers(layers)

    def rounded(self) -> "Llama":
        """The network with its projections in bfloat16, which only an adapter's training uses."""
        layers = {name: weight.get_value() for name, weight in self.layers.items()}
        for name in PROJECTIONS:
            layers |= bfloat16.both_ways(name, layers[name])
        return self._with_layers(layers)

    def _with_layers(self, layers: Mapping[str, Any]) -> "Llama":
        head = None if self.head is None else self.head.get_value()
        embedding, norm = self.embedding.get_value(), self.norm.get_value()
        return Llama(self.architecture, embedding, layers, norm, head)


def through_layers(
    shape: Architecture,
    weights: dict[str, Array],
    x: Array,
    positions: Array,
    past: Sequence[Past],
    factors: dict[str, tuple[Array, Array]] | None = None,
    offset: int = 0,
) -> tuple[Array, tuple[Array, Array]]:
    """`Llama.__call__` from embeddings on, for any run of its layers."""
    frequencies = shape.frequencies().astype(np.float32)
    angles = (positions + offset)[..., None].astype(jnp.float32) * frequencies[None, None]
    turn = jnp.cos(angles), jnp.sin(angles)
    index = np.arange(x.shape[1], dtype=np.int32)
    back = (index[:, None] - index[None])[None]
    visible = (positions[..., None] >= back) & (back >= 0)

    def layer(x: Array, sliced: Any) -> tuple[Array, tuple[Array, Array]]:
        weights, factors, cached = sliced
        seen = [Keys(k, v, p.visible[:, None]) for (k, v), p in zip(cached, past, strict=True)]
        return _layer(shape, weights, factors, x, turn, visible, seen)

    stacked = weights, factors or {}, [(p.keys, p.values) for p in past]
    if shape.tiny:
        return jax.lax.scan(layer, x, stacked)
    # Attention and the activations are quicker to compute again than to store for a gradient.
    policy = jax.checkpoint_policies.dots_with_no_batch_dims_saveable
    if weights["q"].dtype == bfloat16.BITS:
        policy = bfloat16.POLICY
    return jax.lax.scan(jax.checkpoint(layer, policy=policy, prevent_cse=False), x, stacked)


def logits(shape: Architecture, norm: Array, head: Array, hidden: Array) -> Array:
    flat = _normalise(hidden, norm, shape.epsilon).reshape(-1, shape.width)
    few = len(flat) <= _FEW_ROWS and not shape.tiny
    flat = _turned(_times(flat, head, 1, 0)) if few else _times(flat, head)
    return flat.reshape(*hidden.shape[:-1], -1)


def _layer(
    shape: Architecture,
    weights: dict[str, Array],
    factors: dict[str, tuple[Array, Array]],
    x: Array,
    turn: tuple[Array, Array],
    visible: Array,
    past: list[Keys],
) -> tuple[Array, tuple[Array, Array]]:
    flat = x.reshape(-1, shape.width)
    rounded = weights["q"].dtype == bfloat16.BITS
    reading = bool(past) and not shape.tiny and not rounded
    few = reading and len(flat) <= _FEW_ROWS

    def project(name: str, x: Array, given: _Axis = 1, wanted: _Axis = 1) -> Array:
        if rounded:
            y = bfloat16.project(x, weights[name], weights[name + bfloat16.TURNED])
        else:
            y = _times(x, weights[name], given, wanted)
        if name in factors:
            y += _times(_times(x, factors[name][0], given), factors[name][1], 1, wanted)
        if name in shape.biased:
            y += jnp.expand_dims(weights[f"{name}_bias"], 1 - wanted)
        return y

    def in_rows(name: str, x: Array) -> Array:
        return _turned(project(name, x, 1, 0)) if few else project(name, x)

    def heads(name: str, x: Array) -> Array:
        y = in_rows(name, x).reshape(*visible.shape[:2], -1, shape.head_width)
        gain = weights.get(f"{name}_norm")
        return y if gain is None else _normalise(y, gain, shape.epsilon)

    def mlp(h: Array, axis: _Axis) -> Array:
        inner = jax.nn.silu(project("gate", h, 1, axis)) * project("up", h, 1, axis)
        return project("down", inner, axis, axis)

    h = _normalise(flat, weights["attention_norm"], shape.epsilon)
    keys, values = rotate(heads("k", h), *turn).swapaxes(1, 2), heads("v", h).swapaxes(1, 2)
    seen = [*past, Keys(keys, values, visible)]
    mixed = (bfloat16.attend if rounded else attend)(rotate(heads("q", h), *turn), seen)
    flat += in_rows("o", mixed.reshape(len(flat), -1))
    h = _normalise(flat, weights["mlp_norm"], shape.epsilon)
    flat += _turned(mlp(h, 0)) if reading else mlp(h, 1)
    return flat.reshape(x.shape), (keys, values)


def _times(x: Array, matrix: Array, given: _Axis = 1, wanted: _Axis = 1) -> Array:
    """Apply a matrix [outputs, inputs] to features on one axis of x, and put them on one.

    On a CPU, XLA first repacks a product's right operand. With the result's features on axis 0
    that is x, which saves time wherever the tokens are fewer than the matrix is tall.
    """
    if wanted:
        return jax.lax.dot_general(x, matrix, (((given,), (1,)), ((), ())), products())
    return jax.lax.dot_general(matrix, x, (((1,), (given,)), ((), ())), products())


def _turned(x: Array) -> Array:
    """Transpose. XLA would otherwise fold this into the product before it, and undo the saving."""
    return jax.lax.optimization_barrier(x).T


def _normalise(x: Array, gain: Array, epsilon: float) -> Array:
    scale = jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + epsilon)
    return x * scale * jnp.broadcast_to(gain, x.shape)


def _parameter(value: Any) -> nnx.Param:
    if isinstance(value, np.ndarray):
        value = jax.device_put(value.astype(np.float32, copy=False))
    return nnx.Param(value)


def _parameters(values: Mapping[str, Any]) -> nnx.Dict:
    return nnx.Dict({name: _parameter(values[name]) for name in sorted(values)})
