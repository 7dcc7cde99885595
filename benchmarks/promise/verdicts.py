"""Hold answers to the promise."""

from typing import NamedTuple

import numpy as np

from . import oracle
from .cache import Arrays
from .oracle import size
from .posed import Posed

RIGHT, WRONG, REFUSED, UNDECIDED = "right", "wrong", "refused", "undecided"
_BLURS = 10  # the oracle's error, over the difference of its two searches


class Verdicts(NamedTuple):
    verdict: np.ndarray
    """Right, wrong, refused, or undecided by the oracle."""
    error: np.ndarray
    """The largest of the relative errors in an answer."""
    cause: np.ndarray
    """Which error that is; for a refusal, its status."""

    @property
    def blamed(self) -> np.ndarray:
        """Refusals that find fault with a problem which has a solution."""
        honest = ["INACCURATE", "NEEDS_CPU", "NOT_DIFFERENTIABLE", "FAILED"]
        return (self.verdict == REFUSED) & ~np.isin(self.cause, honest)


def judge(posed: Posed, answer: Arrays, statuses: np.ndarray) -> Verdicts:
    """`statuses` holds names. A status that is true of the problem is a right answer."""
    job, truth, ok = posed.suite.job, posed.truth, answer["ok"]
    tolerance, true_status = job.tolerance(posed.dtype), np.zeros_like(ok)
    with np.errstate(all="ignore"):
        if job.derivative:
            solved, ok = ok | (statuses == "NEEDS_SLACK"), answer["differentiable"]
            statuses = np.where(solved & ~ok, "NOT_DIFFERENTIABLE", statuses)
            errors = _derivative_errors(truth, answer)
            known = np.any([np.isfinite(size(truth[name])) for name in errors], 0)
        elif job.solver == "hinf":
            errors, true_status = _level_errors(posed, answer, statuses, tolerance)
            known = ~np.isnan(truth["least"])
        else:
            names = [name for name in ("X", "K", "value") if name in truth]
            floors = {"X": truth.get("terms", 0)}
            errors = {k: _relative(answer[k], truth[k], floors.get(k, 0)) for k in names}
            known = ~np.any([np.isnan(size(truth[name])) for name in names], 0)
            infinite = "UNSTABLE" if job.solver == "hinf_norm" else "SINGULAR"
            true_status = (statuses == infinite) & np.isinf(size(truth[names[0]]))
            errors = {name: np.where(ok, error, 0) for name, error in errors.items()}
    table = np.array(list(errors.values()))
    known &= ~np.isnan(table).any(0)
    error = np.nan_to_num(table, nan=0, posinf=np.inf).max(0)
    outcomes = [error > tolerance, ~known, ok | true_status]
    verdict = np.select(outcomes, [WRONG, UNDECIDED, RIGHT], REFUSED)
    worst = np.array(list(errors))[np.nan_to_num(table).argmax(0)]
    return Verdicts(verdict, error, np.where(verdict == WRONG, worst, statuses))


def _relative(found: np.ndarray, true: np.ndarray, floor: np.ndarray | float = 0) -> np.ndarray:
    """NaN only where the truth is. XLA flushes subnormal numbers, so such an error is none."""
    miss = found - true
    miss = np.where(abs(miss) < np.finfo(found.dtype).tiny, 0, miss)
    error = size(miss) / np.maximum(np.maximum(size(true), floor), np.finfo(float).tiny)
    return np.where(np.isnan(error) & ~np.isnan(size(true)), np.inf, error)


def _derivative_errors(truth: Arrays, answer: Arrays) -> Arrays:
    errors = {}
    for name in ("X", "K", "gamma", "value"):
        if name in truth:
            floor, true = oracle.DERIVATIVE_FLOOR * size(truth[name]), truth["d" + name]
            checked = answer["differentiable"] & (answer["ok"] | (name == "gamma"))
            errors["d" + name] = np.where(checked, _relative(answer["d" + name], true, floor), 0)
    return errors


def _level_errors(
    posed: Posed, answer: Arrays, statuses: np.ndarray, tolerance: float
) -> tuple[Arrays, np.ndarray]:
    job, problems, least, ok = posed.suite.job, posed.problems, posed.truth["least"], answer["ok"]
    gamma, asks_for_slack = answer["gamma"].astype(float), statuses == "NEEDS_SLACK"
    if job.level == "given":
        target, stated = problems["gamma"], ok
        true_status = (statuses == "INFEASIBLE") & (target < least)
    elif job.level == "slack":
        target, stated, true_status = least * (1 + problems["slack"].astype(float)), ok, ok
    else:
        target, stated = least, ok | asks_for_slack
        # A sampled plant's gain can be large at the least γ, but never infinite.
        true_status = asks_for_slack & posed.truth["unbounded"] & (not job.discrete)
    errors = {"gamma": np.where(stated, _relative(gamma, target), 0), "K misses": np.zeros(len(ok))}
    designs = [{name: x[ok] for name, x in arrays.items()} for arrays in (problems, answer)]
    errors["K misses"][ok] = oracle.excess(designs[0], designs[1], job.discrete, tolerance)
    if "gamma_lower" in answer:
        # A bound has no tolerance but the oracle's own, and holds whatever the status.
        lower = answer["gamma_lower"].astype(float)
        over = lower / least - 1
        doubt = oracle.LEVEL_PRECISION + _BLURS * posed.truth["blur"]
        errors["gamma_lower too high"] = np.where(over > doubt, tolerance + over, 0)
        if job.level == "least":
            errors["bounds apart"] = np.where(ok, _relative(lower, gamma), 0)
    return errors, true_status
