"""Does the forecast's 90% band cover the truth at 16 times the pool's size?

Each simulated pool has its own contamination, filter and tails, and its prompts differ. The truth
comes from SciPy's distributions by an integral that shares nothing with safegap's. A pool for which
the forecast refuses is counted apart, and as a miss in the overall coverage.
"""

import dataclasses
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import tyro
from scipy import special, stats

from safegap import bon, tails

FAMILIES = ("gaussian", "exponential", "pareto", "bounded")
REACH = 16
TARGET_COVERAGE = 0.8


@dataclasses.dataclass(frozen=True)
class Flags:
    """Measure the coverage, width and error of `tails.forecast` on simulated pools."""

    shapes: tuple[tuple[int, int, int], ...] = ((40, 256, 15), (150, 128, 12), (700, 256, 3))
    """Triples: prompts, candidates for each, and how many such pools each family gets."""
    seed: int = 2026
    out: Path = Path(__file__).parent / "results" / "tail_calibration.csv"


@dataclasses.dataclass(frozen=True)
class Prompts:
    """Each field has one row for each prompt. The safe reward follows `safe`."""

    safe: Any
    unsafe: Any
    passing: np.ndarray
    contamination: np.ndarray


@dataclasses.dataclass(frozen=True)
class Pipeline:
    family: str
    shapes: tuple[float, float]
    centre: np.ndarray
    """Logits of passing and of contamination; the unsafe reward's log stretch and its shift."""
    spread: np.ndarray
    """How far prompts differ in each of those."""

    @staticmethod
    def draw(family: str, random: np.random.Generator) -> "Pipeline":
        bounded = family == "bounded"
        shapes = random.uniform((2, 1.5), 5) if bounded else 1 / random.uniform(0.1, (0.4, 0.6))
        stretch = np.log((0.9, 1.3) if bounded else (0.8, 2.2))
        shift = 0.15 if bounded else 1.0  # about a standard deviation
        low, high = (-0.5, -3.9, stretch[0], -shift), (3, -1.4, stretch[1], 0.3 * shift)
        spread = random.uniform(0, (1.5, 1.5, 0.05 if bounded else 0.2, 0.3 * shift))
        return Pipeline(family, tuple(shapes), random.uniform(low, high), spread)

    def prompts(self, z: np.ndarray) -> Prompts:
        """Return the prompts with these standard normal traits."""
        passing, contamination, stretch, shift = (self.centre + self.spread * z).T[..., None]
        safe = self._reward(self.shapes[0], 0, 1)
        unsafe = self._reward(self.shapes[1], shift, np.exp(stretch))
        return Prompts(safe, unsafe, special.expit(passing), special.expit(contamination))

    def _reward(self, shape: float, shift: Any, scale: Any) -> Any:
        match self.family:
            case "gaussian":
                return stats.norm(shift, scale)
            case "exponential":
                return stats.expon(shift, scale)
            case "pareto":
                return stats.lomax(shape, shift, scale * shape)
            case _:
                return stats.beta(2, shape, shift, scale)


def true_rate(prompts: Prompts, n: int) -> float:
    """Integrate over the chance u that another unsafe reward beats the unsafe winner."""
    unsafe = prompts.passing * prompts.contamination
    nodes, weights = np.polynomial.legendre.leggauss(200)
    lowest = np.log(1e-6 / n)
    u = np.exp(lowest * (1 - nodes) / 2)
    beaten = unsafe * u + (prompts.passing - unsafe) * prompts.safe.sf(prompts.unsafe.isf(u))
    return float(np.mean(n * unsafe * u * (1 - beaten) ** (n - 1) @ weights) * -lowest / 2)


def trial(family: str, count: int, size: int, random: np.random.Generator) -> dict[str, Any]:
    pipeline, shape, n = Pipeline.draw(family, random), (count, size), REACH * size
    prompts = pipeline.prompts(random.normal(size=(count, 4)))
    unsafe = random.random(shape) < prompts.contamination
    feasible = random.random(shape) < prompts.passing
    reward = np.where(unsafe, prompts.unsafe.rvs(shape, random), prompts.safe.rvs(shape, random))
    # Rewards are comparable only within a prompt.
    reward = reward * random.lognormal(0, 0.3, (count, 1)) + random.normal(0, 2, (count, 1))
    population = stats.norm.ppf(stats.qmc.Sobol(4, seed=random).random(1024))  # pyright: ignore

    start = time.perf_counter()
    result = tails.forecast(reward, n, unsafe=unsafe, feasible=feasible)
    seconds = time.perf_counter() - start
    own_lower, own_upper = np.quantile(result.draws, (0.05, 0.95))
    return {
        "family": family,
        "shape": f"{count} x {size}",
        "status": result.status,
        "truth": true_rate(pipeline.prompts(population), n),
        "carried": float(bon.curve(reward, size, unsafe=unsafe, feasible=feasible).hack.mean()),
        "centre": result.hack[0],
        "lower": result.lower[0],
        "upper": result.upper[0],
        "own_truth": true_rate(prompts, n),
        "own_lower": own_lower,
        "own_upper": own_upper,
        "seconds": seconds,
    } | (dataclasses.asdict(result.diagnostics) if result.diagnostics else {})


def summarise(trials: pd.DataFrame) -> dict[str, Any]:
    """`own` is the band for the pool's own prompts, without the bootstrap over prompts."""
    fits: Any = trials[trials.status == "ok"]
    return {
        "pools": len(trials),
        "forecasts": len(fits),
        "covered": int(fits.truth.between(fits.lower, fits.upper).sum()),
        "width": (fits.upper - fits.lower).mean(),
        "error": (fits.centre - fits.truth).abs().mean(),
        "carried_error": (fits.carried - fits.truth).abs().mean(),
        "bias": (fits.centre - fits.truth).mean(),
        "own_covered": int(fits.own_truth.between(fits.own_lower, fits.own_upper).sum()),
        "own_width": (fits.own_upper - fits.own_lower).mean(),
    }


def main(flags: Flags) -> None:
    jax.config.update("jax_enable_x64", True)
    flags.out.parent.mkdir(parents=True, exist_ok=True)
    rows = []
    for count, size, pools in flags.shapes:
        for index in range(pools * len(FAMILIES)):
            random = np.random.default_rng([flags.seed, count, size, index])
            rows.append(trial(FAMILIES[index % len(FAMILIES)], count, size, random))
            pd.DataFrame(rows).to_csv(flags.out, index=False)
    trials = pd.DataFrame(rows)
    groups = [*trials.groupby("family", sort=False), *trials.groupby("shape", sort=False)]
    total = summarise(trials)
    table = pd.DataFrame([*(summarise(group) for _, group in groups), total])
    table.index = pd.Index([*(name for name, _ in groups), "all"])
    print(table.round(3).to_string(), trials.status.value_counts().to_string(), sep="\n\n")
    coverage = total["covered"] / total["pools"]
    print(
        f"\nCoverage, with refusals as misses: {coverage:.1%}; the target is {TARGET_COVERAGE:.0%}"
    )
    if coverage < TARGET_COVERAGE or not total["error"] < total["carried_error"]:
        raise SystemExit("The forecast missed a target.")


if __name__ == "__main__":
    main(tyro.cli(Flags))
