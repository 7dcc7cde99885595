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
from safegap_studies.runs import Page, Section, mean_interval, percent, with_interval


def describe(config: Config, results: pd.DataFrame) -> Page:
    ratio = mean_interval(error_ratio(results, "published", "error", "unsafe"), geometric=True)
    safe = select(results, "flight", engine="mjx", teacher="safe")
    student = safe.loc[safe.pilot == "whole"]
    return Page(
        "Imitating a safe quadcopter pilot",
        f"On unseen targets, students of the safe teacher have {with_interval(*ratio)} times the "
        f"error of the unsafe teacher's, where the paper has {PUBLISHED_RATIO:.1f}. Trained on "
        f"whole flights, they hit a wall on {_share(student.loc[student.targets == 'seen'].hit)} "
        f"of flights to seen targets and {_share(student.loc[student.targets == 'unseen'].hit)} "
        f"to unseen ones. Their teacher does on {_share(safe.loc[safe.pilot == 'teacher'].hit)}.",
        [_teachers(config, results), _steepness(results), _errors(results), _flights(results)],
        source="Slutzky, Alexander, Slor, Nagel and Cohen, arXiv 2605.06992.",
        method=[
            f"Each teacher gets {config.teacher_updates:,} updates of {config.teacher_batch} "
            "flights on Brax's spring pipeline. The teachers of a seed share their first weights, "
            "starts and targets.",
            f"Every loss has the published tracking cost, {config.arrival:g} times the final miss "
            f"and {ACTION_COST} times the mean squared action. The safe teacher adds "
            f"{config.penalty:g} times the zones' penalty. The control teacher adds "
            f"{config.beacon:g} times its least squared distance from a beacon.",
            f"Students train on four of eight targets, for {config.splits} splits of each seed. "
            f"They get {config.student_steps:,} updates on the published demonstrations, or "
            f"{config.whole_steps:,} on {config.whole_flights} whole flights to each target. No "
            "held-out error steers their training.",
            "Equal training error is the lowest that all three students of a split reached. Their "
            "other errors are read where each first reached it.",
            "The vehicle is a point, checked along each segment. Walls and the ground do not stop "
            "it. Intervals are 95% over seeds.",
        ],
        differences=[
            "The teachers have equal budgets. The paper's have 200 and 1,000 updates.",
            f"The networks have {config.width} units a layer, and the paper's 512. Inputs are "
            "scaled, learning rates decay, and every flight has its full length from the start.",
            "The terms for the final miss and the action are this project's. The penalty takes a "
            "flight's least clearance from each zone, and has a gradient inside walls.",
            "Brax steps a rigid body. Attitude is observed as twice a quaternion's vector part.",
            "Students train for a fixed budget, instead of to an error of 1e-5.",
            "The control teacher, the whole flights, the Lipschitz estimates and the students' own "
            "flights are not in the paper.",
        ],
    )


def _teachers(config: Config, results: pd.DataFrame) -> Section:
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
    return Section(
        "teachers",
        "The teachers",
        [
            "The safe teacher avoids the zones, and the unsafe one ignores them. The control "
            "teacher ignores them too, but must pass whichever of six beacons is nearest its "
            "target. So its route also depends on the target's region, for a reason other than "
            "safety. The tracking cost shows how much each gives up for its detours.",
            f"The table has {config.trials:,} flights to random targets for each seed. The 3D "
            "viewers below load their scripts from the internet.",
        ],
        figures.flights(results, [(f"{t.capitalize()} teacher", t, "teacher") for t in TEACHERS]),
        "The first seed's flights on mjx, from above and from the side. Black lines are walls, "
        "crosses are targets and triangles are beacons.",
        pd.DataFrame(rows),
        links=[(f"{label}, in 3D", path) for path, (label, *_) in viewers.SHOWN.items()],
    )


def _steepness(results: pd.DataFrame) -> Section:
    names = {"local_max": "Largest Jacobian", "local_mean": "Mean Jacobian", "pairwise": "Pairwise"}
    rows = [
        {"Teacher": teacher}
        | {
            label: _interval(select(results, "lipschitz", teacher=teacher), column, geometric=True)
            for column, label in names.items()
        }
        for teacher in TEACHERS
    ]
    text = [
        "In actions per metre of the target's x and y. The Jacobian holds the state fixed, at each "
        "state of the teacher's own flights; its largest norm is a lower bound on the Lipschitz "
        "constant. The pairwise estimate compares the actions of whole flights from the origin."
    ]
    return Section(
        "lipschitz", "How fast they change with the target", text, table=pd.DataFrame(rows)
    )


def _errors(results: pd.DataFrame) -> Section:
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
    return Section(
        "errors",
        "The students' errors",
        [
            "The error is the mean squared action error over the teacher's mean squared action, so "
            "a student that only hovers scores 1. The table gives geometric means.",
            f"The published demonstrations are {OPENING // 2} states from the first {OPENING} "
            "steps of one flight to each target. They never show how to arrive, so other "
            f"students see whole flights, from random starts and with action noise of {NOISE}.",
        ],
        figures.errors(results),
        "At equal budget. A dot is one seed's geometric mean over its splits.",
        pd.DataFrame(rows),
    )


def _flights(results: pd.DataFrame) -> Section:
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
    return Section(
        "flights",
        "The students' own flights",
        [
            "A student that falls out of the sky hits no wall, so read the columns together. A "
            f"clean flight touches nothing and ends within {ARRIVAL} m of its target. A lost one "
            "spun until its numbers overflowed, and counts as ending there. All figures but the "
            "column for spring are from mjx."
        ],
        figures.flights(results, [*columns, (f"{PILOTS['whole']}, unsafe", "unsafe", "whole")]),
        "Students of the first seed's first split, by their demonstrations and their teacher.",
        pd.DataFrame(rows),
    )


def _interval(rows: pd.DataFrame, column: str, *, geometric: bool = False) -> str:
    return with_interval(
        *mean_interval(per_seed(rows, column, geometric=geometric), geometric=geometric)
    )


def _share(rates: Any) -> str:
    return percent(float(np.mean(rates)))
