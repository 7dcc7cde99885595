"""The Llama-family network and its low-rank adapter, as Flax NNX modules.

Both are pytrees, so they pass through `jax.jit`, `jax.grad` and optax as they are. The weights of
all layers are stacked, and one traced layer is scanned over them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from safegap_studies.models._network.architecture import Architecture
from safegap_studies.models._network.attention import Keys, attend, products, rotate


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
    ) -> tuple[Array, tuple[Array, Array]]:
        """Return the last layer's output [batch, tokens, width], and the tokens' keys and values.

        `tokens` are ids [batch, tokens], or their embeddings [batch, tokens, width]. A row may
        hold several sequences, one after another: each starts at position 0, and its tokens see no
        further back than that.
        """
        frequencies = self.architecture.frequencies().astype(np.float32)
        angles = positions[..., None].astype(jnp.float32) * frequencies[None, None]
        turn = jnp.cos(angles), jnp.sin(angles)
        index = np.arange(tokens.shape[1], dtype=np.int32)
        back = (index[:, None] - index[None])[None]
        visible = (positions[..., None] >= back) & (back >= 0)

        def layer(x: Array, sliced: Any) -> tuple[Array, tuple[Array, Array]]:
            weights, factors, cached = sliced
            seen = [Keys(k, v, p.visible[:, None]) for (k, v), p in zip(cached, past, strict=True)]
            return _layer(self.architecture, weights, factors, x, turn, visible, seen)

        stacked = (
            {name: weight.get_value() for name, weight in self.layers.items()},
            {} if adapter is None else adapter.factors(),
            [(p.keys, p.values) for p in past],
        )
        x = tokens if tokens.ndim == 3 else self.embedding.get_value()[tokens]
        if self.architecture.tiny:
            return jax.lax.scan(layer, x, stacked)
        # Attention and the activations are quicker to compute again than to store for a gradient.
        policy = jax.checkpoint_policies.dots_with_no_batch_dims_saveable
        return jax.lax.scan(jax.checkpoint(layer, policy=policy, prevent_cse=False), x, stacked)

    def logits(self, hidden: Array, *, decoding: bool = False) -> Array:
        head = self.embedding if self.head is None else self.head
        hidden = _normalise(hidden, self.norm.get_value(), self.architecture.epsilon)
        few = decoding and not self.architecture.tiny
        flat = _times(hidden.reshape(-1, hidden.shape[-1]), head.get_value(), few)
        return flat.reshape(*hidden.shape[:-1], -1)

    def merged(self, adapter: Adapter) -> "Llama":
        """Return the network with the adapter added in. Other weights are shared, not copied."""
        layers = {name: weight.get_value() for name, weight in self.layers.items()}
        for name, (a, b) in adapter.factors().items():
            layers[name] = np.asarray(layers[name]) + np.asarray(b) @ np.asarray(a)
        head = None if self.head is None else self.head.get_value()
        embedding, norm = self.embedding.get_value(), self.norm.get_value()
        return Llama(self.architecture, embedding, layers, norm, head)


def _layer(
    shape: Architecture,
    weights: dict[str, Array],
    factors: dict[str, tuple[Array, Array]],
    x: Array,
    turn: tuple[Array, Array],
    visible: Array,
    past: list[Keys],
) -> tuple[Array, tuple[Array, Array]]:
    def project(name: str, x: Array) -> Array:
        y = _times(x, weights[name], few=bool(past) and not shape.tiny)
        if name in factors:
            y += _times(_times(x, factors[name][0]), factors[name][1])
        return y + weights[f"{name}_bias"][None] if name in shape.biased else y

    def heads(name: str, x: Array) -> Array:
        y = project(name, x).reshape(*visible.shape[:2], -1, shape.head_width)
        gain = weights.get(f"{name}_norm")
        return y if gain is None else _normalise(y, gain, shape.epsilon)

    flat = x.reshape(-1, shape.width)
    h = _normalise(flat, weights["attention_norm"], shape.epsilon)
    keys, values = rotate(heads("k", h), *turn).swapaxes(1, 2), heads("v", h).swapaxes(1, 2)
    mixed = attend(rotate(heads("q", h), *turn), [*past, Keys(keys, values, visible)])
    flat += project("o", mixed.reshape(len(flat), -1))
    h = _normalise(flat, weights["mlp_norm"], shape.epsilon)
    flat += project("down", jax.nn.silu(project("gate", h)) * project("up", h))
    return flat.reshape(x.shape), (keys, values)


def _times(x: Array, matrix: Array, few: bool = False) -> Array:
    """Apply a matrix [outputs, inputs] to each row of x. `few` suits few rows and no gradient."""
    if not few:
        return jnp.einsum("ni,oi->no", x, matrix, precision=products())
    # On a CPU, XLA first repacks a product's right operand, so that should be the small one.
    barrier = jax.lax.optimization_barrier
    return barrier(jnp.matmul(matrix, barrier(x.T), precision=products())).T


def _normalise(x: Array, gain: Array, epsilon: float) -> Array:
    scale = jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + epsilon)
    return x * scale * jnp.broadcast_to(gain, x.shape)


def _parameter(value: Any) -> nnx.Param:
    if isinstance(value, np.ndarray):
        value = jax.device_put(value.astype(np.float32, copy=False))
    return nnx.Param(value)


def _parameters(values: Mapping[str, Any]) -> nnx.Dict:
    return nnx.Dict({name: _parameter(values[name]) for name in sorted(values)})
