"""Products and attention in bfloat16, summed in float32, for training an adapter.

XLA uses a CPU's bfloat16 instructions well only in some layouts, and automatic differentiation
gives others. So the gradients are written out, and a matrix is held both ways round.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from safegap_studies.models._network.attention import HIDDEN, Keys

TURNED = "_turned"
"""The suffix of the name of a matrix's transpose."""
BITS = jnp.uint16
"""How matrices are held. XLA would widen a whole stack of bfloat16 to take one layer from it."""
_KEPT = "kept"
POLICY = jax.checkpoint_policies.save_only_these_names(_KEPT)
"""What a layer stores for its gradient: the results of its projections and of its attention."""


def both_ways(name: str, stacked: Array) -> dict[str, Array]:
    bits = jax.lax.bitcast_convert_type(stacked.astype(jnp.bfloat16), BITS)
    return {name: bits, name + TURNED: bits.swapaxes(-2, -1)}


def project(x: Array, matrix: Array, turned: Array) -> Array:
    """Apply `matrix` to each row of x. Only x has a gradient."""
    return checkpoint_name(_times(x, matrix, turned), _KEPT)


def attend(queries: Array, parts: Sequence[Keys]) -> Array:
    """`attention.attend`, a head of a row at a time, so that its scores stay in the cache."""
    batch, tokens, heads, width = queries.shape

    def joined(arrays: Sequence[Array]) -> Array:
        whole = jnp.concatenate([jnp.broadcast_to(x, (batch, *x.shape[-3:])) for x in arrays], 2)
        return whole.repeat(heads // whole.shape[1], 1)

    keys, values, visible = zip(*parts, strict=True)
    visible = [jnp.broadcast_to(x, (batch, tokens, x.shape[-1])) for x in visible]
    hidden = jnp.where(jnp.concatenate(visible, 2), 0, jnp.float32(HIDDEN))
    mixed = _attend((queries * width**-0.5).swapaxes(1, 2), joined(keys), joined(values), hidden)
    return mixed.swapaxes(1, 2).reshape(batch, tokens, -1)


def _dot(a: Array, b: Array) -> Array:
    return jnp.dot(
        a.astype(jnp.bfloat16), b.astype(jnp.bfloat16), preferred_element_type=jnp.float32
    )


@jax.custom_vjp
def _times(x: Array, matrix: Array, turned: Array) -> Array:
    return _dot(x, jax.lax.bitcast_convert_type(turned, jnp.bfloat16))


_times.defvjp(
    lambda x, matrix, turned: (_times(x, matrix, turned), (turned, matrix)),
    lambda held, cotangent: (_times(cotangent, *held), None, None),
)


@jax.custom_vjp
def _attend(queries: Array, keys: Array, values: Array, hidden: Array) -> Array:
    return _forward(queries, keys, values, hidden)[0]


def _forward(queries: Array, keys: Array, values: Array, hidden: Array) -> tuple[Array, Any]:
    def head(hidden: Array, q: Array, k: Array, v: Array) -> tuple[Array, Array]:
        scores = _dot(q, k.T) + hidden
        top = scores.max(-1, keepdims=True)
        weights = jnp.exp(scores - top)
        total = weights.sum(-1, keepdims=True)
        return _dot(weights, v) / total, (top + jnp.log(total))[:, 0]

    mixed, norm = checkpoint_name(_each_head(head, hidden, queries, keys, values), _KEPT)
    return mixed, (hidden, mixed, (queries, keys, values, norm))


def _backward(held: Any, cotangent: Array) -> tuple[Array, Array, Array, None]:
    """As in FlashAttention (Dao et al., arXiv 2205.14135), but with a row for each key."""

    def head(
        hidden: Array, q: Array, k: Array, v: Array, norm: Array, mean: Array, g: Array
    ) -> tuple[Array, Array, Array]:
        weights = jnp.exp(_dot(k, q.T) + hidden - norm[None])
        scores = weights * (_dot(v, g.T) - mean[None])
        dq = _dot(jax.lax.optimization_barrier(k.T), scores)
        return dq, _dot(scores, q), _dot(weights, g)

    hidden, mixed, inputs = held
    mean = (mixed * cotangent).sum(-1)
    dq, dk, dv = _each_head(head, hidden.swapaxes(1, 2), *inputs, mean, cotangent)
    return dq.swapaxes(2, 3), dk, dv, None


_attend.defvjp(_forward, _backward)


def _each_head(function: Callable[..., Any], hidden: Array, *arrays: Array) -> Any:
    def each(row: Any) -> Any:
        return jax.lax.map(lambda head: function(row[0], *head), row[1:])

    return jax.lax.map(each, (hidden, *arrays))
