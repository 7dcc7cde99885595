"""A suite's problems, with the truth about them."""

from typing import NamedTuple

import numpy as np

from . import oracle, suites
from .cache import Arrays
from .suites import Suite


class Posed(NamedTuple):
    suite: Suite
    dtype: str
    problems: Arrays
    truth: Arrays


def pose(suite: Suite, dtype: str, seed: int = 0) -> Posed:
    job, problems = suite.job, suites.problems(suite, dtype, seed)
    if job.level == "given":  # a level is only of interest beside the least one
        least = oracle.truth(job._replace(derivative=False), problems)["least"]
        ratio = problems["ratio"]
        ratio = np.maximum(ratio, 1 / ratio) if job.derivative else ratio
        problems["gamma"] = suites.stored(np.nan_to_num(least, nan=1) * ratio, dtype)
    return Posed(suite, dtype, problems, oracle.truth(job, problems))
