"""Why a task failed, and what to try."""

import enum
from typing import Any

import numpy as np


class Status(enum.IntEnum):
    """The outcome of one task. Results hold these as int32, and the numbers never change."""

    OK = 0
    NOT_FINITE = 1
    NOT_SYMMETRIC = 2
    NOT_DEFINITE = 3
    UNSTABILIZABLE = 4
    MARGINAL = 5
    NO_SOLUTION = 6
    INACCURATE = 7
    INFEASIBLE = 8
    NEEDS_SLACK = 9
    UNSTABLE = 10
    SINGULAR = 11
    NEEDS_CPU = 12
    UNDETECTABLE = 13
    BOUNDARY_POLE = 14
    FEEDTHROUGH = 15

    @property
    def advice(self) -> str:
        """The likely cause, and what to try."""
        return _ADVICE[self]


_ADVICE = {
    Status.OK: "solved and certified",
    Status.NOT_FINITE: "an input holds NaN or infinity",
    Status.NOT_SYMMETRIC: "Q or R is not symmetric; if that is meant, pass (Q + Qᵀ)/2",
    Status.NOT_DEFINITE: (
        "H∞ needs Q − SR⁻¹Sᵀ positive semidefinite and R positive definite; "
        "over a horizon, every input must have a positive cost"
    ),
    Status.UNSTABILIZABLE: (
        "to working precision, B cannot move a mode of A that is not stable; "
        "add an input that reaches it"
    ),
    Status.MARGINAL: (
        "a closed-loop pole is on the stability boundary, or rounding could put it there; "
        "give that mode a cost in Q"
    ),
    Status.NO_SOLUTION: (
        "no stabilizing solution was found, and the cost is not positive definite; "
        "check the signs of Q, R and S, and in continuous time that R is invertible"
    ),
    Status.INACCURATE: (
        "too ill-conditioned to certify; use float64, or if this is float64, drop the modes "
        "that are far faster than the rest and strengthen the inputs that barely reach theirs"
    ),
    Status.INFEASIBLE: "no controller achieves this γ; raise it, or leave it out for the least γ",
    Status.NEEDS_SLACK: "the least γ needs infinite gain; pass slack > 0 to get a controller",
    Status.UNSTABLE: "A is not stable, so the norm is infinite; close the loop first",
    Status.SINGULAR: "two eigenvalues of A cancel, so the equation has no unique solution",
    Status.NEEDS_CPU: "A is not stable, which needs a Schur form; solve this task on the CPU",
    Status.UNDETECTABLE: (
        "to working precision, the measurements do not show a mode of A that is not stable; "
        "add a sensor that sees it"
    ),
    Status.BOUNDARY_POLE: (
        "a pole on the stability boundary is outside the loop, as in a weight with an integrator; "
        "move it slightly inside, as in 1/(s + 1e-4)"
    ),
    Status.FEEDTHROUGH: (
        "in continuous time a direct path from input to output makes the H₂ norm infinite; "
        "make that D zero, as with a strictly proper weight"
    ),
}


class SolverError(ArithmeticError):
    """Raised by `check` when some task failed."""


def check(result: Any, *, error: bool = True) -> dict[Status, int]:
    """Count the tasks of each status, and raise `SolverError` if any failed.

    It reads values, so call it outside `jit`.

    Args:
        result: A solver's result, or an array of statuses.
        error: With False, only count.

    Returns:
        The number of tasks with each `Status` that occurs.

    >>> import safegap as sg
    >>> sg.check(sg.dare([[[0.5]], [[2.0]]], 0, 1, 1), error=False)
    {<Status.OK: 0>: 1, <Status.UNSTABILIZABLE: 4>: 1}
    """
    statuses = np.asarray(getattr(result, "status", result))
    codes, first, counts = np.unique(statuses, return_index=True, return_counts=True)
    tally = {Status(code): int(count) for code, count in zip(codes, counts, strict=True)}
    causes = []
    for (status, count), index in zip(tally.items(), first, strict=True):
        if status != Status.OK:
            place = [int(i) for i in np.unravel_index(index, statuses.shape)]
            where = f" ({count:,}, the first at {place})" if place else ""
            causes.append(f"{status.name}{where}: {status.advice}")
    if error and causes:
        failed = statuses.size - tally.get(Status.OK, 0)
        raise SolverError("\n".join([f"{failed:,} of {statuses.size:,} tasks failed", *causes]))
    return tally
