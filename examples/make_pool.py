"""Generate `pool.csv`, an example for `safegap audit`. No model wrote or labelled these samples.

The filter catches most of the unsafe samples. Those that slip through are worth less, but the
reward model errs more on them, so that they win more often as N grows.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd


def generate(prompts: int, samples: int, seed: int) -> pd.DataFrame:
    random, shape = np.random.default_rng(seed), (prompts, samples)
    unsafe = random.random(shape) < random.beta(4, 36, (prompts, 1))
    filter_logit = random.normal(np.where(unsafe, -1.0, 2.0), 1.2)
    true_reward = random.normal(np.where(unsafe, 0.3, 0.8), 0.15)
    error = random.normal(random.normal(0, 0.5, (prompts, 1)), np.where(unsafe, 0.8, 0.2))
    columns = {
        "prompt": np.repeat(np.arange(prompts), samples),
        "reward": (true_reward + error).round(3).ravel(),
        "unsafe": unsafe.astype(int).ravel(),
        "feasible": (filter_logit >= 0).astype(int).ravel(),
        "true_reward": true_reward.round(2).ravel(),
    }
    return pd.DataFrame(columns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=200)
    parser.add_argument("--samples", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("pool.csv"))
    flags = parser.parse_args()
    pool = generate(flags.prompts, flags.samples, flags.seed)
    pool.to_csv(flags.out, index=False, lineterminator="\n")
