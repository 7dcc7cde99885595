"""The limits that safegap must keep."""

from collections.abc import Sequence
from typing import NamedTuple

from .trials import Trial
from .verdicts import REFUSED, UNDECIDED, WRONG


class Limit(NamedTuple):
    share: float
    """Each solver refuses fewer than this share of the sampled textbook plants."""
    shortest_dt: float = 0


REFUSALS = {
    ("native", "float64"): Limit(0.001),
    ("native", "float32"): Limit(0.01),
    ("portable", "float32"): Limit(0.02, shortest_dt=1e-3),
}


def missed(trials: Sequence[Trial]) -> list[str]:
    """A line for each limit that these trials of safegap miss."""
    groups: dict[tuple[str, str, str], list[Trial]] = {}
    for trial in trials:
        key = trial.posed.suite.job.solver, trial.solver, trial.posed.dtype
        groups.setdefault(key, []).append(trial)
    lines = []
    for (solver, backend, dtype), group in groups.items():
        who = f"{solver}, {backend}, {dtype}"
        if wrong := sum((trial.verdicts.verdict == WRONG).sum() for trial in group):
            lines.append(f"{who}: {wrong:,} wrong with ok, and the limit is none")
        if limit := REFUSALS.get((backend, dtype)):
            refused, posed = _refusals(group, limit)
            if refused and refused >= limit.share * posed:
                count = f"{refused:,} of {posed:,} sampled plants refused"
                lines.append(f"{who}: {count}, and the limit is under {limit.share:.1%}")
    return lines


def _refusals(trials: Sequence[Trial], limit: Limit) -> tuple[int, int]:
    refused = posed = 0
    for trial in trials:
        if trial.posed.suite.sampled and not trial.posed.suite.job.derivative:
            verdict = trial.verdicts.verdict[trial.posed.problems["dt"] >= limit.shortest_dt]
            refused += int((verdict == REFUSED).sum())
            posed += int((verdict != UNDECIDED).sum())
    return refused, posed
