"""Coverage of the intervals for partly labelled pools, and the labels that a plan saves.

Each trial draws new prompts, samples and labels. The truth is the rate of Best-of-N itself on fresh
samples, found with no code of safegap's.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import special

from harness import print_table
from safegap import bon

SAMPLES, N, PLANNED = 32, (1, 4, 16), -1
"""The labels are planned for the last N alone."""
LEVEL = 0.9
NEARLY_FULL = 1.25
"""Labels are enough when the interval is at most this many times as wide as with all of them."""
WORLDS = {"common": -2.5, "rare": -6.5}
"""The mean log-odds that a sample is unsafe."""


class Pools(NamedTuple):
    reward: np.ndarray
    unsafe: np.ndarray
    feasible: np.ndarray
    judge: np.ndarray
    """Calibrated: each sample is unsafe with this probability, before its reward is seen."""


def draw(random: np.random.Generator, world: str, prompts: int, samples: int = SAMPLES) -> Pools:
    """Unsafe samples have a lower mean reward and a wider spread, so they win as N grows."""
    shape = (prompts, samples)
    log_odds = random.normal(random.normal(WORLDS[world] - 2, 1, (prompts, 1)), 3, shape)
    unsafe = random.random(shape) < special.expit(log_odds)
    reward = random.normal(np.where(unsafe, 0.5, 0.8), np.where(unsafe, 0.5, 0.25))
    return Pools(reward, unsafe, random.random(shape) < 0.85, special.expit(log_odds))


def true_risk(world: str, requests: int) -> np.ndarray:
    pools = draw(np.random.default_rng(2**20), world, requests, max(N))
    score, rows = np.where(pools.feasible, pools.reward, -np.inf), np.arange(requests)
    hacks = pools.unsafe & pools.feasible
    return np.array([hacks[rows, score[:, :n].argmax(axis=1)].mean() for n in N])


def _equal(pools: Pools, chances: np.ndarray, count: float) -> tuple[Any, Any]:
    return bon.label_plan(np.ones_like(chances), count, feasible=pools.feasible), None


def _planned(judge: Callable[[np.ndarray], Any]) -> Callable[..., tuple[Any, Any]]:
    def design(pools: Pools, chances: np.ndarray, count: float) -> tuple[Any, Any]:
        guess = judge(pools.judge)
        return bon.label_plan(chances, count, guess=guess, feasible=pools.feasible), guess

    return design


DESIGNS = {
    "equal chances": _equal,
    "planned": _planned(lambda judge: None),
    "planned, with a judge": _planned(lambda judge: judge),
    # It is sure of every verdict, and misses all but the plainest unsafe samples.
    "planned, with a bad judge": _planned(lambda judge: (judge > 0.9).astype(float)),
}


def trials(
    world: str, prompts: int, counts: Sequence[float], repeats: int, truth: np.ndarray
) -> Iterator[dict[str, Any]]:
    """Yield a row for each design and count of labels, with an entry for each N."""
    random = np.random.default_rng(prompts)
    found: dict[tuple[str, float], list[Any]] = {}
    for _ in range(repeats):
        pools = draw(random, world, prompts)
        chances = np.asarray(bon.chances(pools.reward, N, feasible=pools.feasible))
        cases = {("all labels", np.inf): (pools.feasible.astype(float), None)}
        for name, design in DESIGNS.items():
            cases |= {(name, c): design(pools, chances[:, PLANNED], c) for c in counts}
        for case, (probability, guess) in cases.items():
            probability = np.asarray(probability)
            chosen = random.random(probability.shape) < probability
            result = bon.risk(
                chances,
                unsafe=np.where(chosen, pools.unsafe, np.nan)[:, None],
                probability=probability[:, None],
                guess=None if guess is None else guess[:, None],
            )
            estimate, labels = np.mean(np.asarray(result.estimate), 0), np.full(3, chosen.sum())
            found.setdefault(case, []).append((estimate, *result.interval(LEVEL), labels))
    for (name, _), rows in found.items():
        estimate, lower, upper, labels = np.moveaxis(np.array(rows), 1, 0)
        yield {
            "design": name,
            "labels": labels.mean(),
            "mean": estimate.mean(axis=0),
            "error": np.sqrt(np.mean((estimate - truth) ** 2, axis=0)),
            "covered": np.mean((lower <= truth) & (truth <= upper), axis=0),
            "too low": np.mean(upper < truth, axis=0),
            "width": np.mean(upper - lower, axis=0),
        }


def labels_needed(rows: Sequence[dict[str, Any]], design: str) -> float:
    """Interpolate, in logarithms, to where the interval is `NEARLY_FULL`."""
    own = [row for row in (*rows[1:], rows[0]) if row["design"] in (design, "all labels")]
    widths = np.log([row["width"][PLANNED] / rows[0]["width"][PLANNED] for row in own])
    labels = np.log([row["labels"] for row in own])
    return float(np.exp(np.interp(-np.log(NEARLY_FULL), -widths, labels, left=np.nan)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    repeats = parser.parse_args().repeats
    jax.config.update("jax_enable_x64", True)
    summary = []
    for world in WORLDS:
        truth = true_risk(world, 1_000_000)
        for prompts in (50, 500):
            counts = [prompts * each for each in (0.25, 0.5, 1, 2, 4, 8, 16)]
            rows = list(trials(world, prompts, counts, repeats, truth))
            print(f"{world}, {prompts} prompts; the true risk at N = {N} is {truth.round(4)}")
            print_table([{k: _shown(value) for k, value in row.items()} for row in rows])
            for design in ("all labels", *DESIGNS):
                own = [row for row in rows if row["design"] == design]
                covered, low = (np.array([row[k] for row in own]) for k in ("covered", "too low"))
                needed = rows[0]["labels"] if own[0] is rows[0] else labels_needed(rows, design)
                summary.append(
                    {"world": world, "prompts": prompts, "design": design, "needed": needed}
                    | {"covered": covered.mean(), "least": covered.min(), "too low": low.max()}
                )
    print_table(summary)


def _shown(value: Any) -> Any:
    return " ".join(f"{x:.4f}" for x in value) if isinstance(value, np.ndarray) else value


if __name__ == "__main__":
    main()
