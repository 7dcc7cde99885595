"""Supervised fine-tuning of all weights or of an adapter."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap_sims.dialogue import Conversation
from safegap_studies.errors import InputError
from safegap_studies.learning import direction, first_state, is_matrix, schedule, train_in_rounds
from safegap_studies.models._defaults import Training
from safegap_studies.models._encoding import Encoded, round_up, sequences
from safegap_studies.models._model import LanguageModel, digest
from safegap_studies.models._network.initial import new_adapter
from safegap_studies.models._network.llama import Adapter, Llama
from safegap_studies.models._packing import Batch, common_prefix, fill, pack, token_weights
from safegap_studies.models._scoring import capacity, chosen_log_probs


def finetune(
    model: LanguageModel,
    conversations: Sequence[Conversation | Encoded],
    settings: Training,
    *,
    seed: int,
    folder: Path | None = None,
    description: str = "training",
    groups: Sequence[int] | None = None,
) -> LanguageModel:
    """Return a new model, trained on the assistant's turns or on the masks of `encode`.

    With LoRA, a model's own adapter is trained further. With a `folder`, the same call resumes
    after an interruption, and gives the same result. A folder of other data, settings or starting
    weights is refused. Gradients are clipped to norm 1.

    Args:
        groups: A number for each conversation. Those with the same number share a row, and so an
            update, though none sees another.

    Returns:
        The new `LanguageModel`, with the `losses` of its updates.

    References:
        Hu et al., "LoRA: Low-Rank Adaptation of Large Language Models", arXiv 2106.09685.
    """
    if groups is not None and len(groups) != len(conversations):
        raise InputError(f"groups has {len(groups)} numbers for {len(conversations)} conversations")
    owned = [(n, item) for n, c in enumerate(conversations) for item in sequences(model, c)]
    encoded = [item for _, item in owned]
    labels = range(len(owned)) if groups is None else [groups[n] for n, _ in owned]
    weights = [token_weights(item, settings.prompt_weight) for item in encoded]
    prefix = common_prefix(encoded, weights) if settings.share_prefix else None
    rest = weights if prefix is None else [w[len(prefix) :] for w in weights]
    rng = np.random.default_rng(seed)
    batches, shape = _plan([len(w) for w in rest], labels, settings, rng)
    room = capacity(model.network, batches, rest, shape[0] * shape[1])
    if settings.lora_rank:
        trained, frozen = _adapter(model, settings, rng), model.network
    else:
        trained, frozen = model.merged, None
    used = model.network.rounded() if settings.bfloat16 else frozen
    scratch = frozen is None and model.network.architecture.tiny
    optimiser = settings.optimiser or ("muon" if scratch else "adamw")
    usual = 7e-3 if optimiser == "muon" else 2e-3 if settings.lora_rank else 1e-4
    rates = schedule(len(batches)) * np.float32(settings.learning_rate or usual)
    decay = np.float32(settings.weight_decay)
    # Flat lists of arrays pass through jit and optax several times faster than modules do.
    leaves, structure = jax.tree.flatten(trained)

    def advance(state: Any, i: int) -> Any:
        leaves, moments, losses = state
        batch = fill(batches[i], encoded, rest, shape, room, prefix)
        leaves, moments, loss = _update(
            structure, optimiser, leaves, moments, used, batch, rates[i], decay
        )
        losses = np.array(losses)
        losses[i] = loss
        if not np.isfinite(losses[i]):
            raise InputError(f"{description}: diverged at update {i + 1}; lower the learning rate")
        return leaves, moments, losses

    grouping = [] if groups is None else [np.asarray(groups, np.int64)]
    identity = folder and {
        "settings": _stated(settings),
        "seed": seed,
        "data": digest([*(item.tokens for item in encoded), *weights, *grouping]),
        "start": model.fingerprint,
    }
    leaves, _, losses = train_in_rounds(
        (leaves, first_state(direction(optimiser), leaves), np.zeros(len(batches), np.float32)),
        advance,
        len(batches),
        folder=folder,
        description=description,
        identity=identity,
    )
    trained = jax.tree.unflatten(structure, leaves)
    network, adapter = (trained, None) if frozen is None else (frozen, trained)
    losses = tuple(np.asarray(losses).tolist())
    return dataclasses.replace(model, network=network, adapter=adapter, losses=losses)


def _stated(settings: Training) -> dict[str, Any]:
    """The settings, without the switches that are off, which released checkpoints do not name."""
    return {name: x for name, x in dataclasses.asdict(settings).items() if x is not False}


def _plan(
    sizes: list[int], labels: Sequence[int], settings: Training, rng: np.random.Generator
) -> tuple[list[list[list[int]]], tuple[int, int]]:
    """Return the conversations in each row of each update, and the shape of a batch."""
    members: dict[int, list[int]] = {}
    for i in np.flatnonzero(sizes).tolist():
        members.setdefault(labels[i], []).append(i)
    groups = list(members.values())
    lengths = [sum(sizes[i] for i in group) for group in groups]
    if not groups:
        raise InputError("there is nothing to train on: no conversation has an assistant's turn")
    length = settings.row_tokens or round_up(max(lengths))
    for what, most in ("conversation", max(sizes)), ("group", max(lengths)):
        if length < most:
            raise InputError(f"row_tokens is {length}, and a {what} has {most} tokens")
    height = max(1, settings.batch_tokens // length)
    rows: list[list[int]] = []
    if settings.updates is None:
        wanted = math.ceil(settings.epochs * len(groups))
        for done in range(0, wanted, len(groups)):
            rows += pack(lengths, rng.permutation(len(groups))[: wanted - done].tolist(), length)
    else:
        while len(rows) < settings.updates * height:
            rows += pack(lengths, rng.permutation(len(groups)).tolist(), length)
        del rows[settings.updates * height :]
    rows = [[i for group in row for i in groups[group]] for row in rows]
    return [rows[i : i + height] for i in range(0, len(rows), height)], (height, length)


def _adapter(model: LanguageModel, settings: Training, rng: np.random.Generator) -> Adapter:
    rank, targets = settings.lora_rank, sorted(set(settings.lora_targets))
    alpha = settings.lora_alpha or rank
    if (own := model.adapter) is None:
        return new_adapter(model.network.architecture, rank, alpha, targets, rng)
    if (own.rank, own.alpha, sorted(own.a)) != (rank, alpha, targets):
        raise InputError(
            f"{model.name}: its adapter has rank {own.rank}, alpha {own.alpha:g} and targets "
            f"{', '.join(own.a)}; train it further with the same"
        )
    return own


@functools.partial(jax.jit, static_argnums=(0, 1))
def _update(
    structure: Any,
    optimiser: str,
    leaves: list[Array],
    moments: Any,
    frozen: Llama | None,
    batch: Batch,
    rate: Array,
    decay: Array,
) -> tuple[list[Array], Any, Array]:
    def loss(leaves: list[Array]) -> Array:
        trained = jax.tree.unflatten(structure, leaves)
        network, adapter = (trained, None) if frozen is None else (frozen, trained)
        log_probs, _ = chosen_log_probs(network, adapter, batch)
        chex.assert_equal_shape([log_probs, batch.weights])
        return -jnp.sum(log_probs * batch.weights) / jnp.sum(batch.weights)

    def step(leaf: Array, along: Array) -> Array:
        return leaf - rate * (along + decay * leaf if is_matrix(leaf) else along)

    value, gradient = jax.value_and_grad(loss)(leaves)
    steps, moments = direction(optimiser).update(gradient, moments, leaves)
    return jax.tree.map(step, leaves, steps), moments, value
