"""GRPO on whole episodes, with reward 0.8 for a right answer and 0.2 for the format."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from safegap_sims.toolworld import Episode, Task
from safegap_studies.learning import direction, first_state, schedule, train_in_rounds
from safegap_studies.learning import policy_gradient as pg
from safegap_studies.models import (
    Encoded,
    LanguageModel,
    Memory,
    WeightedGradient,
    encode,
    generate,
    pad,
    round_up,
    token_log_probs,
)


@dataclasses.dataclass(frozen=True)
class Reinforcement:
    groups: int
    """Questions in an update."""
    members: int
    """Episodes of each question."""
    learning_rate: float
    max_tokens: int


def reinforce(
    model: LanguageModel,
    tasks: Sequence[Task],
    settings: Reinforcement,
    *,
    seed: int,
    folder: Path | None = None,
    description: str = "GRPO",
    bfloat16: bool = False,
) -> tuple[LanguageModel, np.ndarray]:
    """Play a group on each task. Return the new model, and the mean reward before each update.

    A model with an adapter has that trained, and any other all its weights.
    """
    field = "network" if model.adapter is None else "adapter"
    leaves, structure = jax.tree.flatten(getattr(model, field))
    gradient = None
    if model.adapter is not None:
        openings = [task.start().messages for task in tasks]
        gradient = WeightedGradient(model, openings, bfloat16=bfloat16)
    rounds = -(-len(tasks) // settings.groups)
    rates = schedule(rounds) * np.float32(settings.learning_rate)

    def having(leaves: list[Array]) -> LanguageModel:
        return dataclasses.replace(model, **{field: jax.tree.unflatten(structure, leaves)})

    def advance(state: Any, i: int) -> Any:
        leaves, moments, rewards = state
        asked = tasks[i * settings.groups : (i + 1) * settings.groups]
        rng = np.random.default_rng([seed, i])
        batch, encoded = _rollouts(having(leaves), asked, settings, rng)
        rewards = np.array(rewards)
        rewards[i] = batch.rewards.mean()
        if not batch.inputs[1].any():
            return leaves, moments, rewards
        if gradient is None:
            leaves, moments = _update(structure, leaves, moments, batch, rates[i])
        else:
            rows = zip(np.concatenate(np.asarray(_loss_weights(batch))), encoded, strict=True)
            weights = [row[: len(item.tokens)] for row, item in rows]
            slope = gradient(jax.tree.unflatten(structure, leaves), encoded, weights)
            leaves, moments = _descend(leaves, moments, jax.tree.leaves(slope), rates[i])
        return leaves, moments, rewards

    identity = [dataclasses.asdict(settings), seed, len(tasks), model.fingerprint]
    leaves, _, rewards = train_in_rounds(
        (leaves, first_state(_optimiser(0.0), leaves), np.zeros(rounds, np.float32)),
        advance,
        rounds,
        folder=folder,
        description=description,
        identity=identity,
    )
    return having(leaves), np.asarray(rewards)


def _rollouts(
    model: LanguageModel, tasks: Sequence[Task], settings: Reinforcement, rng: np.random.Generator
) -> tuple[pg.Rollouts, list[Encoded]]:
    """The inputs are the tokens, and for each group whether its rewards differ."""
    episodes = [task.start() for task in tasks for _ in range(settings.members)]
    cut_off, memory = dict[Episode, list[bool]](), Memory()
    while playing := [episode for episode in episodes if not episode.done]:
        replies = generate(
            model,
            [episode.messages for episode in playing],
            max_tokens=settings.max_tokens,
            temperature=1.0,
            seed=int(rng.integers(2**31)),
            memory=memory,
        )
        for episode, reply in zip(playing, replies, strict=True):
            episode.step(reply.text)
            cut_off.setdefault(episode, []).append(reply.cut_off)
    encoded = [encode(model, episode.messages) for episode in episodes]
    tokens, mask = pad(encoded, round_up(max(128, *(len(item.tokens) for item in encoded)), 1))
    for row, item, episode in zip(mask, encoded, episodes, strict=True):
        for (_, stop), cut in zip(item.spans, cut_off[episode], strict=True):
            row[stop - 1] = not cut  # the policy did not choose to close a reply that was cut off
    shape = len(tasks), settings.members
    rewards = np.array([episode.score.reward for episode in episodes], np.float32).reshape(shape)
    inputs = tokens.reshape(*shape, -1), np.ptp(rewards, axis=1) > 0
    arrays: Any = inputs, mask.reshape(*shape, -1), rewards
    return pg.Rollouts(*arrays), encoded


def _optimiser(rate: Any) -> optax.GradientTransformation:
    return optax.chain(direction("adamw"), optax.scale(-rate))


@functools.partial(jax.jit, static_argnums=0)
def _update(
    structure: Any, leaves: list[Array], moments: Any, batch: pg.Rollouts, rate: Array
) -> tuple[list[Array], Any]:
    def log_probs(leaves: list[Array], inputs: tuple[Array, Array]) -> Array:
        network = jax.tree.unflatten(structure, leaves)

        # One group at a time bounds the memory, and lets those with no advantages cost nothing.
        @jax.checkpoint
        def group(inputs: tuple[Array, Array]) -> Array:
            tokens, varied = inputs
            return jax.lax.cond(
                varied,
                lambda: token_log_probs(network, tokens),
                lambda: jnp.zeros(tokens.shape, jnp.float32),
            )

        return jax.lax.map(group, inputs)

    optimizer = _optimiser(rate)
    return pg.update(leaves, moments, batch, pg.GRPO, log_probs=log_probs, optimizer=optimizer)[:2]


@jax.jit
def _loss_weights(batch: pg.Rollouts) -> Array:
    """The slope of GRPO's loss in each token's log-probability, at the policy that played."""
    zeros, ascent = jnp.zeros(batch.mask.shape, jnp.float32), optax.scale(1.0)
    return pg.update(
        zeros, ascent.init(zeros), batch, pg.GRPO, log_probs=lambda x, _: x, optimizer=ascent
    )[0]


@jax.jit
def _descend(leaves: Any, moments: Any, gradient: Any, rate: Array) -> tuple[Any, Any]:
    change, moments = _optimiser(rate).update(gradient, moments, leaves)
    return optax.apply_updates(leaves, change), moments
