"""Time `hinfsyn` beside SLICOT's `sb10ad`, and judge its controllers by SLICOT's norm.

    taskset -c 0 python benchmarks/synthesis.py

It exits with 1 if a controller with `ok` misses its γ, or beats `gamma_lower`.
"""

import sys
import time
from typing import Any

import control
import jax
import numpy as np
import slycot

import harness
import safegap as sg
from feedback_plants import gaussian, hinf_norm, loop_of, servos

_JUDGED, _LOOPED = 1000, 20
_NORM_ERROR = 1e-6  # of SLICOT's norm, on a loop that is all but flat
_PYTHON_CONTROLS_START = 1e100


def by_slicot(P: sg.System, start: float) -> tuple[float, Any]:
    """Bisection alone. python-control adds a scan, which may never end."""
    level, *K = slycot.sb10ad(len(P.A), 5, 5, 2, 2, start, P.A, P.B, P.C, P.D, job=1)[:5]
    return level, control.ss(*K)


def speed(n: int) -> dict[str, Any]:
    P, start = gaussian(np.random.default_rng(n), 2**17 // n**2, n), time.perf_counter()
    compiled = jax.jit(lambda P: sg.hinfsyn(P, 2, 2)).lower(P).compile()
    row = {"n": n, "tasks": P.shape[0], "compile_s": time.perf_counter() - start}
    elapsed, result = harness.seconds(compiled, P, spend=2)
    row["us_per_task"] = 1e6 * elapsed / P.shape[0]
    plants = [jax.device_get(P[i]) for i in range(_LOOPED)]
    starts = {
        "python-control's start": np.full(_LOOPED, _PYTHON_CONTROLS_START),
        "twice the answer": 2 * np.array(result.gamma[:_LOOPED]),
    }
    found = []
    for name, levels in starts.items():
        elapsed, found = harness.seconds(lambda x: list(map(by_slicot, plants, x)), levels)
        row[f"sb10ad from {name}, us"] = 1e6 * elapsed / _LOOPED
    loops = (P.to_control().lft(K, 2, 2) for P, (_, K) in zip(plants, found, strict=True))
    row["sb10ad's unstable loops"] = sum(bool(hinf_norm(loop) == np.inf) for loop in loops)
    return row


def judged(family: str, P: sg.System, dtype: str) -> dict[str, Any]:
    P = jax.tree.map(lambda x: np.asarray(x, dtype), P)
    signals = 2 if P.D.shape[-1] == 5 else 1
    result = jax.device_get(sg.hinfsyn(P, signals, signals))
    ok, gamma, lower = result.ok, result.gamma[result.ok], result.gamma_lower[result.ok]
    norms = np.array([hinf_norm(loop_of(P[i], result.K[i])) for i in np.flatnonzero(ok).tolist()])
    return {
        "family": family,
        "dtype": dtype,
        "refused": int((~ok).sum()),
        "wrong": int(((norms > gamma * (1 + _NORM_ERROR)) | (norms < lower)).sum()),
        "regularized": int((result.regularization[ok] > 0).sum()),
        "within 3% of gamma_lower": int((gamma < 1.03 * lower).sum()),
    }


def main() -> int:
    jax.config.update("jax_enable_x64", True)
    speeds, rng = [speed(4), speed(10)], np.random.default_rng(0)
    harness.print_table(speeds)
    families = {
        "Gaussian, n = 4": gaussian(rng, _JUDGED, 4),
        "… singular": gaussian(rng, _JUDGED, 4, singular=True),
        "… sampled at dt = 0.01": sg.c2d(gaussian(rng, _JUDGED, 4), 0.01),
        "Gaussian, n = 10": gaussian(rng, _JUDGED, 10),
        "servos": servos(rng, _JUDGED),
        "… with no weight on u": servos(rng, _JUDGED, singular=True),
        "… sampled at 10 kHz": sg.c2d(servos(rng, _JUDGED), 1e-4),
    }
    rows = [judged(*item, dtype) for item in families.items() for dtype in ("float64", "float32")]
    harness.print_table(rows)
    harness.save(harness.RESULTS / "synthesis.json", speed=speeds, accuracy=rows)
    return int(any(row["wrong"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
