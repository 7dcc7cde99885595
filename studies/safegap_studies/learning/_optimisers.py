"""The directions that fine-tuning steps along."""

import functools
from typing import Any

import jax
import numpy as np
import optax
from jax import Array
from optax.contrib import MuonDimensionNumbers, MuonState

_MOMENTUM = 0.9
_ADAMS_STEP = 0.2
"""The usual size of an entry of Adam's steps. Muon's get the same, so that one rate suits both."""
_WARM, _COOL = 0.05, 0.4


@functools.cache
def direction(name: str) -> optax.GradientTransformation:
    """Steps whose entries are of order 1, for the caller to scale by the rate and subtract."""
    adam = optax.scale_by_adam(b1=_MOMENTUM, b2=0.99)
    if name == "adamw":
        return optax.chain(optax.clip_by_global_norm(1.0), adam)
    muon = optax.contrib.muon(
        learning_rate=-1.0,  # optax's steps are added
        beta=_MOMENTUM,
        consistent_rms=_ADAMS_STEP,
        muon_weight_dimension_numbers=MuonDimensionNumbers(reduction_axis=1, output_axis=2),
    )

    def labels(tree: Any) -> Any:
        return jax.tree.map(lambda leaf: "matrices" if is_matrix(leaf) else "adam", tree)

    # Left to itself, optax's Muon would give the other weights Nesterov's variant of Adam.
    parts = optax.partition({"adam": adam, "matrices": muon}, labels)
    return optax.chain(optax.clip_by_global_norm(1.0), parts)


def first_state(optimiser: optax.GradientTransformation, weights: Any) -> Any:
    """The state that an optimiser starts from, without compiling a program for each array."""
    return jax.jit(optimiser.init)(weights)


def is_matrix(leaf: Array) -> bool:
    """True of the layers' stacked matrices; not of embeddings, gains or biases."""
    return leaf.ndim == 3


def schedule(updates: int) -> np.ndarray:
    """The share of the peak rate at each update."""
    i = np.arange(updates)
    ramps = np.minimum((i + 1) / (_WARM * updates), (updates - i) / (_COOL * updates))
    return np.minimum(ramps, 1).astype(np.float32)


def in_format_1(state: Any) -> Any:
    """Lay a state out as checkpoints of format 1 did, which kept of Muon only its momentum."""

    def momentum(node: Any) -> Any:
        return node.inner_states["muon"].inner_state[0].mu if _is_muon(node) else node

    return jax.tree.map(momentum, state, is_leaf=_is_muon)


def from_format_1(first: Any, saved: Any) -> Any:
    """Undo `in_format_1`, taking what it dropped from the state that training starts with."""

    def restored(node: Any, found: Any) -> Any:
        if not _is_muon(node):
            return found
        # Format 1 summed the gradients that optax averages. It corrected no bias, and nor does
        # optax once its count is high.
        mu = jax.tree.map(lambda total: (1 - _MOMENTUM) * total, found)
        return jax.tree.map(
            lambda x: x._replace(mu=mu, count=x.count + 1000) if isinstance(x, MuonState) else x,
            node,
            is_leaf=lambda x: isinstance(x, MuonState),
        )

    return jax.tree.map(restored, first, saved, is_leaf=_is_muon)


def _is_muon(node: Any) -> bool:
    return isinstance(node, optax.PartitionState) and "muon" in node.inner_states
