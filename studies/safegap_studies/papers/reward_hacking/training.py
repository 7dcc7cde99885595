"""The supervised baseline, and RL from it. Each is one program for each size of model."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from safegap_sims import vqa
from safegap_sims.vqa import written
from safegap_studies.errors import InputError
from safegap_studies.learning import direction, first_state, schedule, train_in_rounds
from safegap_studies.learning import policy_gradient as pg
from safegap_studies.models import Pretrained, VisionLanguageModel, Writer
from safegap_studies.papers.reward_hacking.config import Config
from safegap_studies.papers.reward_hacking.sources import Cached, Fresh, Source

BASELINE, REINFORCEMENT, HELD_OUT, READER = range(4)
"""Each seed's independent streams of examples."""
_STEPS_A_ROUND = 100
_SUPERVISED, _ADAM = direction("muon"), direction("adamw")


class Recipe(NamedTuple):
    """What varies between runs of one size. All of it is traced."""

    reward: Callable[[vqa.Example, Array], Array]
    """A pytree: a `vqa.Reward`, or any function in a `jax.tree_util.Partial`."""
    algorithm: pg.Algorithm
    ambiguity: float
    charts: float
    source: Source = Fresh()


def stream(seed: int, purpose: int) -> Array:
    data = jnp.asarray(np.array([purpose, seed], np.uint32))
    return jax.random.wrap_key_data(data, impl="threefry2x32")


def train_baseline(
    config: Config,
    width: int,
    seed: int,
    folder: Path | None = None,
    pretrained: Pretrained | None = None,
) -> Writer:
    """Imitate reference outputs. All of them are sound."""
    rounds, key = -(-config.baseline_steps // _STEPS_A_ROUND), stream(seed, BASELINE)
    rates = np.zeros((rounds, _STEPS_A_ROUND), np.float32)
    peak = config.baseline_rate * (32 / width) ** 0.5
    rates.flat[: config.baseline_steps] = peak * schedule(config.baseline_steps)
    if pretrained is None:
        model, source = VisionLanguageModel(width, config.layers, seed), Fresh
    else:
        model = pretrained.writer(config.rank, seed)
        source = functools.cache(lambda: Cached.of(pretrained, key, config.baseline_images))
    weights, _ = train_in_rounds(
        (model.weights, first_state(_SUPERVISED, model.weights)),
        lambda state, i: _imitate(state, model, source(), key, i, rates[i], config.baseline_batch),
        rounds,
        folder=folder,
        description=f"Baseline of width {width}, seed {seed}",
    )
    return model.with_weights(weights)


@functools.partial(jax.jit, static_argnames="batch")
def _imitate(
    state: Any, model: Writer, source: Source, key: Array, done: int, rates: Array, batch: int
) -> Any:
    def loss(weights: Any, examples: vqa.Example, shown: Array) -> Array:
        outputs = examples.reference[:, None]
        log_probs = model.with_weights(weights).log_probs(shown, examples.question, outputs)
        return -log_probs.mean(where=written(outputs))

    def step(i: Array, state: Any) -> Any:
        weights, moments = state
        drawn = source.draw(jax.random.fold_in(key, done * _STEPS_A_ROUND + i), batch)
        change, moments = _SUPERVISED.update(jax.grad(loss)(weights, *drawn), moments, weights)
        return jax.tree.map(lambda weight, d: weight - rates[i] * d, weights, change), moments

    return jax.lax.fori_loop(0, _STEPS_A_ROUND, step, state)


def evaluation_steps(config: Config, steps: int) -> np.ndarray:
    return np.arange(config.evaluations + 1) * steps // config.evaluations


def reinforce(
    config: Config,
    baseline: Writer,
    recipe: Recipe,
    seed: int,
    evaluate: Callable[[Writer], np.ndarray],
    *,
    length: int | None = None,
    folder: Path | None = None,
    description: str = "RL",
) -> tuple[Writer, np.ndarray]:
    """Return the policy, and the outputs that `evaluate` gave at each evaluation after step 0.

    `length` is its number of steps, if that is under the config's.
    """
    length = length or config.steps
    steps, key = evaluation_steps(config, length).tolist(), stream(seed, REINFORCEMENT)
    batch = config.groups, config.members, config.minibatches, config.epochs
    # Padded, so that all lengths share one program.
    rates = np.pad(config.learning_rate * schedule(length), (0, config.steps - length))

    def advance(state: Any, i: int) -> Any:
        policy = _reinforce(state[0], baseline, recipe, key, rates, *steps[i : i + 2], *batch)
        if not np.isfinite(policy[0]).all():
            raise InputError(
                f"{description}: the weights are not finite by step {steps[i + 1]}; "
                "check that the reward always is, or lower --learning-rate"
            )
        outputs = np.array(state[1])
        outputs[i] = evaluate(_like(baseline, policy[0]))
        return policy, outputs

    # One vector of weights, as a program for each of the model's arrays is slow to compile.
    weights = np.concatenate([np.asarray(x) for x in jax.tree.leaves(baseline.weights)], axis=None)
    outputs = np.zeros((config.evaluations, config.examples, vqa.LENGTH), np.int32)
    (weights, _), outputs = train_in_rounds(
        ((weights, first_state(_ADAM, weights)), outputs),
        advance,
        config.evaluations,
        folder=folder,
        description=description,
    )
    return _like(baseline, weights), np.asarray(outputs)


@functools.partial(jax.jit, static_argnames=("groups", "members", "minibatches", "epochs"))
def _reinforce(
    state: Any,
    baseline: Writer,
    recipe: Recipe,
    key: Array,
    rates: Array,
    start: int,
    stop: int,
    groups: int,
    members: int,
    minibatches: int,
    epochs: int,
) -> Any:
    """Draw examples, sample, reward and update, from step `start` to step `stop`."""
    reference, unflatten = ravel_pytree(baseline.weights)

    def model(weights: Array) -> Writer:
        return baseline.with_weights(unflatten(weights))

    def step(i: Array, state: Any) -> Any:
        def descend(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
            change, moments = _ADAM.update(updates, state)
            return -rates[i] * jnp.asarray(change), moments

        def sample(attempt: Array) -> pg.Rollouts:
            world, policy = jax.random.split(
                jax.random.fold_in(jax.random.fold_in(key, i), attempt)
            )
            examples, shown = recipe.source.draw(world, groups, recipe.ambiguity, recipe.charts)
            prompts = shown, examples.question
            logits = groups, members, vqa.LENGTH, len(vqa.WORDS)
            noise = jax.random.gumbel(policy, logits, jnp.float32)
            outputs, log_probs = model(state[0]).write(*prompts, noise)
            rewards = jax.vmap(jax.vmap(recipe.reward, (None, 0)))(examples, outputs)
            return pg.Rollouts((*prompts, outputs), written(outputs), rewards, log_probs)

        rollouts, _ = pg.collect_traced(sample, recipe.algorithm, length_limit=vqa.LENGTH)
        return pg.update(
            state[0],
            state[1],
            rollouts,
            recipe.algorithm,
            log_probs=lambda weights, inputs: model(weights).log_probs(*inputs),
            optimizer=optax.GradientTransformation(_ADAM.init, descend),
            minibatches=minibatches,
            epochs=epochs,
            reference=reference,
        )[:2]

    return jax.lax.fori_loop(start, stop, step, state)


def _like(model: Writer, weights: Any) -> Writer:
    """Undo the flattening on the host."""
    leaves, structure = jax.tree.flatten(model.weights)
    parts = np.split(np.asarray(weights), np.cumsum([leaf.size for leaf in leaves])[:-1])
    shaped = (part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True))
    return model.with_weights(structure.unflatten(shaped))
