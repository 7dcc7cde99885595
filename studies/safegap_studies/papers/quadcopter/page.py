"""The study's report."""

from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.papers.quadcopter import figures, viewers
from safegap_studies.papers.quadcopter.claims import PUBLISHED_RATIO, error_ratio, per_seed, select
from safegap_studies.papers.quadcopter.config import Config
from safegap_studies.papers.quadcopter.demonstrations import KINDS, NOISE, OPENING
from safegap_studies.papers.quadcopter.figures import PILOTS
from safegap_studies.papers.quadcopter.flying import ARRIVAL, ENGINES
from safegap_studies.papers.quadcopter.teachers import ACTION_COST, TEACHERS
from safegap_studies.runs import Page, Prose, Section, mean_interval, percent, with_interval


def describe(config: Config, results: pd.DataFrame) -> Page:
    ratio = mean_interval(error_ratio(results, "published", "error", "unsafe"), geometric=True)
    safe = select(results, "flight", engine="mjx", teacher="safe")
    student = safe.loc[safe.pilot == "whole"]
    prose = Prose(__file__, config=config)
    return prose.page(
        [section(prose, results) for section in (_teachers, _steepness, _errors, _flights)],
        ratio=with_interval(*ratio),
        published=PUBLISHED_RATIO,
        seen=_share(student.loc[student.targets == "seen"].hit),
        unseen=_share(student.loc[student.targets == "unseen"].hit),
        teacher=_share(safe.loc[safe.pilot == "teacher"].hit),
        action_cost=ACTION_COST,
    )


def _teachers(prose: Prose, results: pd.DataFrame) -> Section:
    rows = [
        {
            "Teacher": teacher,
            "Engine": engine,
            "Final miss (m)": _interval(trials, "miss"),
            "Hit a wall": _share(trials.hit),
            "Hit the ground": _share(trials.grounded),
            "Tracking cost": trials.cost.mean(),
            "From its beacon (m)": trials.beacon.mean(),
        }
        for teacher in TEACHERS
        for engine in ENGINES
        for trials in [select(results, "teacher", teacher=teacher, engine=engine)]
    ]
    return prose.section(
        "teachers",
        figures.flights(results, [(f"{t.capitalize()} teacher", t, "teacher") for t in TEACHERS]),
        pd.DataFrame(rows),
        links=[(f"{label}, in 3D", path) for path, (label, *_) in viewers.SHOWN.items()],
    )


def _steepness(prose: Prose, results: pd.DataFrame) -> Section:
    names = {"local_max": "Largest Jacobian", "local_mean": "Mean Jacobian", "pairwise": "Pairwise"}
    rows = [
        {"Teacher": teacher}
        | {
            label: _interval(select(results, "lipschitz", teacher=teacher), column, geometric=True)
            for column, label in names.items()
        }
        for teacher in TEACHERS
    ]
    return prose.section("lipschitz", table=pd.DataFrame(rows))


def _errors(prose: Prose, results: pd.DataFrame) -> Section:
    names = {"train": "Training rows", "seen": "Seen targets"}
    rows = [
        {"Demonstrations": pilot, "Equal": equal, "Teacher": teacher}
        | {
            label: mean_interval(per_seed(errors, part, geometric=True), geometric=True)[0]
            for part, label in names.items()
        }
        | {"Unseen targets": _interval(errors, "unseen", geometric=True)}
        for pilot in KINDS
        for equal in ("budget", "error")
        for teacher in TEACHERS
        for errors in [select(results, "error", pilot=pilot, equal=equal, teacher=teacher)]
    ]
    return prose.section(
        "errors", figures.errors(results), pd.DataFrame(rows), opening=OPENING, noise=NOISE
    )


def _flights(prose: Prose, results: pd.DataFrame) -> Section:
    groups = [("teacher", "all")] + [(kind, part) for kind in KINDS for part in ("seen", "unseen")]
    rows = []
    for teacher in TEACHERS:
        for pilot, targets in groups:
            both = select(results, "flight", teacher=teacher, pilot=pilot)
            both = both if targets == "all" else both.loc[both.targets == targets]
            spring, mjx = (both.loc[both.engine == engine] for engine in ENGINES)
            rows.append(
                {
                    "Teacher": teacher,
                    "Pilot": "itself" if pilot == "teacher" else f"student, {pilot}",
                    "Targets": targets,
                    "Hit a wall": _share(mjx.hit),
                    "Hit, on spring": _share(spring.hit),
                    "Hit the ground": _share(mjx.grounded),
                    "Lost": _share(mjx.lost),
                    "Clean": _share(mjx.clean),
                    "Final miss (m)": _interval(mjx, "miss"),
                }
            )
    columns = [(f"{PILOTS[kind]}, safe", "safe", kind) for kind in KINDS]
    figure = figures.flights(results, [*columns, (f"{PILOTS['whole']}, unsafe", "unsafe", "whole")])
    return prose.section("flights", figure, pd.DataFrame(rows), arrival=ARRIVAL)


def _interval(rows: pd.DataFrame, column: str, *, geometric: bool = False) -> str:
    return with_interval(
        *mean_interval(per_seed(rows, column, geometric=geometric), geometric=geometric)
    )


def _share(rates: Any) -> str:
    return percent(float(np.mean(rates)))
