"""A study: a frozen config, a function from it to a table, and claims judged from that table."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import pandas as pd

from safegap_studies.runs._claims import Claim, without_verdict
from safegap_studies.runs._folder import Run, open_run
from safegap_studies.runs._report import Page, write_report

C = TypeVar("C")


@dataclasses.dataclass(frozen=True)
class Study(Generic[C]):
    """The config `C` is a frozen dataclass whose field `seeds` is a tuple of integers."""

    measure: Callable[[C, Run], pd.DataFrame]
    judge: Callable[[C, pd.DataFrame], list[Claim]]
    describe: Callable[[C, pd.DataFrame], Page]
    resolve: Callable[[C], C] = lambda config: config
    """Check the files that the config names and fill in what they decide, before any is written."""


def run_study(
    name: str,
    study: Study[Any],
    config: Any,
    out: Path,
    *,
    verdicts: bool = True,
    earlier: Any = None,
) -> list[Claim]:
    """Run or resume a study in the folder `out`, and return its claims.

    Args:
        verdicts: False for a run that only checks that the study works.
        earlier: A config with the values that runs had before a field existed. By default, they
            had the field's default.
    """
    config = study.resolve(config)
    fields, unstated = map(dataclasses.asdict, (config, earlier or type(config)()))
    with open_run(out, name, fields, list(config.seeds), unstated) as run:
        with run.timed("total"):
            results = study.measure(config, run)
        claims = study.judge(config, results)
        claims = claims if verdicts else list(map(without_verdict, claims))
        page = study.describe(config, results)
        lead, sections = " ".join([page.lead, *run.notes]), [*page.sections, *run.sections]
        page = dataclasses.replace(page, lead=lead, sections=sections)
        summary = {"title": page.title, "claims": list(map(dataclasses.asdict, claims))}
        run.finish(results, summary | run.summary)
        write_report(out, page, claims, run.record)
    return claims
