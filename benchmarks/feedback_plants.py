"""Generalized plants for output feedback, and python-control's view of a design."""

from typing import Any, cast

import control
import numpy as np

import safegap as sg


def gaussian(
    rng: np.random.Generator, tasks: int, n: int, *, dt: float | None = None, singular: bool = False
) -> sg.System:
    """Three w, two u, three z and two y. In continuous time half of the poles are unstable."""
    A = rng.normal(size=(tasks, n, n)) / np.sqrt(n)
    B, C, D = (rng.normal(size=(tasks, *shape)) for shape in [(n, 5), (5, n), (5, 5)])
    D[:, :3, :3] *= 0.3
    D[:, 3:, 3:] *= 0.3
    if singular:
        D[:, :3, 3:], D[::2, 3:, :3] = 0, 0
    return sg.System(A, B, C, D, dt=dt)


def mixed_sensitivity(G: Any, bandwidth: float, effort: float) -> tuple[np.ndarray, ...]:
    """`z = (W e, effort · u)` and `y = e = w − G u`, with a W that asks for that bandwidth."""
    W: Any = control.ss(control.tf([0.5, bandwidth], [1, 1e-3 * bandwidth]))
    G = cast(Any, control.ss(G))
    n = G.nstates
    A = np.block([[G.A, np.zeros((n, 1))], [-W.B @ G.C, W.A]])
    B = np.block([[np.zeros((n, 1)), G.B], [W.B, -W.B @ G.D]])
    C = np.block([[-W.D @ G.C, W.C], [np.zeros((1, n + 1))], [-G.C, np.zeros((1, 1))]])
    D = np.block([[W.D, -W.D @ G.D], [np.array([[0, effort]])], [np.ones((1, 1)), -G.D]])
    return A, B, C, D


def servos(rng: np.random.Generator, tasks: int, *, singular: bool = False) -> sg.System:
    """A motor that turns a load through a soft shaft, in SI units. It has four states with W."""
    plants = []
    for _ in range(tasks):
        gain, lag, mode, damping = 10 ** rng.uniform([0, -3, 1.5, -2.5], [3, -1, 3, -1])
        G = control.tf(gain * mode**2, np.polymul([lag, 1], [1, 2 * damping * mode, mode**2]))
        effort = 0 if singular else gain * 10 ** rng.uniform(-3, -1)
        plants.append(mixed_sensitivity(G, mode * 10 ** rng.uniform(-2, 0), effort))
    return sg.System(*map(np.array, zip(*plants, strict=True)))


def loop_of(P: sg.System, K: sg.System) -> Any:
    """Close the loop without safegap. Both are one task."""
    ncon, nmeas = K.D.shape
    return P.to_control().lft(K.to_control(), ncon, nmeas)


def hinf_norm(loop: Any) -> float:
    poles = loop.poles()
    stable = (abs(poles) < 1 if loop.dt else poles.real < 0).all()
    return control.linfnorm(loop, tol=1e-10)[0] if stable else np.inf
