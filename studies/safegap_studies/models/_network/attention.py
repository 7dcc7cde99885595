"""Rotary positions, and attention over new tokens and cached ones.

Heads are laid out as [batch, kv_heads, tokens, head_width]. The query heads that share a key head
are folded into the axis of tokens, so that no key is repeated.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

HIDDEN = -1e30  # finite, so that a padding token that sees nothing gives no NaN


class Keys(NamedTuple):
    """Tokens to attend to. Without a batch axis, they are a prefix that all rows share."""

    keys: Array
    values: Array
    visible: Array  # [batch or 1, queries or 1, keys]


def products() -> jax.lax.Precision | None:
    """Full float32, unless the user chose. A GPU would round to 11 bits by itself, a TPU to 8."""
    chosen = jax.config.values["jax_default_matmul_precision"]
    return None if chosen else jax.lax.Precision.HIGHEST


def rotate(x: Array, cos: Array, sin: Array) -> Array:
    """Turn the pairs (i, i + half) of x, [batch, tokens, heads, head_width]."""
    pairs = x.reshape(*x.shape[:-1], 2, -1)
    cos, sin = cos[:, :, None, None], sin[:, :, None, None]
    sign = jnp.array([-1, 1], x.dtype).reshape(1, 1, 1, 2, 1)
    return (pairs * cos + pairs[..., ::-1, :] * (sign * sin)).reshape(x.shape)


def attend(queries: Array, parts: Sequence[Keys]) -> Array:
    """Take queries [batch, tokens, heads, head_width] to [batch, tokens, heads * head_width]."""
    batch, tokens, heads, width = queries.shape
    kv_heads = parts[0].keys.shape[-3]
    grouped = (batch, kv_heads, heads // kv_heads, tokens, -1)
    queries = (queries * width**-0.5).swapaxes(1, 2).reshape(batch, kv_heads, -1, width)
    axes = ["bhkd" if part.keys.ndim == 4 else "hkd" for part in parts]
    scores = []
    for part, axis in zip(parts, axes, strict=True):
        if tokens == 1 and axis == "bhkd":  # a CPU repacks the right operand: not the long cache
            last, leading = ((3,), (3,)), ((0, 1), (0, 1))
            score = jax.lax.dot_general(part.keys, queries, (last, leading), products())
            score = jax.lax.optimization_barrier(score).swapaxes(2, 3)
        else:
            score = jnp.einsum(f"bhqd,{axis}->bhqk", queries, part.keys, precision=products())
        masked = jnp.where(part.visible[:, None, None], score.reshape(grouped), HIDDEN)
        scores.append(masked.reshape(score.shape))
    top = jnp.stack([jax.lax.stop_gradient(s).max(-1, keepdims=True) for s in scores]).max(0)
    total = mixed = 0
    for part, axis, score in zip(parts, axes, scores, strict=True):
        weights = jnp.exp(score - top)
        total += weights.sum(-1, keepdims=True)
        mixed += jnp.einsum(f"bhqk,{axis}->bhqd", weights, part.values, precision=products())
    mixed = jnp.divide(mixed, total).reshape(batch, heads, tokens, width)
    return mixed.swapaxes(1, 2).reshape(batch, tokens, -1)
