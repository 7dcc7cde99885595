"""Train the quadcopter with Brax's PPO: python examples/train_ppo.py [--steps 3000000]

The pilot learns to reach a target in two seconds, on vehicles of several masses and with no zones.
It needs the extra `quadcopter`.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Generator, Sequence
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import tyro
from brax.training.agents.ppo import networks
from brax.training.agents.ppo import train as ppo
from jax import Array

from safegap_sims.quadcopter import Airspace, Quadcopter

MIXER = np.float32([[1, 1, -1, -1], [1, 1, 1, 1], [1, -1, 1, -1], [1, -1, -1, 1]])
"""From lift, roll, pitch and yaw to the four rotors."""
MOST_SPIN, SPIN_GAIN = 2.0, 0.04
SCALES = np.float32([4, 4, 4, 0.5, 0.5, 0.5, 3, 3, 3, 4, 4, 4])
"""The usual sizes of the distance to go, the attitude, the velocity and the spin."""


def rotors(command: Array, seen: Array) -> Array:
    """The pilot asks for lift and a spin, as people do. Trying rotors one by one only tumbles."""
    torque = SPIN_GAIN * (MOST_SPIN * command[1:] - seen[9:12])
    return jnp.matmul(MIXER, jnp.concatenate([command[:1], torque]))


class Piloted(Quadcopter):
    """Takes the pilot's commands, and keeps the reward in [0, 1] so that no tumble swamps it.

    It is no `Wrapper`, as Brax's domain randomization skips the wrappers beneath it.
    """

    def step(self, state: Any, action: Any) -> Any:
        after = super().step(state, rotors(action, state.obs))
        return dataclasses.replace(after, reward=jnp.exp(-2 * jnp.sqrt(-after.reward)))


def small_networks(_: Any, actions: int, **__: Any) -> Any:
    def features(seen: Array, _: Any) -> Array:
        relative = seen[..., :12].at[..., :3].subtract(seen[..., 12:])
        return relative / jnp.broadcast_to(SCALES, relative.shape)

    return networks.make_ppo_networks(len(SCALES), actions, features, (32, 32), (64, 64))


def with_payloads(sys: Any, rng: Array) -> tuple[Any, Any]:
    """Brax's domain randomization: each environment's vehicle is up to a fifth heavier."""
    mass = jax.vmap(lambda key: sys.link.inertia.mass * (1 + 0.2 * jax.random.uniform(key)))(rng)
    axes = jax.tree.map(lambda _: None, sys).tree_replace({"link.inertia.mass": 0})
    return sys.tree_replace({"link.inertia.mass": mass}), axes


@contextlib.contextmanager
def replication_restored() -> Generator[None]:
    """Brax 0.14.2 calls `jax.device_put_replicated`, which JAX has dropped."""

    def replicated(tree: Any, devices: Sequence[Any]) -> Any:
        split = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), "i"), jax.P("i"))
        return jax.tree.map(lambda x: jax.device_put(jnp.stack([x] * len(devices)), split), tree)

    with mock.patch.object(jax, "device_put_replicated", replicated, create=True):
        yield


def train(steps: int, seed: int = 0) -> Callable[[Array], Array]:
    """Return a policy from the environment's observation to its action."""
    with replication_restored():
        make_policy, weights, _ = ppo.train(
            Piloted(Airspace([], ground=None)),
            steps,
            episode_length=100,
            randomization_fn=with_payloads,
            network_factory=small_networks,
            num_envs=256,
            batch_size=32,
            num_minibatches=8,
            unroll_length=20,
            num_updates_per_batch=4,
            learning_rate=2e-3,
            entropy_cost=1e-3,
            discounting=0.97,
            reward_scaling=0.1,
            max_grad_norm=1.0,
            run_evals=False,
            seed=seed,
        )
    pilot, unused = make_policy(weights, deterministic=True), jax.random.key(0)
    return lambda seen: rotors(pilot(seen, unused)[0], seen)


def main(steps: int = 3_000_000, seed: int = 0) -> None:
    """Train for so many steps of the environment, and then fly to 1,000 new targets."""
    policy = train(steps, seed)
    targets = np.random.default_rng(seed).uniform([-4, -4, 4], 4, (1000, 3)).astype("f4")
    miss = jax.jit(lambda: Quadcopter().fly(policy, np.zeros(3, "f4"), targets).miss)()
    start, end = np.median(np.linalg.norm(targets, axis=1)), np.median(miss)
    print(f"Median distance from the target: {start:.2f} m at the start, {end:.2f} m at the end")


if __name__ == "__main__":
    tyro.cli(main)
