"""Give a posed suite to one back end or rival, and judge what comes back."""

from typing import NamedTuple

import numpy as np

from . import answers, cache, rivals
from .cache import Arrays
from .posed import Posed
from .verdicts import Verdicts, judge


class Trial(NamedTuple):
    posed: Posed
    solver: str
    """A back end or a rival."""
    answer: Arrays
    verdicts: Verdicts

    def describe(self, i: int) -> str:
        """One problem's outcome, on a line."""
        (suite, dtype, problems, _), (verdict, error, cause) = self.posed, self.verdicts
        where = f"{suite.job.name} {suite.family} n={suite.n} #{i} {dtype} {self.solver}"
        plant = f" {problems['origin'][i]}".rstrip()
        plant += f" dt={problems['dt'][i]:.2g}" if problems["dt"][i] > 0 else ""
        off = f" by {error[i]:.2g}" if error[i] else ""
        return f"{where}{plant}: {verdict[i]}, {cause[i]}{off}"


def by_safegap(posed: Posed, backend: str, batch: int = 128) -> Trial:
    answer = answers.answer(posed.suite.job, posed.problems, backend, batch)
    statuses = np.array([answers.status_name(status) for status in answer["status"]])
    return Trial(posed, backend, answer, judge(posed, answer, statuses))


def by_rival(posed: Posed, rival: str) -> Trial | None:
    """On the first problems, which may be all. None if the rival has no such solver."""
    first = slice(count := rivals.share(rival, posed.suite.job, posed.suite.size))
    if not count:
        return None
    problems, truth = cache.rows(posed.problems, first), cache.rows(posed.truth, first)
    posed = posed._replace(problems=problems, truth=truth)
    answer = rivals.answer(rival, posed.suite.job, problems)
    return Trial(posed, rival, answer, judge(posed, answer, answer["status"]))
