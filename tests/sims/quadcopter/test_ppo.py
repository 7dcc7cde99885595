import runpy
from pathlib import Path

import jax
import numpy as np

from safegap_sims.quadcopter import Quadcopter

EXAMPLE = Path(__file__).parents[3] / "examples/train_ppo.py"


def test_the_example_trains_a_pilot_and_leaves_jax_as_it_was():
    """An untrained pilot, like one that hovers, ends about as far off as it began."""
    before = set(vars(jax))
    targets = np.random.default_rng(1).uniform([-4, -4, 4], 4, (64, 3)).astype("f4")
    with jax.enable_x64(False), jax.numpy_rank_promotion("allow"):
        policy = runpy.run_path(str(EXAMPLE))["train"](1_500_000)
        miss = jax.jit(lambda: Quadcopter().fly(policy, 0 * targets, targets).miss)()
    assert np.median(miss / np.linalg.norm(targets, axis=1)) < 0.8
    assert "device_put_replicated" not in set(vars(jax)) - before
