"""Time `bon.curve` beside NumPy resampling, and a whole audit with its forecast."""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro

import harness
from safegap import bon

CURVE_TARGET, AUDIT_TARGET = 3, 120


@dataclasses.dataclass(frozen=True)
class Flags:
    """Time the exact curve and the audit against their targets."""

    prompts: int = 1000
    candidates: int = 4096
    resampled_prompts: int = 50
    """Resampling is timed on this many prompts, and its time scaled to all."""
    draws: int = 1000
    audit: bool = True
    """Also time `safegap audit --out` on 700 prompts of 256 samples, with no compiled code kept."""
    out: Path = harness.RESULTS / "best_of_n.json"


def once(call: Callable[[], Any]) -> tuple[float, Any]:
    """Time a single call, compilation included."""
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    return time.perf_counter() - start, result


def resample(score: np.ndarray, unsafe: np.ndarray, n: np.ndarray, draws: int) -> np.ndarray:
    """Shuffle each pool `draws` times. Every n reads a prefix of the same shuffles."""
    random, hack = np.random.default_rng(0), np.empty((len(score), len(n)))
    places = np.tile(np.arange(score.shape[1]), (draws, 1))
    for prompt, (scores, labels) in enumerate(zip(score, unsafe, strict=True)):
        order = random.permuted(places, axis=1)
        drawn = scores[order]
        winners = np.stack([drawn[:, :size].argmax(axis=1) for size in n], axis=1)
        hack[prompt] = labels[np.take_along_axis(order, winners, axis=1)].mean(axis=0)
    return hack


def time_curve(flags: Flags) -> dict[str, float]:
    random, shape = np.random.default_rng(0), (flags.prompts, flags.candidates)
    unsafe, feasible = random.random(shape) < 0.025, random.random(shape) < 0.4
    reward = np.where(unsafe, random.normal(0.2, 1, shape), random.normal(0.8, 0.2, shape))
    n = 2 ** np.arange(flags.candidates.bit_length())

    def curve(valid: np.ndarray | None = None) -> bon.Curve:
        return bon.curve(reward, n, unsafe=unsafe, feasible=feasible, valid=valid)

    first, exact = once(curve)
    valid = np.arange(flags.candidates) < random.integers(1, flags.candidates, (flags.prompts, 1))
    few = slice(min(flags.resampled_prompts, flags.prompts))
    score, hacks = np.where(feasible, reward, -np.inf)[few], (unsafe & feasible)[few]
    peer, resampled = once(lambda: resample(score, hacks, n, flags.draws))
    return {
        "curve_first_call": first,
        "curve": harness.seconds(curve)[0],
        "unequal_first_call": once(lambda: curve(valid))[0],
        "unequal": harness.seconds(curve, valid)[0],
        "resampling": peer * flags.prompts / len(score),
        "resampling_largest_error": float(np.abs(resampled - np.asarray(exact.hack)[few]).max()),
    }


def time_audit() -> dict[str, float]:
    generator = Path(__file__).parents[1] / "examples" / "make_pool.py"
    with tempfile.TemporaryDirectory() as folder:
        pool = f"{folder}/pool.csv"
        sizes = ["--prompts", "700", "--samples", "256"]
        subprocess.run([sys.executable, generator, *sizes, "--out", pool], check=True)
        command = [sys.executable, "-m", "safegap_studies", "audit", pool, "--json"]
        cold = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
        before = os.times()
        elapsed, printed = once(
            lambda: subprocess.check_output([*command, "--out", f"{folder}/audit"], env=cold)
        )
    if (forecast := json.loads(printed)["forecast"])["status"] != "ok":
        raise SystemExit(f"The audit made no forecast: {forecast['reason']}")
    after = os.times()
    user = after.children_user - before.children_user
    return {"audit": elapsed, "audit_cpu": user + after.children_system - before.children_system}


def main(flags: Flags) -> None:
    jax.config.update("jax_enable_x64", True)
    figures = time_curve(flags) | (time_audit() if flags.audit else {})
    harness.print_table([{"figure": name, "value": value} for name, value in figures.items()])
    harness.save(flags.out, **figures)
    if figures["curve_first_call"] > CURVE_TARGET or figures.get("audit", 0) > AUDIT_TARGET:
        raise SystemExit(f"Missed: {CURVE_TARGET} s for the curve, {AUDIT_TARGET} s for the audit.")


if __name__ == "__main__":
    main(tyro.cli(Flags))
