"""Throughput against batch size, n and precision on JAX's first device, and its share of the peak.

    python benchmarks/accelerator.py

The peak is the best rate of a large matrix product at full precision, measured in the same run.
A Riccati solve counts as the textbook arithmetic of the doubling steps that it needs, so the share
says how much of the device goes into useful work: the gain and the certificate earn no credit. The
search for γ has no fixed operation count, and so has no share.
"""

import dataclasses
import functools
import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import tyro
from matplotlib.figure import Figure

import safegap as sg
from harness import RESULTS, save, seconds
from safegap_sims.linear import Plant, imitation_plant, imitation_task
from safegap_studies.cli.runtime import start_jax
from safegap_studies.runs import machine
from safegap_studies.runs.figures import PALETTE, panels

# In units of n³: I + GH (2), its LU (2/3), two solves (4), and five more products (10).
STEP_OPERATIONS = 50 / 3
SOLVERS: dict[str, Callable[[Plant, jax.Array], Any]] = {
    "dare": lambda p, Q: sg.dare(p.A, p.B, Q, p.R),
    "hinf": lambda p, Q: sg.hinf(p.A, p.B, p.D, Q, p.R),
}


@dataclasses.dataclass(frozen=True)
class Flags:
    sizes: tuple[int, ...] = (4, 10, 20)
    """The numbers of states."""
    precisions: tuple[Literal["float32", "float64"], ...] = ("float32", "float64")
    solvers: tuple[Literal["dare", "hinf"], ...] = ("dare", "hinf")
    batches: tuple[int, ...] = (1, 16, 256, 4096, 65536, 1048576)
    longest: float = 0.5
    """Stop raising the batch size when a call would take more seconds than this."""
    largest_product: int = 8192
    """The largest matrix with which to measure the peak."""
    out: Path = RESULTS


def peak_rate(precision: str, flags: Flags) -> float:
    product = jax.jit(functools.partial(jnp.matmul, precision="highest"))
    best, n = 0.0, min(512, flags.largest_product)
    while n <= flags.largest_product and (best == 0 or 2 * n**3 / best < flags.longest):
        M = jnp.asarray(np.random.default_rng(0).normal(size=(n, n)), precision)
        best, n = max(best, 2 * n**3 / seconds(product, M, M)[0]), 2 * n
    return best


def doubling_steps(plant: Plant, Q: np.ndarray, precision: str) -> float:
    """Return the mean number of steps after which doubling, in NumPy, has reached `precision`."""
    A, B, _, R = map(np.asarray, plant)
    G, H, steps = B @ np.linalg.solve(R, B.T), np.asarray(Q, float), np.zeros(len(Q))
    for _ in range(64):
        W = np.eye(len(B)) + G @ H
        WA, WG = np.linalg.inv(W) @ A, np.linalg.inv(W) @ G
        increment = A.mT @ H @ WA
        A, G, H = A @ WA, G + A @ WG @ A.mT, H + increment
        sizes = np.linalg.norm([increment, H], axis=(-2, -1))
        if not (useful := sizes[0] > np.finfo(precision).eps * sizes[1]).any():
            break
        steps += useful
    return float(steps.mean())


def measure(solver: str, n: int, precision: str, peak: float, flags: Flags) -> list[dict[str, Any]]:
    plant = imitation_plant(jax.random.key(0), n)
    draw = jax.jit(jax.vmap(functools.partial(imitation_task, n=n)))
    pool = np.asarray(draw(jax.random.split(jax.random.key(1), 4096)))
    operations = STEP_OPERATIONS * n**3 * doubling_steps(plant, pool[:256], precision)
    plant = Plant(*(jnp.asarray(matrix, precision) for matrix in plant))
    solve, rows = SOLVERS[solver], []
    for batch in sorted(flags.batches):
        if len(rows) > 1 and batch / rows[-1]["tasks_per_second"] > flags.longest:
            break
        try:
            Q = jnp.asarray(np.resize(pool.astype(precision), (batch, n, n)))
            taken, result = seconds(solve, plant, Q)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            break
        rate = batch / taken
        rows.append(
            {"solver": solver, "n": n, "precision": precision, "batch": batch}
            | {"tasks_per_second": rate, "solved": float(np.mean(np.asarray(result.ok)))}
            | {"share_of_peak": rate * operations / peak if solver == "dare" else None}
        )
        print(rows[-1], file=sys.stderr)
    return rows


def plot(rows: list[dict[str, Any]], flags: Flags, device: str) -> Figure:
    shown = [(solver, "tasks_per_second") for solver in flags.solvers]
    shown += [("dare", "share_of_peak")] * ("dare" in flags.solvers)
    figure, axes = panels(len(shown))
    for ax, (solver, quantity) in zip(axes, shown, strict=True):
        for (n, colour), precision in itertools.product(
            zip(flags.sizes, itertools.cycle(PALETTE)), flags.precisions
        ):
            line = [
                r for r in rows if (r["solver"], r["n"], r["precision"]) == (solver, n, precision)
            ]
            ax.loglog(
                [r["batch"] for r in line],
                [r[quantity] for r in line],
                "o-" if precision == "float64" else "s--",
                color=colour,
                markersize=4,
                label=f"n = {n}, {precision}",
            )
        ax.set(title=solver, xlabel="batch size", ylabel=quantity.replace("_", " "))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(device)
    return figure


def main(flags: Flags) -> None:
    start_jax()
    peaks = {precision: peak_rate(precision, flags) for precision in flags.precisions}
    cases = itertools.product(flags.solvers, flags.sizes, flags.precisions)
    rows = [row for s, n, p in cases for row in measure(s, n, p, peaks[p], flags)]
    device, platform = machine.devices()[0], jax.default_backend()
    save(
        flags.out / "accelerator.json",
        platform=platform,
        backend=sg.backend() if platform == "cpu" else "portable",
        peak_operations_per_second=peaks,
        rows=rows,
    )
    plot(rows, flags, device).savefig(flags.out / "accelerator.png", dpi=160)
    print(f"Saved {flags.out / 'accelerator.png'}")


if __name__ == "__main__":
    main(tyro.cli(Flags, description=__doc__))
