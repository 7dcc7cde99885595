"""The study's report."""

from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.papers.lq_imitation import figures, solver_student
from safegap_studies.papers.lq_imitation.arms import SAMPLES, Arm
from safegap_studies.papers.lq_imitation.claims import PUBLISHED, SUBOPTIMAL, rows_of
from safegap_studies.papers.lq_imitation.config import Config
from safegap_studies.runs import Page, Prose, Section, mean_interval, number, with_interval


def describe(config: Config, results: pd.DataFrame) -> Page:
    safe = rows_of(results, Arm("infinite", "certified"))
    norms = np.concat(list(safe["norms"]))
    prose = Prose(__file__, config=config)
    return prose.page(
        _sections(prose, results),
        ratio=_typical(safe["ratio"]),
        equal_ratio=_typical(safe["equal_ratio"]),
        stable=np.isfinite(norms).mean(),
        suboptimal=np.mean(norms > SUBOPTIMAL),
        dropped=int(safe["dropped"].sum()),
    )


def _sections(prose: Prose, results: pd.DataFrame) -> list[Section]:
    teachers = list(results["teacher"].unique())
    plain = [Arm(sample, teacher) for sample in SAMPLES for teacher in teachers]
    remedies = [
        *(Arm("infinite", "certified", kind) for kind in ("plain", "given γ", "predicts γ")),
        *(Arm("finite", "certified", kind) for kind in ("plain", "given γ")),
    ]
    fewer = [
        Arm("infinite", "certified", share=share) for share in sorted(results["share"].unique())
    ]
    solver = rows_of(results, Arm("infinite", "certified", "predicts γ"))
    finite = rows_of(results, Arm("finite", "certified"))
    return [
        prose.section(
            "errors",
            figures.curves(results),
            _table(results, plain, ("sample", "teacher"), _errors),
            published=PUBLISHED,
        ),
        prose.section("causes", figures.causes(results), _table(results, fewer, (), _by_tasks)),
        prose.section(
            "remedies",
            table=_table(results, remedies, ("sample", "student"), _remedy),
            margins=list(solver["margin"]),
            retried=solver["retried"].mean(),
            retry_margin=solver_student.RETRY_MARGIN,
        ),
        prose.section(
            "loops",
            figures.loops(results),
            _table(results, list(dict.fromkeys(plain + remedies)), Arm._fields[:3], _loop),
            nonlinearity=_typical(finite["nonlinearity"]),
        ),
    ]


def _table(results: pd.DataFrame, arms: list[Arm], names: Any, cells: Any) -> pd.DataFrame:
    return pd.DataFrame(
        {name.capitalize(): getattr(arm, name) for name in names} | cells(rows_of(results, arm))
        for arm in arms
    )


def _errors(rows: Any) -> dict[str, str]:
    return {
        "Training": _typical(rows["train"]),
        "New states": _typical(rows["seen"]),
        "Unseen tasks": _typical(rows["unseen"]),
    } | _ratios(rows)


def _ratios(rows: Any) -> dict[str, str]:
    return {
        f"Ratio, equal {what}": with_interval(*mean_interval(rows[column], geometric=True))
        for what, column in (("budget", "ratio"), ("training error", "equal_ratio"))
    }


def _by_tasks(rows: Any) -> dict[str, str]:
    return {
        "Training tasks": number(round(rows["tasks"].mean())),
        "Training": _typical(rows["train"]),
        "Unseen tasks": _typical(rows["unseen"]),
    } | _ratios(rows)


def _remedy(rows: Any) -> dict[str, str]:
    return {
        "Lipschitz estimate in its input": _typical(rows["lipschitz"]),
        "Training": _typical(rows["train"]),
        "Unseen tasks": with_interval(*mean_interval(rows["unseen"], geometric=True)),
    }


def _loop(rows: Any) -> dict[str, str]:
    norms, teacher = (np.concat(list(rows[column])) for column in ("norms", "teacher_norms"))
    return {
        "Unstable": f"{np.isinf(norms).sum():,} of {len(norms):,}",
        "No norm": f"{np.isnan(norms).sum():,}",
        "Teacher's median": f"{np.nanmedian(teacher):.3f}",
        "Median": f"{np.nanmedian(norms):.3f}",
        "Worst": number(np.nanmax(norms)),
        "Over 1.01": f"{np.mean(norms > SUBOPTIMAL):.0%}",
    }


def _typical(per_seed: Any) -> str:
    return number(mean_interval(per_seed, geometric=True)[0])
