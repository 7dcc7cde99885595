"""The project's targets for the rows of `solvers.py`. Each compares one row with another."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from solver_cases import Case

_OVER_SLICOT = {
    Case("dare", 4): 60,
    Case("dare", 10): 15,
    Case("dare", 20): 8,
    Case("dare", 4, 1): 100,
    Case("dare", 12, 4): 40,
    Case("care", 4, 1): 60,
    Case("care", 12, 4): 35,
    Case("care", 48, 12): 10,
    Case("norm", 4, 2): 12,
    Case("norm", 12, 2): 6,
}
_OVER_ONE_DARE = {
    Case("gamma", 4): 12,
    Case("gamma", 10): 5,
    Case("gamma_figure", 4): 1,
    Case("gamma_figure", 10): 0.5,
}
_COMPILING = {Case("dare", 4): 1, Case("gamma", 4): 1, Case("gamma_slack", 4, gradient="Q"): 6}
_PORTABLE_COMPILE_SECONDS = 15


class Target(NamedTuple):
    measure: str
    other: Case | None
    """The row to divide by, if any."""
    goal: float
    speedup: bool = True
    """The goal is a least speed-up. Otherwise it is a greatest cost."""
    column: str = "us_per_task"


def _targets(case: Case) -> Iterator[Target]:
    n, plain = case.n, case._replace(cores=1, gradient="")
    if case in _OVER_SLICOT:
        yield Target("speed over SLICOT", case._replace(solver="SLICOT"), _OVER_SLICOT[case])
    if case in _OVER_ONE_DARE:
        dare = Case("dare", n, solver="SLICOT")
        yield Target("speed over SLICOT's DARE", dare, _OVER_ONE_DARE[case])
    if case in _COMPILING:
        loop = Case("dare", n, solver="plain vmap")
        yield Target("compiling ÷ plain vmap's", loop, _COMPILING[case], False, "compile_s")
    if case.gradient:
        yield Target("time ÷ the solve's", plain, 3, False)
    if case.cores == 2 and case.solver == "native":
        yield Target("two cores over one", plain, 1.8)
    if case.problem == "dare_plain":
        yield Target("time ÷ SLICOT's", Case("dare", n, case.m, "SLICOT"), 1.5, False)
    if case == Case("dare", n, solver="portable"):
        loop = case._replace(solver="plain vmap")
        yield Target("portable speed over plain vmap", loop, 3 if n == 4 else 1)
    if case == Case("gamma", 4, solver="portable"):
        yield Target("portable compiling, s", None, _PORTABLE_COMPILE_SECONDS, False, "compile_s")


def compared(rows: dict[Case, dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for case, row in rows.items():
        for measure, other, goal, speedup, column in _targets(case):
            if other is None or other in rows:
                value = row[column] / (rows[other][column] if other else 1)
                value = 1 / value if speedup else value
                what = {"problem": case.problem, "n": case.n, "m": case.m or case.n}
                met = value >= goal if speedup else value <= goal
                found = {"measure": measure, "value": value, "target": goal, "met": met}
                yield what | {"gradient": case.gradient} | found
