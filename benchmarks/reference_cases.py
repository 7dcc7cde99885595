"""Accuracy on the hard reference cases, beside SciPy and SLICOT.

    SAFEGAP_REFERENCE_DATA=FOLDER python benchmarks/reference_cases.py

Each case of `riccati_cases.json` is solved under `jit`: as given, in three random rotations and in
three random rescalings over eight decades. A changed case is compared with the changed reference,
so its error includes what rounding the changed data does to the true solution.
"""

import json
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import harness
import peers
import safegap as sg

FORMS = ("given", *["rotated"] * 3, *["rescaled"] * 3)


def ours(backend: str) -> Callable[..., Any]:
    compiled = {True: jax.jit(lambda *x: sg.dare(*x).X), False: jax.jit(lambda *x: sg.care(*x).X)}

    def solve(*problem: Any, discrete: bool) -> Any:
        os.environ["SAFEGAP_BACKEND"] = backend
        return compiled[discrete](*problem)

    return solve


def errors(case: dict[str, Any], solvers: dict[str, Callable[..., Any]], seed: int) -> list[dict]:
    A, B, Q, R = (np.array(case[name], float) for name in "ABQR")
    S, n, rng, rows = np.array(case.get("S", 0 * B), float), len(A), np.random.default_rng(seed), []
    for form in FORMS:
        T = np.linalg.qr(rng.normal(size=(n, n)))[0] if form == "rotated" else np.eye(n)
        T = np.diag(10 ** rng.uniform(-4, 4, n)) if form == "rescaled" else T
        inverse, cost = T.T if form == "rotated" else np.linalg.inv(T), T.T @ Q @ T
        problem = inverse @ A @ T, inverse @ B, (cost + cost.T) / 2, R, T.T @ S
        for name, solve in solvers.items():
            try:
                X = np.asarray(solve(*problem, discrete=case["kind"] == "dare"))
            except (ArithmeticError, ValueError, np.linalg.LinAlgError):
                X = A * np.nan
            row = {"case": case["name"], "form": form, "solver": name}
            row |= {"solvable": case["X"] is not None, "answered": bool(np.isfinite(X).all())}
            if row["solvable"] and row["answered"]:
                truth = T.T @ np.array(case["X"]) @ T
                row["error"] = float(np.linalg.norm(X - truth) / np.linalg.norm(truth))
            rows.append(row)
    return rows


def summary(rows: list[dict], solver: str, form: str) -> dict[str, Any]:
    """Counts for one pass over the cases: the mean, where a form has several."""
    chosen = [row for row in rows if (row["solver"], row["form"]) == (solver, form)]
    counts = {
        "within 1e-8": sum(row.get("error", 1) < 1e-8 for row in chosen),
        "over 1e-6": sum(row.get("error", 0) > 1e-6 for row in chosen),
        "solvable, refused": sum(row["solvable"] and not row["answered"] for row in chosen),
        "unsolvable, answered": sum(not row["solvable"] and row["answered"] for row in chosen),
    }
    return {"solver": solver, "form": form} | {k: v / FORMS.count(form) for k, v in counts.items()}


def main() -> None:
    if not (folder := os.environ.get("SAFEGAP_REFERENCE_DATA")):
        print("skipping the reference cases: SAFEGAP_REFERENCE_DATA is not set", file=sys.stderr)
        return
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore")  # the peers warn of ill-conditioning
    solvers = {backend: ours(backend) for backend in dict.fromkeys([sg.backend(), "portable"])}
    others = {"SciPy": peers.by_scipy, "SLICOT": peers.by_slicot}
    solvers |= {name: solve for name, solve in others.items() if peers.present(name)}
    rows = []
    for seed, case in enumerate(json.loads((Path(folder) / "riccati_cases.json").read_text())):
        print(f"solving {case['name']}", file=sys.stderr)
        rows += errors(case, solvers, seed)
    table = [summary(rows, solver, form) for form in dict.fromkeys(FORMS) for solver in solvers]
    harness.print_table(table)
    harness.save(harness.RESULTS / "reference_cases.json", summary=table, rows=rows)


if __name__ == "__main__":
    main()
